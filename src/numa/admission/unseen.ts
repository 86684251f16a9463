import { groupBy, partition } from 'es-toolkit';
import { largest, ONE, type Quantity, sum } from '../../kube/quantity.js';
import { combine, type ContainerDemand, type Demand, peakRequests, type Requests } from '../demand.js';
import { isMemory, needsAdmission } from '../pinning.js';
import { ALIGNING_POLICY, type Topology, type Zone } from '../zones.js';
import type { Choose } from './doubts.js';
import { drain, type Machine, type NodeFacts, pinnedContainers, type ZoneState } from './machine.js';
import { zoneSet } from './zone-sets.js';

// Estimates a kubelet's state from an NRT.
// The NRT leaves out what finished init containers hold, and how memory spans zones.

/** The pinned resources of a pod that runs on the node. */
interface Resident {
  /** What the pod's running containers have. The NRT shows this as used. */
  readonly shown: Requests;
  /** What the pod's finished init containers still hold beyond `shown`. */
  readonly held: Requests;
  /** The most that the init containers may hold, if the later containers reused less than they could. */
  readonly atMost: Requests;
  /** Whether an init container had pinned CPUs, which tie the later containers to its zone. */
  readonly tied: boolean;
}

const cpusOf = (requests: Requests) => requests.get('cpu') ?? 0n;
const isOdd = ({ requests }: ContainerDemand) => cpusOf(requests) % (2n * ONE) !== 0n;

function usedIn({ allocatable, available }: Zone, resource: string): Quantity {
  return largest([(allocatable.get(resource) ?? 0n) - (available.get(resource) ?? 0n)]);
}

function residentOf(facts: NodeFacts, demand: Demand): Resident {
  const containers = pinnedContainers(facts, demand);
  const [inits, running] = partition(containers, ({ role }) => role === 'init container');
  const shown = combine(running.map(({ requests }) => requests));
  const held = new Map(
    [...peakRequests(containers)].map(([name, peak]) => [name, peak - (shown.get(name) ?? 0n)]),
  );
  const own = combine(
    inits.map(({ requests }) => requests),
    largest,
  );
  const tied = cpusOf(own) > 0n && running.every(({ requests }) => cpusOf(requests) > 0n);
  const loneThread = tied && containers.some(isOdd) && !containers.every(isOdd) && facts.threadsPerCore !== 1;
  const atMost = tied ? combine([held, new Map([['cpu', loneThread ? ONE : 0n]])]) : own;
  return { shown, held, atMost, tied };
}

/**
 * The zones in which each pod may be. If a pod's CPUs can be among the used CPUs of only one zone, they are subtracted
 * there, which narrows the choice for the other pods.
 */
function locate(
  zones: readonly ZoneState[],
  residents: readonly Resident[],
): Map<Resident, readonly ZoneState[]> {
  const unexplained = new Map(zones.map((state) => [state, usedIn(state.zone, 'cpu')]));
  const located = new Map<Resident, readonly ZoneState[]>();
  for (const resident of residents.toSorted((a, b) => Number(cpusOf(b.shown) - cpusOf(a.shown)))) {
    const cpus = cpusOf(resident.shown);
    const [only, ...others] = zones.filter((state) => cpus <= (unexplained.get(state) ?? 0n));
    if (only && others.length === 0) unexplained.set(only, (unexplained.get(only) ?? 0n) - cpus);
    located.set(resident, only && resident.tied ? [only, ...others] : zones);
  }
  return located;
}

function take(state: ZoneState, position: number, requests: Requests): void {
  for (const [name, amount] of requests) {
    drain([state], name, amount);
    if (amount > 0n && isMemory(name)) state.group ??= zoneSet([position]);
  }
}

/**
 * Subtracts what finished init containers hold.
 * The zone is unknown, so `choose` picks one possible zone, or all at worst.
 */
function takeHeldByInit({ zones, choose }: Machine, residents: readonly Resident[]): void {
  const holds = ({ atMost }: Resident) => [...atMost.values()].some((amount) => amount > 0n);
  if (!residents.some(holds)) return;
  const favoured = choose<ZoneState | 'all' | undefined>('heldByInit', [undefined, 'all', ...zones.slice(1)]);
  for (const [resident, possible] of locate(zones, residents)) {
    const one = possible.find((state) => state === favoured) ?? possible[0];
    for (const state of possible.filter((each) => favoured === 'all' || each === one))
      take(state, zones.indexOf(state), favoured === 'all' ? resident.atMost : resident.held);
  }
}

