import { difference, partition, range } from 'es-toolkit';
import {
  formatAmount,
  formatQuantity,
  largest,
  ONE,
  type Quantity,
  smallest,
  sum,
} from '../../kube/quantity.js';
import type { ContainerDemand } from '../demand.js';
import { isMemory } from '../pinning.js';
import { byResource } from '../zones.js';
import { type Hint, memoryHints, suitsGroups } from './hints.js';
import { drain, freeIn, isOn, type Machine, statesIn } from './machine.js';
import { nameOf, refusal, type Refusal, zoneNames } from './refusal.js';
import type { Reusable } from './reusable.js';
import { includesAll, zoneSet, type ZoneSet } from './zone-sets.js';

// What the device, CPU and memory managers do with the zones that the topology manager chose.

/** One container on its way through the managers. `hint` is absent under the policy none. */
export interface Allocation {
  readonly machine: Machine;
  readonly container: ContainerDemand;
  readonly hint?: Hint;
  readonly reusable: Reusable;
  /** The places of the zones from which it has got anything. */
  readonly touched: Set<number>;
}

const WHOLE_CORES = 'full-pcpus-only';

/** Under full-pcpus-only, a container gets whole cores or nothing. */
function checkWholeCores({ machine, container }: Allocation, cpus: Quantity): Refusal | undefined {
  const { kubelet, threadsPerCore } = machine.facts;
  if (kubelet && !isOn(kubelet.cpuManagerPolicyOptions, WHOLE_CORES)) return undefined;
  const free = sum(machine.zones.map((state) => state.free.get('cpu') ?? 0n));
  const reserved = sum(machine.zones.map(({ zone }) => zone.cpus - (zone.allocatable.get('cpu') ?? 0n)));
  const isPartial = cpus % (BigInt(threadsPerCore ?? 2) * ONE) !== 0n;
  const takesLast = cpus > free - (threadsPerCore === 1 ? 0n : reserved);
  if (!isPartial && !takesLast) return undefined;
  if (!kubelet && !machine.choose('settings', [false, true])) return undefined;
  const [who, amount] = [nameOf(container), formatQuantity('cpu', cpus)];
  if (isPartial && (threadsPerCore || machine.choose('threads', [true, false])))
    return refusal(
      'SMTAlignmentError',
      container,
      `${WHOLE_CORES} refuses the ${amount} CPUs of ${who}, where a core has ${threadsPerCore ?? 2} threads`,
    );
  const mayBeHalves = takesLast && (reserved % (2n * ONE) !== 0n || kubelet?.reservedSystemCPUs !== '');
  return cpus > free || (mayBeHalves && machine.choose('halfCores', [false, true]))
    ? refusal(
        'SMTAlignmentError',
        container,
        `under ${WHOLE_CORES}, too few whole cores are free for the ${amount} CPUs of ${who}`,
      )
    : undefined;
}

/** The CPU manager takes whole cores before a lone thread, so a container may pass over one that an init container had. */
function cpusReused({ machine }: Allocation, amount: Quantity, reusable: Quantity, free: Quantity): Quantity {
  const isOdd = (cpus: Quantity) => cpus % (2n * ONE) !== 0n;
  const most = smallest([amount, reusable]);
  if (most === 0n || isOdd(amount) === isOdd(reusable) || machine.facts.threadsPerCore === 1) return most;
  const fewer = largest([
    amount - free,
    isOdd(amount) ? smallest([amount - ONE, reusable]) : smallest([amount, reusable - ONE]),
  ]);
  return fewer === most
    ? most
    : machine.choose('cpuChoice', isOdd(free + reusable) ? [fewer, most] : [most, fewer]);
}

/** The order in which zones are used up: those that the request fills whole, and then the fullest. */
function packed(
  { machine, reusable }: Allocation,
  places: readonly number[],
  resource: string,
  amount: Quantity,
): number[] {
  const pool = (place: number) =>
    (machine.zones[place]?.free.get(resource) ?? 0n) + reusable.inZone(resource, place);
  const usable = places.filter((place) => pool(place) > 0n);
  if (usable.length < 2 || amount === 0n) return usable;
  const isWhole = (place: number) =>
    resource === 'cpu' && pool(place) === machine.zones[place]?.zone.cpus && pool(place) <= amount;
  const whole = usable.filter(isWhole).filter((place, index) => pool(place) * BigInt(index + 1) <= amount);
  const order = [...whole, ...difference(usable, whole).sort((a, b) => Number(pool(a) - pool(b)))];
  return machine.choose('cpuChoice', [order, order.toReversed()]);
}

