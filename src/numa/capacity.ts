import { admit, type Taken } from './admission.js';
import type { Demand } from './demand.js';
import { fit } from './fit.js';
import type { Topology } from './zones.js';

/** The zones once that many replicas have each taken the same. */
export function withReplicas(topology: Topology, taken: Taken, replicas: number): Topology {
  const zones = topology.zones.map((zone, index) => ({
    ...zone,
    available: new Map(
      [...zone.available].map(([name, free]) => [
        name,
        free - (taken[index]?.get(name) ?? 0n) * BigInt(replicas),
      ]),
    ),
  }));
  return { ...topology, zones };
}

/** How many times the zones have room for the same placement. */
function repeats({ zones }: Topology, taken: Taken): number {
  const times = zones.flatMap(({ available }, index) =>
    [...(taken[index] ?? [])]
      .filter(([, amount]) => amount > 0n)
      .map(([name, amount]) => Number((available.get(name) ?? 0n) / amount)),
  );
  return Math.min(...times);
}

/**
 * How many replicas a node takes one after the other, up to `most`. Each must pass the plugin, which sees the demand
 * as `seen`, and lands where the kubelet puts it.
 */
export function capacityOf(demand: Demand, seen: Demand, given: Topology | undefined, most: number): number {
  if (!given) return most;
  let [topology, placed] = [given, 0];
  while (placed < most) {
    const admission = admit(demand, topology);
    if (!admission.admitted || !fit(seen, topology).fits) break;
    // Replicas land alike until one of their zones is full, so they are placed in one go.
    const alike = Math.min(most - placed, repeats(topology, admission.taken));
    const replicas =
      alike > 1 && fit(seen, withReplicas(topology, admission.taken, alike - 1)).fits ? alike : 1;
    [topology, placed] = [withReplicas(topology, admission.taken, replicas), placed + replicas];
  }
  return placed;
}
