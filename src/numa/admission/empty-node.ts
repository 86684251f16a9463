import { type Quantity, smallest } from '../../kube/quantity.js';
import type { Requests } from '../demand.js';
import { isMemory } from '../pinning.js';
import type { Topology } from '../zones.js';

/** The CPUs and memory that a kubelet reserves for the system. */
export interface Reserved {
  readonly cpu: Quantity;
  /** The reserved memory of each zone, by the zone's number. */
  readonly memory?: ReadonlyMap<number, Quantity>;
}

/** The topology as it would be without pods: in each zone, all that is allocatable is available. */
export function emptied(topology: Topology): Topology {
  return { ...topology, zones: topology.zones.map((zone) => ({ ...zone, available: zone.allocatable })) };
}

/**
 * The zones as an empty node would publish them if its kubelet pinned CPUs, memory and devices.
 * The reserved CPUs are assumed to lie in the lowest zones.
 */
export function withManagersOn(topology: Topology, reserved: Reserved, nodeCapacity: Requests): Topology {
  let cpusToReserve = reserved.cpu;
  const zones = topology.zones.map((zone) => {
    const own = smallest([cpusToReserve, zone.cpus]);
    cpusToReserve -= own;
    // An updater may publish no memory while the memory manager is off, and the zones are then taken to be equal.
    const memory = [...nodeCapacity]
      .filter(([name]) => isMemory(name))
      .map(([name, total]) => {
        const capacity = zone.capacity.get(name) ?? total / BigInt(topology.zones.length);
        return [name, capacity - (name === 'memory' ? (reserved.memory?.get(zone.id) ?? 0n) : 0n)] as const;
      });
    return { ...zone, allocatable: new Map([...zone.allocatable, ...memory, ['cpu', zone.cpus - own]]) };
  });
  return emptied({ ...topology, zones });
}
