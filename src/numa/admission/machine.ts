import { largest, type Quantity, smallest } from '../../kube/quantity.js';
import type { ContainerDemand, Demand, Requests } from '../demand.js';
import { isMemory, pinnableOf } from '../pinning.js';
import type { Topology, Zone } from '../zones.js';
import type { Choose } from './doubts.js';
import type { ZoneSet } from './zone-sets.js';

/** The kubelet settings that admission depends on. */
export interface KubeletSettings {
  readonly cpuManagerPolicy: string;
  readonly cpuManagerPolicyOptions?: Readonly<Record<string, string>>;
  readonly memoryManagerPolicy: string;
  readonly topologyManagerPolicy: string;
  readonly topologyManagerPolicyOptions?: Readonly<Record<string, string>>;
  readonly topologyManagerScope: string;
  readonly reservedSystemCPUs: string;
  readonly featureGates?: Readonly<Record<string, boolean>>;
}

/** What tasd can see of a node. Each part is absent if it was not read. */
export interface NodeFacts {
  readonly topology?: Topology;
  readonly kubelet?: KubeletSettings;
  /** The pods that are bound to the node, and have not ended. */
  readonly residents?: readonly Demand[];
  /** What those pods request in sum, which older snapshots have in their place. */
  readonly requested?: Requests;
  readonly threadsPerCore?: number;
}

export interface ZoneState {
  readonly zone: Zone;
  readonly free: Map<string, Quantity>;
  /** The zones over which its pinned memory lies, if it has any. It then serves only that set. */
  group?: ZoneSet;
}

/** A kubelet's state, in one of the ways that it could be. Admitting a pod changes it. */
export interface Machine {
  readonly facts: NodeFacts;
  readonly policy: string;
  readonly scope: string;
  readonly zones: readonly ZoneState[];
  readonly choose: Choose;
}

/** Whether the node's managers place this resource. A manager that is off publishes none of it. */
export function manages({ topology, kubelet }: NodeFacts, resource: string): boolean {
  if (resource === 'cpu' && kubelet?.cpuManagerPolicy === 'none') return false;
  if (isMemory(resource) && kubelet?.memoryManagerPolicy === 'None') return false;
  const published = isMemory(resource) ? 'memory' : resource;
  return topology?.zones.some(({ allocatable }) => allocatable.get(published)) ?? false;
}

/** The pod's containers, each with only those requests that this node pins. */
export function pinnedContainers(facts: NodeFacts, demand: Demand): ContainerDemand[] {
  return demand.containers.map((container) => ({
    ...container,
    requests: new Map([...pinnableOf(demand, container.requests)].filter(([name]) => manages(facts, name))),
  }));
}

export function freeIn({ zones }: Machine, { places }: ZoneSet, resource: string): Quantity {
  return places.reduce((total, place) => total + (zones[place]?.free.get(resource) ?? 0n), 0n);
}

/** Takes an amount from the first of the zones that have some. */
export function drain(zones: readonly ZoneState[], resource: string, amount: Quantity): void {
  let rest = amount;
  for (const { free } of zones) {
    const part = smallest([rest, largest([free.get(resource) ?? 0n])]);
    if (part > 0n) free.set(resource, (free.get(resource) ?? 0n) - part);
    rest -= part;
  }
}

export function statesIn({ zones }: Machine, { places }: ZoneSet): ZoneState[] {
  return places.flatMap((place) => zones[place] ?? []);
}

/** Whether a policy option is set to anything that Go reads as true. */
export function isOn(options: Readonly<Record<string, string>> | undefined, name: string): boolean {
  return /^(1|t|true)$/i.test(options?.[name] ?? '');
}
