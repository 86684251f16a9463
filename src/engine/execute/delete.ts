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

/** What became of an object that was to go. */
export interface Outcome {
  readonly action: 'deleted' | 'kept';
  readonly live: KubeObject;
  /** Its deletion was accepted, but it is still there. */
  readonly lingers: boolean;
  readonly reason?: string;
}

const PINNED_ATTEMPTS = 5;

/** Deletes one object by UID, unless it has changed hands since it was read, or gained a reason to be kept. */
export function deleteOne(
  { api }: WritingRun,
  read: KubeObject,
  warrantFor: Deletion['warrantFor'],
): Promise<Outcome> {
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
    // Status updates change the version too, so a busy object is in the end deleted by its UID alone.
    const rest = await api.delete(warrant, {
      propagation: runsPods(live) ? 'Foreground' : 'Background',
      unchanged: attempt < PINNED_ATTEMPTS,
    });
    return { action: 'deleted', lingers: rest !== undefined, live: rest ?? live };
  });
}

/** Takes tasd's marks off one object, and changes nothing else in it. */
export function orphanOne({ api }: WritingRun, read: KubeObject): Promise<void> {
  return retryOnConflict(async (attempt) => {
    const live = attempt === 1 ? read : await readMember(api, refOf(read));
    // An object that has gone or changed hands meanwhile is not tasd's either, which is all that was asked for.
    if (live && ownerOf(live))
      await api.patch(toGiveUpFields(live), { metadata: orphaning(live) }).catch(when([404], undefined));
  });
}

/** Deletes what a component's pods made, or spares it. One that was replaced meanwhile is another's. */
export async function sweep(
  { api, recorder }: WritingRun,
  step: Extract<Step, { type: 'sweep' }>,
): Promise<void> {
  const found = await step.find(api);
  let done = 0;
  const dispose = async (object: KubeObject, report: (status: string) => void) => {
    if (step.spare) return step.spare(api, object);
    if (await api.delete(step.warrantFor(object)).then(() => true, when([409], false)))
      recorder.record(step.component ?? '', object, 'deleted');
    if (++done % 100 === 0) report(`deleted ${done}/${found.length}`);
  };
  await recorder.track(count(found.length, `${found[0]?.kind ?? ''} object`), (report) =>
    all(found.map((object) => dispose(object, report))),
  );
}
