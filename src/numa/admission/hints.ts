import { partition, range } from 'es-toolkit';
import { type Quantity, sum } from '../../kube/quantity.js';
import type { Requests } from '../demand.js';
import { isMemory } from '../pinning.js';
import { ALIGNING_POLICY } from '../zones.js';
import { freeIn, type Machine, statesIn } from './machine.js';
import type { Reusable } from './reusable.js';
import { byNarrowness, EXACT_ZONES, includesAll, setsOf, zoneSet, type ZoneSet } from './zone-sets.js';

// Each manager offers the sets of zones that could serve a request, and the topology manager merges their offers.

export interface Hint {
  readonly set: ZoneSet;
  /** The set is as narrow as the narrowest set that could hold the request on an empty node. */
  readonly preferred: boolean;
}

function hintsAmong(
  sets: readonly ZoneSet[],
  couldHold: (set: ZoneSet) => boolean,
  hasRoom: (set: ZoneSet) => boolean,
): Hint[] {
  const narrowest = sets.find(couldHold)?.positions.length;
  return sets.filter(hasRoom).map((set) => ({ set, preferred: set.positions.length === narrowest }));
}

function sizeOf(machine: Machine, set: ZoneSet, resource: string): Quantity {
  return sum(
    statesIn(machine, set).map(({ zone }) =>
      resource === 'cpu' ? zone.cpus : (zone.allocatable.get(resource) ?? 0n),
    ),
  );
}

/**
 * The hints for CPUs or a device. A container reuses what an init container had, so its hints must include those zones.
 */
function countedHints(machine: Machine, resource: string, amount: Quantity, reusable: Reusable): Hint[] {
  const parts = machine.zones.map((_zone, position) => reusable.inZone(resource, position));
  const ties = zoneSet(range(parts.length).filter((position) => parts[position]));
  return hintsAmong(
    setsOf(parts.length),
    (set) => sizeOf(machine, set, resource) >= amount,
    (set) => includesAll(set, ties) && freeIn(machine, set, resource) + sum(parts) >= amount,
  );
}

/**
 * Whether memory may be pinned to this set.
 * A zone that holds pinned memory stays bound to the set of zones of that memory.
 */
export function suitsGroups(machine: Machine, set: ZoneSet): boolean {
  return statesIn(machine, set).every(({ group }) => !group || group.bits === set.bits);
}

/** Memory and hugepages share their hints. */
export function memoryHints(machine: Machine, requests: Requests, reusable: Reusable): Hint[] {
  const needs = [...requests].filter(([name]) => isMemory(name));
  return hintsAmong(
    setsOf(machine.zones.length),
    (set) => needs.every(([name, amount]) => sizeOf(machine, set, name) >= amount),
    (set) =>
      suitsGroups(machine, set) &&
      needs.every(([name, amount]) => freeIn(machine, set, name) + reusable.get(name, set) >= amount),
  );
}

/** The hints for each resource. A memory manager that finds no room offers none, and fails only when it allocates. */
export function offersFor(machine: Machine, requests: Requests, reusable: Reusable): Map<string, Hint[]> {
  const [memory, counted] = partition([...requests], ([name]) => isMemory(name));
  const shared = memory.length > 0 ? memoryHints(machine, requests, reusable) : [];
  return new Map([
    ...counted.map(([name, amount]) => [name, countedHints(machine, name, amount, reusable)] as const),
    ...(shared.length > 0 ? memory.map(([name]) => [name, shared] as const) : []),
  ]);
}

/**
 * The zones for best-effort when no set is preferred by all resources. It intersects one hint of each resource, and
 * picks the intersection whose width is nearest to the width of the widest need.
 */
function bestOverlap(offers: readonly Hint[][], all: ZoneSet): ZoneSet {
  const given = offers.filter((hints) => hints.length > 0);
  const wanted = Math.max(0, ...given.map((hints) => hints[0]?.set.positions.length ?? 0));
  const overlaps = given.reduce(
    (sofar, hints) => new Set([...sofar].flatMap((bits) => hints.map(({ set }) => bits & set.bits))),
    new Set([all.bits]),
  );
  const miss = ({ positions: { length } }: ZoneSet) =>
    length > wanted ? all.positions.length + length : wanted - length;
  const sets = [...overlaps]
    .filter(Boolean)
    .map((bits) => zoneSet(all.positions.filter((position) => bits & (1n << BigInt(position)))));
  return sets.sort((a, b) => miss(a) - miss(b) || byNarrowness(a, b))[0] ?? all;
}

/** The zones that the topology policy gives a container or a pod. Undefined if the policy refuses it. */
export function mergeHints({ policy, zones }: Machine, offers: readonly Hint[][]): Hint | undefined {
  const all = zoneSet(range(zones.length));
  const [first] = offers;
  if (!first) return { set: all, preferred: true };
  const suits = ({ set, preferred }: Hint) =>
    preferred && (policy !== ALIGNING_POLICY || set.positions.length === 1);
  const common = first.find(
    (hint) =>
      suits(hint) &&
      offers.every((hints) => hints.some((other) => suits(other) && other.set.bits === hint.set.bits)),
  );
  if (common || policy !== 'best-effort') return common;
  // With very many zones there are too many intersections to try. `admit` marks the verdict as not certain.
  return { set: zones.length > EXACT_ZONES ? all : bestOverlap(offers, all), preferred: false };
}
