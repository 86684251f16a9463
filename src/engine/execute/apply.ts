import { failure } from '../../base/errors.js';
import { retryOnConflict } from '../../kube/client/errors.js';
import { CRD, is } from '../../kube/kinds.js';
import { describe, isTerminating, type KubeObject } from '../../kube/objects.js';
import type { WritingRun } from '../../kube/recorder.js';
import { type Change, compare, writes } from '../plan/change.js';
import { toRecreate, toUpdate } from '../plan/gate.js';
import type { Step } from '../plan/plan.js';
import { applyOver } from '../plan/update.js';
import { transferredFields } from '../state/adoption.js';
import { readWanted } from '../state/inventory.js';
import { claimantOf, withoutClaims } from '../state/ownership.js';
import { toCreate } from '../state/warrants.js';
import { awaitGone } from '../wait/gone.js';
import { deleteOne } from './delete.js';
import type { Journal } from './journal.js';

type ApplyStep = Extract<Step, { type: 'apply' }>;

async function write(run: WritingRun, change: Change, { policy, gateFacts }: ApplyStep): Promise<KubeObject> {
  const { api } = run;
  const { verb, manifest, live, force } = change;
  if (!live || isTerminating(live)) return api.apply(toCreate(manifest), manifest, { force });
  if (verb === 'recreate') {
    const old = await deleteOne(run, live, (now) => toRecreate(now, gateFacts));
    if (old.lingers) await awaitGone(run, old.live);
    return api.apply(toCreate(manifest), manifest, { force });
  }
  let warrant = toUpdate({ ...change, live }, gateFacts);
  const managedFields =
    verb === 'adopt' ? transferredFields(live, policy.earlier.managers, manifest) : undefined;
  if (verb === 'adopt' && (managedFields ?? claimantOf(live)))
    warrant = warrant.after(
      await api.patch(warrant, { metadata: { ...withoutClaims(live), managedFields } }),
    );
  return applyOver(api, warrant, manifest, force);
}

/**
 * After a conflict, an object is compared again. This returns a message if the new change needs checks that only
 * planning makes, so that the run must stop.
 */
function surpriseIn(change: Change, planned: Change): string | undefined {
  const { verb, live, manifest } = change;
  const name = describe(manifest);
  // The journal lists the object as created by this run, so an undo would delete someone else's object.
  if (verb === 'adopt' && planned.verb === 'create') return `Someone else has just created ${name}.`;
  if (verb === 'borrow' && planned.verb !== 'borrow' && is(manifest, CRD))
    return `Someone else has just installed ${name}, and tasd has not checked that it is compatible.`;
  const deletionPlanned = planned.verb === 'recreate' && planned.live?.metadata.uid === live?.metadata.uid;
  return verb === 'recreate' && !deletionPlanned
    ? `${name} changed during the run, and would now have to be deleted and created anew.`
    : undefined;
}

/** Makes a planned change. If the object is no longer as it was read, it is read and compared again. */
export function applyChange(
  run: WritingRun,
  step: ApplyStep,
  journal: Journal,
): Promise<{ made: Change; live: KubeObject }> {
  const { change: planned, policy } = step;
  const { waitable } = planned;
  if (planned.verb === 'finished') return Promise.resolve({ made: planned, live: planned.manifest });
  return retryOnConflict(async (attempt) => {
    const change =
      attempt === 1
        ? planned
        : await compare(run, waitable, await readWanted(run.api, waitable.object), policy);
    const { live } = change;
    const surprise = surpriseIn(change, planned);
    if (surprise) throw failure('InTheWay', surprise, 'Run the command again.');
    // If an earlier attempt succeeded and its reply was lost, nothing is left to write. It still counts as this
    // run's.
    if (live && !writes(change)) return { made: change.verb === 'none' ? planned : change, live };
    if (live && isTerminating(live) && attempt > 1) await awaitGone(run, live);
    journal.note(waitable.component, waitable.object, live && !isTerminating(live) ? live : undefined);
    return { made: planned, live: await write(run, change, step) };
  });
}
