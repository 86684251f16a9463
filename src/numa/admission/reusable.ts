import type { Quantity } from '../../kube/quantity.js';
import type { ContainerDemand } from '../demand.js';
import { zoneSet, type ZoneSet } from './zone-sets.js';

/** The resources that a pod's init containers have had so far. The pod's later containers may reuse them. */
export class Reusable {
  private readonly amounts = new Map<string, Quantity>();

  /** The reusable amount in a set of zones. CPUs and devices are tracked by single zone, and memory by set of zones. */
  get(resource: string, { bits }: ZoneSet): Quantity {
    return this.amounts.size === 0 ? 0n : (this.amounts.get(`${resource} ${bits}`) ?? 0n);
  }

  inZone(resource: string, position: number): Quantity {
    return this.amounts.size === 0 ? 0n : this.get(resource, zoneSet([position]));
  }

  /** Records that a container got `amount` in the set. `reused` is the part of it that came from init containers. */
  note(resource: string, set: ZoneSet, { role }: ContainerDemand, amount: Quantity, reused: Quantity): void {
    const left = this.get(resource, set) - reused + (role === 'init container' ? amount : 0n);
    if (left > 0n || reused > 0n) this.amounts.set(`${resource} ${set.bits}`, left);
  }
}
