import { formatAmount, formatQuantity, largest, ONE, type Quantity } from '../kube/quantity.js';
import { usable } from './nearest.js';
import { byResource, type Topology, type Zone, zoneNotes } from './zones.js';

export interface ResourceUsage {
  readonly name: string;
  readonly allocatable: string;
  readonly available: string;
  /** The amount that pods hold exclusively. What the shared pool uses does not count. */
  readonly used: string;
  /** `used` over `allocatable`, from 0 to 1. */
  readonly fraction: number;
  /** The used and the allocatable amount for people to read, as in "2.5Gi/31Gi". */
  readonly text: string;
}

export interface ZoneUsage {
  readonly name: string;
  readonly resources: readonly ResourceUsage[];
  /** The largest Guaranteed pod that fits; absent if none does. */
  readonly largestPod?: {
    readonly cpu: string;
    readonly millicores: number;
    readonly memory: string;
    readonly text: string;
  };
}

export interface NodeUsage {
  readonly name: string;
  /** The topology manager policy. Like `scope`, it is absent for a node without a NodeResourceTopology. */
  readonly policy?: string;
  readonly scope?: string;
  readonly zones: readonly ZoneUsage[];
  /** The largest Guaranteed pod that fits the zone with the most free CPUs. */
  readonly largestPod?: ZoneUsage['largestPod'];
  readonly notes: readonly string[];
}

function free(zone: Zone, resource: string): Quantity {
  return largest([usable(resource, zone.available.get(resource) ?? 0n)]);
}

function largestPod(zone: Zone): ZoneUsage['largestPod'] {
  const [cpu, memory] = [free(zone, 'cpu'), free(zone, 'memory')];
  if (cpu === 0n || memory === 0n) return undefined;
  return {
    cpu: formatQuantity('cpu', cpu),
    millicores: Number((cpu * 1000n) / ONE),
    memory: formatQuantity('memory', memory),
    text: `${formatAmount('cpu', cpu)} cpu, ${formatAmount('memory', memory)} memory`,
  };
}

function zoneUsage(zone: Zone): ZoneUsage {
  const resources = [...zone.allocatable]
    .sort(([a], [b]) => byResource(a, b))
    .map(([name, allocatable]) => {
      const available = zone.available.get(name) ?? 0n;
      const used = largest([allocatable - available]);
      return {
        name,
        allocatable: formatQuantity(name, allocatable),
        available: formatQuantity(name, available),
        used: formatQuantity(name, used),
        fraction: allocatable > 0n ? Math.min(1, Number(used) / Number(allocatable)) : 0,
        text: `${formatAmount(name, used)}/${formatAmount(name, allocatable)}`,
      };
    });
  return { name: zone.name, resources, largestPod: largestPod(zone) };
}

export function nodeUsage(name: string, topology: Topology | undefined): NodeUsage {
  const zones = topology?.zones ?? [];
  const [roomiest] = zones
    .filter(largestPod)
    .sort((a, b) => Number(free(b, 'cpu') - free(a, 'cpu')) || Number(free(b, 'memory') - free(a, 'memory')));
  return {
    name,
    policy: topology?.policy,
    scope: topology?.scope,
    zones: zones.map(zoneUsage),
    largestPod: roomiest && largestPod(roomiest),
    notes: topology ? zoneNotes(topology) : [],
  };
}
