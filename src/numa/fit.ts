import type { Quantity } from '../kube/quantity.js';
import { type Demand, podRequests, type Requests } from './demand.js';
import { ALIGNING_POLICY, isNative, isPinnedIfGuaranteed, type Topology, type Zone } from './zones.js';

/** What must fit into one zone: a container, or in pod scope the pod as a whole. */
export interface Unit {
  readonly name: string;
  readonly role: string;
  readonly requests: Requests;
}

export interface Shortfall {
  readonly resource: string;
  readonly requested: Quantity;
  /** Undefined if the zone does not list the resource. */
  readonly available?: Quantity;
}

export interface FilterResult {
  readonly fits: boolean;
  /** The reason as the scheduler words it. Empty if the pod fits. */
  readonly reason: string;
  /** The units that found a zone, each with its zone. */
  readonly placed: readonly { readonly unit: Unit; readonly zone: string }[];
  /** The first unit that found no zone, and what it lacked in each zone after the earlier units were placed. */
  readonly rejected?: { readonly unit: Unit; readonly lacks: ReadonlyMap<string, readonly Shortfall[]> };
}

const ALWAYS_ALLOCATABLE = ['cpu', 'memory', 'pods', 'ephemeral-storage'];
const PASS: FilterResult = { fits: true, reason: '', placed: [] };

export function unitsOf(demand: Demand, scope: string): readonly Unit[] {
  return scope === 'pod' ? [{ name: '', role: 'pod', requests: podRequests(demand) }] : demand.containers;
}

/** Whether the scheduler plugin skips the pod. It never checks a BestEffort pod that asks for no device. */
export function isExempt({ qos, containers }: Demand): boolean {
  return qos === 'BestEffort' && containers.every(({ requests }) => [...requests.keys()].every(isNative));
}

/**
 * The requests that tie a unit to a zone. Storage or a device that no zone lists does not count.
 * CPU, memory and hugepages always count.
 */
function binding(requests: Requests, zones: readonly Zone[]): [string, Quantity][] {
  const hostLevel = (name: string) => name === 'ephemeral-storage' || name === 'storage' || !isNative(name);
  return [...requests].filter(
    ([name, amount]) =>
      amount > 0n && (!hostLevel(name) || zones.some(({ available }) => available.has(name))),
  );
}

/**
 * The verdict of the NodeResourceTopologyMatch filter with its cache off. `units` are in the order in which the filter
 * tries them. `allocatable` comes from the Node. Without it, every resource counts as present.
 */
export function fitUnits(
  units: readonly Unit[],
  guaranteed: boolean,
  { zones }: Topology,
  allocatable?: Record<string, unknown>,
): FilterResult {
  const left = zones.map(({ name, available }) => ({ name, available: new Map(available) }));
  const counts = (resource: string) => guaranteed || !isPinnedIfGuaranteed(resource);
  const placed: { unit: Unit; zone: string }[] = [];
  for (const unit of units) {
    const needs = binding(unit.requests, zones);
    const lacksIn = (zone: (typeof left)[number]) =>
      needs.flatMap(([resource, requested]) => {
        const available = zone.available.get(resource);
        return available === undefined || (counts(resource) && available < requested)
          ? [{ resource, requested, available }]
          : [];
      });
    const [unknown] =
      [...unit.requests].find(
        ([name, amount]) =>
          amount > 0n && allocatable && !(name in allocatable) && !ALWAYS_ALLOCATABLE.includes(name),
      ) ?? [];
    const zone = left.find((candidate) => lacksIn(candidate).length === 0);
    if (unknown !== undefined || (!zone && needs.length > 0)) {
      const missing =
        unknown === undefined
          ? undefined
          : [{ resource: unknown, requested: unit.requests.get(unknown) ?? 0n }];
      const lacks = new Map(left.map((each) => [each.name, missing ?? lacksIn(each)]));
      return {
        fits: false,
        reason: missing ? `Insufficient ${unknown ?? ''}` : `cannot align ${unit.role}`,
        placed,
        rejected: { unit, lacks },
      };
    }
    if (!zone) continue;
    placed.push({ unit, zone: zone.name });
    // Only app containers use up a zone, and a choice is never taken back.
    for (const [resource, amount] of unit.role === 'container' ? needs : []) {
      if (counts(resource)) zone.available.set(resource, (zone.available.get(resource) ?? 0n) - amount);
    }
  }
  return { ...PASS, placed };
}

export function fit(
  demand: Demand,
  topology: Topology | undefined,
  allocatable?: Record<string, unknown>,
): FilterResult {
  if (isExempt(demand) || topology?.policy !== ALIGNING_POLICY) return PASS;
  return fitUnits(unitsOf(demand, topology.scope), demand.qos === 'Guaranteed', topology, allocatable);
}
