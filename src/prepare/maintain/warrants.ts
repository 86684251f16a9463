import { ownerOf } from '../../engine/state/ownership.js';
import { refuseUnlessAllowed } from '../../engine/state/warrants.js';
import { Warrant } from '../../kube/client/warrant.js';
import type { Node, Pod, Workload } from '../../kube/types.js';
import { MAINTENANCE_RECORD } from '../../stack/maintenance.js';
import { renderedAs } from '../../stack/rendered.js';

// `maintain` is the only command that changes objects that tasd does not own. These are the writes that it may make.

/** Allows writing the maintenance record and the cordon of a node that the user chose. */
export function toRecordOn(node: Node): Warrant<'update'> {
  return new Warrant('update', node);
}

/** A pod is evicted only from a node that is cordoned. */
export function toEvict(pod: Pod, node: Node): Warrant<'evict'> {
  refuseUnlessAllowed(pod.spec?.nodeName === node.metadata.name && node.spec?.unschedulable === true, pod);
  return new Warrant('evict', pod);
}

/** An updater's pod is restarted, whoever installed it, only on a node that is in maintenance. */
export function toRestartUpdater(pod: Pod, { metadata }: Node): Warrant<'delete'> {
  refuseUnlessAllowed(
    pod.spec?.nodeName === metadata.name && MAINTENANCE_RECORD in (metadata.annotations ?? {}),
    pod,
  );
  return new Warrant('delete', pod);
}

/** Whether tasd installed or rendered a scheduler. */
export function mayRestart(scheduler: Workload): boolean {
  return (ownerOf(scheduler) ?? renderedAs(scheduler)) !== undefined;
}

export function toRestartScheduler(scheduler: Workload): Warrant<'update', Workload> {
  refuseUnlessAllowed(mayRestart(scheduler), scheduler);
  return new Warrant('update', scheduler);
}
