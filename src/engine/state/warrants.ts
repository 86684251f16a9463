import { failure } from '../../base/errors.js';
import { FIELD_MANAGER } from '../../kube/client/api.js';
import { Warrant } from '../../kube/client/warrant.js';
import { CONTROLLER_REVISION, is, POD, PRIORITY_CLASS, STATEFUL_SET } from '../../kube/kinds.js';
import { MANAGED_BY, NAME_LABEL } from '../../kube/labels.js';
import { controllerOf, describe, isTrue, type KubeObject, managersOf } from '../../kube/objects.js';
import { isPodOf } from '../../kube/pods.js';
import type { Pod, Workload } from '../../kube/types.js';
import { describeOwner, ID_LABEL, OWNER, ownerOf, RECORDS_NAMESPACE } from './ownership.js';

// Makes the warrants for the writes that need only a check of ownership. A warrant is the proof that a write is
// allowed. The warrants to update or delete a component's objects come from plan/gate.ts, which also checks for data
// loss.

/**
 * Throws NotOwned unless `holds` is true. Callers check the owner first, so this stops only a write that they
 * overlooked.
 */
export function refuseUnlessAllowed(holds: boolean, live: KubeObject): void {
  if (holds) return;
  const message = `tasd may not change ${describe(live)}, which belongs to ${describeOwner(live)}.`;
  throw failure('NotOwned', message, 'Change it through its owner.');
}

/** A new object harms nobody, since the server refuses to create it under a name that is taken. */
export function toCreate<T extends KubeObject>(manifest: T): Warrant<'create', T> {
  return new Warrant('create', manifest);
}

/** Whether an object is an inventory, a part of the history, a canary's backup or a lock. */
function isRecord({ metadata: { namespace, name, labels = {}, annotations = {} } }: KubeObject): boolean {
  const isLabelled =
    labels[MANAGED_BY] === 'tasd' || !!labels[NAME_LABEL]?.startsWith('tasd-') || ID_LABEL in labels;
  return namespace === RECORDS_NAMESPACE && name.startsWith('tasd-') && isLabelled && !(OWNER in annotations);
}

/**
 * The warrant to write one of tasd's own records, such as an inventory. Without a `live` record, it allows a
 * creation.
 */
export function toWriteRecord(
  manifest: KubeObject,
  live: KubeObject | undefined,
): Warrant<'create' | 'update'> {
  if (!live) return toCreate(manifest);
  refuseUnlessAllowed(isRecord(live), live);
  return new Warrant('update', live);
}

export function toDeleteRecord(live: KubeObject): Warrant<'delete'> {
  refuseUnlessAllowed(isRecord(live), live);
  return new Warrant('delete', live);
}

/** The warrant for a patch with which tasd removes its marks, or hands its fields to another field manager. */
export function toGiveUpFields(live: KubeObject): Warrant<'update'> {
  refuseUnlessAllowed(managersOf(live).includes(FIELD_MANAGER), live);
  return new Warrant('update', live);
}

/**
 * The warrant to delete a pod of one of tasd's own workloads, which then makes a new pod. A Ready pod of a StatefulSet
 * gets none, since only its controller knows when that pod's turn has come.
 */
export function toReplacePod(pod: Pod, workload: Workload): Warrant<'delete'> {
  refuseUnlessAllowed(ownerOf(workload) !== undefined, workload);
  refuseUnlessAllowed(isPodOf(pod, workload) && !(is(workload, STATEFUL_SET) && isTrue(pod, 'Ready')), pod);
  return new Warrant('delete', pod);
}

/**
 * Whether an object is a probe pod, the probes' PriorityClass, or a pod or ControllerRevision that a deleted
 * DaemonSet of tasd's left behind.
 */
export function isStray(live: KubeObject): boolean {
  const isLabelled = live.metadata.labels?.[MANAGED_BY] === 'tasd';
  return is(live, POD, CONTROLLER_REVISION, PRIORITY_CLASS) && isLabelled && !controllerOf(live);
}

export function toDeleteStray(live: KubeObject): Warrant<'delete'> {
  refuseUnlessAllowed(isStray(live), live);
  return new Warrant('delete', live);
}