/** Takes CPUs or devices from the hint's zones, and what those lack from the others. */
function takeCounted(allocation: Allocation, resource: string, amount: Quantity): Refusal | undefined {
  const { machine, container, hint, reusable, touched } = allocation;
  let rest = amount;
  const takeFrom = (places: readonly number[]) => {
    for (const place of packed(allocation, places, resource, rest)) {
      const state = machine.zones[place];
      if (!state || rest === 0n) break;
      const [free, again] = [state.free.get(resource) ?? 0n, reusable.inZone(resource, place)];
      const part = smallest([rest, free + again]);
      const reused = resource === 'cpu' ? cpusReused(allocation, part, again, free) : smallest([part, again]);
      drain([state], resource, part - reused);
      reusable.note(resource, zoneSet([place]), container, part, reused);
      touched.add(place);
      rest -= part;
    }
  };
  takeFrom(hint?.set.places ?? []);
  if (rest > 0n) takeFrom(range(machine.zones.length));
  const cause = `${nameOf(container)} lacks ${formatAmount(resource, rest)} ${resource} on the whole node`;
  return rest > 0n ? refusal('UnexpectedAdmissionError', container, cause) : undefined;
}

/** The zones for a container's memory: the hint's, or a wider set if those have too little. */
function memoryZones(
  { machine, container, hint, reusable }: Allocation,
  needs: readonly [string, Quantity][],
): ZoneSet | undefined {
  if (hint && needs.every(([name, amount]) => freeIn(machine, hint.set, name) >= amount))
    return hint.set.places.length === 1 || suitsGroups(machine, hint.set) ? hint.set : undefined;
  const wider = memoryHints(machine, container.requests, reusable).filter(
    ({ set }) => !hint || includesAll(set, hint.set),
  );
  return (wider.find(({ preferred }) => preferred) ?? (hint?.preferred ? undefined : wider[0]))?.set;
}

function whyNoMemory({ machine, container }: Allocation, needs: readonly [string, Quantity][]): string {
  const amounts = needs.map(([name, amount]) => `${formatAmount(name, amount)} ${name}`).join(' and ');
  const all = zoneSet(range(machine.zones.length));
  const taken = zoneSet(all.places.filter((place) => machine.zones[place]?.group));
  const fitsInSum = needs.every(([name, amount]) => freeIn(machine, all, name) >= amount);
  const start = `the memory manager finds no zones for the ${amounts} of ${nameOf(container)}`;
  return fitsInSum && taken.places.length > 0
    ? `${start}: it would need several, and ${zoneNames(machine, taken)} cannot join them while holding other pinned memory`
    : start;
}

function takeMemory(allocation: Allocation, needs: readonly [string, Quantity][]): Refusal | undefined {
  const { machine, container, reusable, touched } = allocation;
  const set = memoryZones(allocation, needs);
  if (!set) return refusal('UnexpectedAdmissionError', container, whyNoMemory(allocation, needs));
  const states = statesIn(machine, set);
  for (const [name, amount] of needs) {
    const reused = smallest([amount, reusable.get(name, set)]);
    drain(states, name, amount - reused);
    reusable.note(name, set, container, amount, reused);
  }
  for (const state of states) state.group = set;
  for (const place of set.places) touched.add(place);
  return undefined;
}

/** Gives a container its devices, CPUs and memory, in the kubelet's order. */
export function allocate(allocation: Allocation): Refusal | undefined {
  const [memory, counted] = partition([...allocation.container.requests], ([name]) => isMemory(name));
  for (const [name, amount] of counted.sort(([a], [b]) => byResource(b, a))) {
    const refused =
      (name === 'cpu' ? checkWholeCores(allocation, amount) : undefined) ??
      takeCounted(allocation, name, amount);
    if (refused) return refused;
  }
  return memory.length > 0 ? takeMemory(allocation, memory) : undefined;
}
