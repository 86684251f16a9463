import { combinations } from 'es-toolkit';
import { isBytes, largest, ONE, type Quantity, smallest, sum } from '../kube/quantity.js';
import { type Demand, peakRequests, type Requests } from './demand.js';
import type { Unit } from './fit.js';
import { ALIGNING_POLICY, isPinnedIfGuaranteed, type Topology, type Zone } from './zones.js';

/** What a pod takes from each zone, in the order of the topology's. */
export type Taken = readonly Requests[];

/** The kubelet's verdict, with its cause if that is no. */
export type Admission =
  { readonly admitted: true; readonly taken: Taken } | { readonly admitted: false; readonly cause: string };

interface ZoneAllocation {
  readonly zone: Zone;
  readonly taken: Map<string, Quantity>;
  /** Of that, what only init containers have had so far. The next container gets it first. */
  readonly reusable: Map<string, Quantity>;
}

/** The requests that the kubelet's managers place: whole CPUs and memory of a Guaranteed pod, and devices with a zone. */
function pinnedOf({ qos, podLevel }: Demand, requests: Requests, zones: readonly Zone[]): Requests {
  const isManaged = (name: string) => zones.some(({ allocatable }) => allocatable.get(name));
  const isPinned = (name: string, amount: Quantity) =>
    !isPinnedIfGuaranteed(name) ||
    (qos === 'Guaranteed' && !podLevel && (name !== 'cpu' || amount % ONE === 0n));
  return new Map(
    [...requests].filter(([name, amount]) => amount > 0n && isManaged(name) && isPinned(name, amount)),
  );
}

function freeIn({ zone, taken, reusable }: ZoneAllocation, name: string): Quantity {
  return (zone.available.get(name) ?? 0n) - (taken.get(name) ?? 0n) + (reusable.get(name) ?? 0n);
}

/** The fewest zones that could hold an amount on an empty node. */
function narrowest(name: string, amount: Quantity, zones: readonly Zone[]): number {
  const sizes = zones
    .map((zone) => (name === 'cpu' ? zone.cpus : (zone.allocatable.get(name) ?? 0n)))
    .sort((a, b) => Number(b - a));
  return sizes.findIndex((_size, index) => sum(sizes.slice(0, index + 1)) >= amount) + 1;
}

/** The sets of zones that the policy accepts for these requests, best first. */
function candidates(
  allocations: readonly ZoneAllocation[],
  requests: Requests,
  { policy, zones }: Topology,
): (readonly ZoneAllocation[])[] {
  const single = allocations.map((allocation) => [allocation]);
  if (policy === ALIGNING_POLICY) return single;
  if (policy !== 'restricted') return [...single, allocations];
  const [width = 0, other] = new Set([...requests].map(([name, amount]) => narrowest(name, amount, zones)));
  return other === undefined ? combinations(allocations, width) : [];
}

function take(allocations: readonly ZoneAllocation[], { role, requests }: Unit): void {
  for (const [name, amount] of requests) {
    let rest = amount;
    for (const allocation of allocations) {
      const [part, reusable] = [
        smallest([rest, largest([freeIn(allocation, name)])]),
        allocation.reusable.get(name) ?? 0n,
      ];
      allocation.taken.set(name, (allocation.taken.get(name) ?? 0n) + largest([part - reusable]));
      allocation.reusable.set(
        name,
        largest(role === 'init container' ? [part, reusable] : [reusable - part]),
      );
      rest -= part;
    }
  }
}

/** The topology manager's verdict, as far as a NodeResourceTopology shows what it knows. It takes the lowest zone that fits. */
export function admit(demand: Demand, topology: Topology | undefined): Admission {
  if (!topology) return { admitted: true, taken: [] };
  const { zones, scope, policy } = topology;
  const allocations = zones.map((zone): ZoneAllocation => ({ zone, taken: new Map(), reusable: new Map() }));
  const containers = demand.containers.map((each) => ({
    ...each,
    requests: pinnedOf(demand, each.requests, zones),
  }));
  const units =
    scope === 'pod' ? [{ name: '', role: 'pod', requests: peakRequests(containers) }] : containers;
  for (const unit of units.filter(({ requests }) => requests.size > 0)) {
    const needs = [...unit.requests];
    const roomy = candidates(allocations, unit.requests, topology).filter((set) =>
      needs.every(([name, amount]) => sum(set.map((each) => freeIn(each, name))) >= amount),
    );
    // The CPUs and devices of an init container pass on to the next, which must therefore be in their zone.
    const ties = allocations.filter(({ reusable }) =>
      needs.some(([name]) => !isBytes(name) && reusable.get(name)),
    );
    const set = roomy.find((each) => ties.every((tie) => each.includes(tie)));
    const who = unit.name ? `${unit.role} ${unit.name}` : 'the pod with its sidecars';
    if (!set) {
      const cause =
        roomy.length > 0
          ? `an init container gets ${ties.map(({ zone }) => zone.name).join(' and ')}, which ties ${who} to it, and it has too little for that`
          : `under ${policy}, there is no room for ${who} beside the containers that keep their resources`;
      return { admitted: false, cause };
    }
    take(set, unit);
  }
  return { admitted: true, taken: allocations.map(({ taken }) => taken) };
}
