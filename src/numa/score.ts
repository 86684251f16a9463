import { combinations, mean } from 'es-toolkit';
import { divideUp, ONE, type Quantity, sum } from '../kube/quantity.js';
import type { Demand, Requests } from './demand.js';
import { unitsOf } from './fit.js';
import { ALIGNING_POLICY, type Topology, type Zone } from './zones.js';

export interface Scoring {
  readonly type: string;
  readonly resources?: readonly { readonly name: string; readonly weight?: number }[];
}

const MAX_SCORE = 100;
const UNKNOWN_DISTANCE = 255;
/**
 * The scheduler plugin tries every set of zones. If there are more sets of one size than this, tasd estimates instead.
 */
const MOST_SETS = 1000;

function zoneScore(requests: Requests, zone: Zone, { type, resources }: Scoring): number {
  const whole = (amount: Quantity = 0n) => divideUp(amount, ONE);
  const pairs = [...requests].map(([name, amount]) => ({
    wanted: whole(amount),
    free: whole(zone.available.get(name)),
    weight: BigInt(Math.max(1, resources?.find((resource) => resource.name === name)?.weight ?? 1)),
  }));
  if (pairs.length === 0) return 0;
  if (type === 'BalancedAllocation') {
    const fractions = pairs.map(({ wanted, free }) => (free === 0n ? 1 : Number(wanted) / Number(free)));
    const squares = fractions.reduce((total, fraction) => total + (fraction - mean(fractions)) ** 2, 0);
    return fractions.some((fraction) => fraction > 1)
      ? 0
      : Math.trunc((1 - squares / Math.max(1, fractions.length - 1)) * MAX_SCORE);
  }
  const weighted = pairs.map(({ wanted, free, weight }) =>
    free === 0n || wanted > free
      ? 0n
      : (((type === 'MostAllocated' ? wanted : free - wanted) * BigInt(MAX_SCORE)) / free) * weight,
  );
  return Number(sum(weighted) / sum(pairs.map(({ weight }) => weight)));
}

/** Takes zones in order of their free room, until they cover the request. */
function roomiest<Z extends Zone>(
  requests: Requests,
  zones: readonly Z[],
  covers: (set: readonly Zone[]) => boolean,
): Z[] {
  const share = ({ available }: Zone) =>
    Math.min(
      ...[...requests].map(([name, amount]) => Number(available.get(name) ?? -1) / Number(amount || 1n)),
    );
  const sorted = zones.toSorted((a, b) => share(b) - share(a));
  return sorted.slice(0, sorted.findIndex((_zone, index) => covers(sorted.slice(0, index + 1))) + 1);
}

/**
 * Finds the smallest sets of zones that cover the request, and returns the set whose zones are nearest to each other.
 * `closest` says whether no set of that size has a smaller distance, even among the sets that lack room.
 */
function fewestZones<Z extends Zone>(
  requests: Requests,
  zones: readonly Z[],
): { set: Z[]; closest: boolean; estimated?: boolean } | undefined {
  const covers = (set: readonly Zone[]) =>
    [...requests].every(
      ([name, amount]) =>
        set.every(({ available }) => available.has(name)) &&
        sum(set.map(({ available }) => available.get(name) ?? 0n)) >= amount,
    );
  const distance = (set: readonly Zone[]) =>
    mean(set.flatMap((from) => set.map((to) => from.costs.get(to.name) ?? UNKNOWN_DISTANCE)));
  if (!covers(zones.filter(({ available }) => [...requests.keys()].every((name) => available.has(name)))))
    return undefined;
  for (let size = 1, ways = zones.length; size <= zones.length; ways *= (zones.length - size) / ++size) {
    if (ways > MOST_SETS) return { set: roomiest(requests, zones, covers), closest: false, estimated: true };
    const sets = combinations(zones, size).sort((a, b) => distance(a) - distance(b));
    const set = sets.find(covers);
    if (set) return { set, closest: distance(set) === distance(sets[0] ?? set) };
  }
  return undefined;
}

function leastZonesScore(
  demand: Demand,
  { zones, scope, maxZones }: Topology,
  onEstimate?: () => void,
): number {
  const left = zones.map((zone) => ({ ...zone, available: new Map(zone.available) }));
  let [most, closest] = [0, true];
  for (const { requests } of unitsOf(demand, scope)) {
    if (![...requests.keys()].some((name) => zones.some(({ available }) => available.has(name)))) continue;
    const found = fewestZones(requests, left);
    if (!found) return 0;
    if (found.estimated) onEstimate?.();
    [most, closest] = [Math.max(most, found.set.length), closest && found.closest];
    for (const [name, amount] of requests) {
      found.set.reduce((rest, { available }) => {
        const free = available.get(name) ?? 0n;
        available.set(name, free > rest ? free - rest : 0n);
        return free > rest ? 0n : rest - free;
      }, amount);
    }
  }
  const step = Math.floor(MAX_SCORE / maxZones);
  return most === 0 ? MAX_SCORE : MAX_SCORE - most * step + (closest ? Math.floor(step / 2) : 0);
}

/** The scheduler plugin's score for a node, from 0 to 100. Undefined when scoring is off. */
export function score(
  demand: Demand,
  topology: Topology | undefined,
  scoring: Scoring,
  onEstimate?: () => void,
): number | undefined {
  if (scoring.type === 'None') return undefined;
  if (demand.qos !== 'Guaranteed') return MAX_SCORE;
  if (!topology) return 0;
  if (scoring.type === 'LeastNUMANodes') return leastZonesScore(demand, topology, onEstimate);
  if (topology.policy !== ALIGNING_POLICY) return 0;
  const lowestPositive = ({ requests }: { requests: Requests }) => {
    const scores = topology.zones
      .map((zone) => zoneScore(requests, zone, scoring))
      .filter((value) => value > 0);
    return scores.length > 0 ? Math.min(...scores) : 0;
  };
  return Math.trunc(mean(unitsOf(demand, topology.scope).map(lowestPositive)));
}
