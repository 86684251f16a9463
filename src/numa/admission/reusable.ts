import type { Quantity } from '../../kube/quantity.js';
import type { ContainerDemand } from '../demand.js';
import { zoneSet, type ZoneSet } from './zone-sets.js';

/** What a pod's init containers have had so far, and what its later containers may therefore take again. */
export class Reusable {
  private readonly amounts = new Map<string, Quantity>();

  /** CPUs and devices are kept by their zone, and memory by its set of zones. */
  get(resource: string, { bits }: ZoneSet): Quantity {
    return this.amounts.size === 0 ? 0n : (this.amounts.get(`${resource} ${bits}`) ?? 0n);
  }

  inZone(resource: string, place: number): Quantity {
    return this.amounts.size === 0 ? 0n : this.get(resource, zoneSet([place]));
  }

  /** Notes that a container got `amount` there, of which it `reused` a part. */
  note(resource: string, set: ZoneSet, { role }: ContainerDemand, amount: Quantity, reused: Quantity): void {
    const left = this.get(resource, set) - reused + (role === 'init container' ? amount : 0n);
    if (left > 0n || reused > 0n) this.amounts.set(`${resource} ${set.bits}`, left);
  }
}