/** Lets `choose` decide whether to subtract CPUs that the node's pods may have and that the NRT does not show. */
function takeUnseenCpus({ zones, facts, choose }: Machine, residents: readonly Resident[] | undefined): void {
  const used = sum(zones.map(({ zone }) => usedIn(zone, 'cpu')));
  const inUse = zones.filter(({ zone }) => usedIn(zone, 'cpu') + usedIn(zone, 'memory') > 0n);
  const most = residents
    ? sum(residents.map(({ shown }) => cpusOf(shown)))
    : cpusOf(facts.requested ?? combine(zones.map(({ zone }) => zone.allocatable)));
  const unseen = most - (most % ONE) - used;
  const positions = residents ? zones : inUse;
  if (unseen > 0n && positions.length > 0 && choose(residents ? 'staleZones' : 'unseenPods', [false, true]))
    for (const state of positions) drain([state], 'cpu', unseen);
}

/** Makes the zones one memory group. The group's `used` memory fills its lowest zone first. */
function formGroup(
  machine: Machine,
  members: readonly ZoneState[],
  used: (resource: string) => Quantity,
): void {
  const group = zoneSet(members.map((state) => machine.zones.indexOf(state)));
  const resources = [...(members[0]?.zone.allocatable.keys() ?? [])].filter(isMemory);
  for (const state of members) {
    state.group = group;
    for (const name of resources) state.free.set(name, state.zone.allocatable.get(name) ?? 0n);
  }
  for (const name of resources) drain(members, name, used(name));
}

/**
 * Finds memory groups in an NRT of RTE, and returns whether there are any. RTE subtracts memory that spans zones from
 * each of those zones. So the zones show equal use, and more memory seems used than the pods have.
 */
function groupAlikeZones(
  machine: Machine,
  inUse: readonly ZoneState[],
  pinned: Requests | undefined,
): boolean {
  const total = (states: readonly ZoneState[], name: string) =>
    sum(states.map(({ zone }) => usedIn(zone, name)));
  if (pinned && total(inUse, 'memory') <= (pinned.get('memory') ?? 0n)) return false;
  const most = largest(inUse.map(({ zone }) => usedIn(zone, 'memory')));
  const amountOf = ({ zone }: ZoneState) =>
    String(zone.available.get('memory') ? usedIn(zone, 'memory') : most);
  const alike = Object.values(groupBy(inUse, amountOf)).filter((states) => states.length > 1);
  const isSure = pinned !== undefined && alike.length === 1;
  const candidates = alike.length === 0 && pinned && inUse.length > 1 ? [inUse] : alike;
  const groups = candidates.filter(() => isSure || machine.choose('memoryGroups', [!!pinned, !pinned]));
  for (const members of groups) {
    const others = inUse.filter((state) => !members.includes(state));
    formGroup(machine, members, (name) =>
      pinned && groups.length === 1
        ? largest([(pinned.get(name) ?? 0n) - total(others, name)])
        : largest(members.map(({ zone }) => usedIn(zone, name))),
    );
  }
  return groups.length > 0;
}

function findGroups(machine: Machine, residents: readonly Resident[] | undefined): void {
  const { zones, policy, facts, choose } = machine;
  const inUse = zones.filter(({ zone }) =>
    [...zone.allocatable.keys()].some((name) => isMemory(name) && usedIn(zone, name) > 0n),
  );
  for (const state of inUse) state.group = zoneSet([zones.indexOf(state)]);
  if (policy === ALIGNING_POLICY || inUse.length === 0) return;
  if (groupAlikeZones(machine, inUse, residents && combine(residents.map(({ shown }) => shown)))) return;
  // Updaters other than RTE subtract memory that spans zones from the lowest zone first, so a group
  // can only be guessed.
  const isFull = ({ zone }: ZoneState) =>
    [...zone.allocatable].some(
      ([name, amount]) => isMemory(name) && amount > 0n && !zone.available.get(name),
    );
  const cpusSpread =
    policy !== 'restricted' && zones.filter(({ zone }) => usedIn(zone, 'cpu') > 0n).length > 1;
  if (!facts.topology?.fromRte && (inUse.some(isFull) || cpusSpread) && choose('memoryGroups', [false, true]))
    formGroup(machine, zones, (name) => sum(zones.map(({ zone }) => usedIn(zone, name))));
}

/** The kubelet's state as the facts suggest it. `choose` decides whatever the facts leave open. */
export function machineOf(facts: NodeFacts, topology: Topology, choose: Choose): Machine {
  const policy = facts.kubelet?.topologyManagerPolicy ?? topology.policy;
  const scope = facts.kubelet?.topologyManagerScope ?? topology.scope;
  const zones = topology.zones.map((zone) => ({ zone, free: new Map(zone.available) }));
  const machine = { facts, policy, scope, zones, choose };
  const residents = facts.residents?.filter(needsAdmission).map((demand) => residentOf(facts, demand));
  findGroups(machine, residents);
  takeHeldByInit(machine, residents ?? []);
  takeUnseenCpus(machine, residents);
  return machine;
}
