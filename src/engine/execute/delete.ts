import { all } from '../../base/errors.js';
import { count } from '../../base/text.js';
import { retryOnConflict, when } from '../../kube/client/errors.js';
import { isCustomResource, runsPods } from '../../kube/kinds.js';
import { isTerminating, type KubeObject, refOf } from '../../kube/objects.js';
import type { WritingRun } from '../../kube/recorder.js';
import type { Deletion } from '../plan/gate.js';
import type { Step } from '../plan/plan.js';
import { readMember } from '../state/inventory.js';
import { orphaning } from '../state/managed-fields.js';
import { claimantOf, describeOwner, ownerOf } from '../state/ownership.js';
import { toGiveUpFields } from '../state/warrants.js';

/** What became of an object that the plan was to delete. */
export interface DeleteResult {
  readonly action: 'deleted' | 'kept';
  readonly live: KubeObject;
  /** The server accepted the deletion, but the object still exists. */
  readonly lingers: boolean;
  readonly reason?: string;
}

const PINNED_ATTEMPTS = 5;

/**
 * Deletes one object by its UID. The object is kept if it has a new owner or a new reason to be kept since it was
 * read.
 */
export function deleteOne(
  { api }: WritingRun,
  read: KubeObject,
  warrantFor: Deletion['warrantFor'],
): Promise<DeleteResult> {
  return retryOnConflict(async (attempt) => {
    // The run may have changed a custom resource's CRD, which then no longer serves the version that was read.
    const live = attempt === 1 && !isCustomResource(read) ? read : await readMember(api, refOf(read));
    if (!live) return { action: 'deleted', lingers: false, live: read };
    const sameOwner = ownerOf(live) === ownerOf(read) && claimantOf(live) === claimantOf(read);
    if (live.metadata.uid !== read.metadata.uid || !sameOwner)
      return { action: 'kept', lingers: false, live, reason: `it now belongs to ${describeOwner(live)}` };
    if (isTerminating(live)) return { action: 'deleted', lingers: true, live };
    const warrant = warrantFor(live);
    if (typeof warrant === 'string') return { action: 'kept', lingers: false, live, reason: warrant };
    // The first attempts require the resourceVersion that was read. Status updates change that version too, so after
    // a few conflicts only the UID is required.
    const rest = await api.delete(warrant, {
      propagation: runsPods(live) ? 'Foreground' : 'Background',
      unchanged: attempt < PINNED_ATTEMPTS,
    });
    return { action: 'deleted', lingers: rest !== undefined, live: rest ?? live };
  });
}

/** Removes tasd's ownership marks from one object, for `remove --orphan`. Its content stays as it is. */
export function orphanOne({ api }: WritingRun, read: KubeObject): Promise<void> {
  return retryOnConflict(async (attempt) => {
    const live = attempt === 1 ? read : await readMember(api, refOf(read));
    // Nothing is left to do if the object has been deleted meanwhile, or is no longer tasd's.
    if (live && ownerOf(live))
      await api.patch(toGiveUpFields(live), { metadata: orphaning(live) }).catch(when([404], undefined));
  });
}

/**
 * Deletes the objects that a component's pods made, such as NRTs. If the step has `insteadOfDelete`, that is called for each
 * object instead. An object that was replaced since it was listed is someone else's, and stays.
 */
export async function sweep(
  { api, recorder }: WritingRun,
  step: Extract<Step, { type: 'sweep' }>,
): Promise<void> {
  const found = await step.find(api);
  let done = 0;
  const dispose = async (object: KubeObject, report: (status: string) => void) => {
    if (step.insteadOfDelete) return step.insteadOfDelete(api, object);
    if (await api.delete(step.warrantFor(object)).then(() => true, when([409], false)))
      recorder.record(step.component ?? '', object, 'deleted');
    if (++done % 100 === 0) report(`deleted ${done}/${found.length}`);
  };
  await recorder.track(count(found.length, `${found[0]?.kind ?? ''} object`), (report) =>
    all(found.map((object) => dispose(object, report))),
  );
}
