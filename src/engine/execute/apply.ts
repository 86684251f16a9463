import { failure } from '../../base/errors.js';
import { retryOnConflict } from '../../kube/client/errors.js';
import { describe, isTerminating, type KubeObject, refOf } from '../../kube/objects.js';
import { type Change, compare, type Policy, writes } from '../plan/change.js';
import type { Run } from '../recorder.js';
import { transferredFields } from '../state/managed-fields.js';
import { awaitGone } from '../wait/gone.js';
import { deleteOne } from './delete.js';
import type { Journal } from './journal.js';

async function write(run: Run, { verb, manifest, live, force }: Change, policy: Policy): Promise<KubeObject> {
  let over = live && !isTerminating(live) ? live : null;
  if (over && verb === 'recreate') {
    const old = await deleteOne(run, over);
    if (old.lingers) await awaitGone(run, old.live);
    over = null;
  } else if (over && verb === 'adopt') {
    const managedFields = transferredFields(over, policy.earlier.managers);
    if (managedFields) over = await run.api.patch(over, { metadata: { managedFields } });
  }
  return run.api.apply(manifest, { over, force });
}

/** Makes a planned change. If the object is no longer as it was read, it is read and compared again. */
export function applyChange(
  run: Run,
  planned: Change,
  policy: Policy,
  journal: Journal,
): Promise<{ made: Change; live: KubeObject }> {
  const { waitable } = planned;
  return retryOnConflict(async (attempt) => {
    const change =
      attempt === 1
        ? planned
        : await compare(run, waitable, await run.api.get(refOf(waitable.object)), policy);
    const { live } = change;
    // The journal has it as new, so undoing the run would delete what is someone else's.
    if (planned.verb === 'create' && change.verb === 'adopt')
      throw failure(
        'InTheWay',
        `Someone else has just created ${describe(waitable.object)}.`,
        'Run the command again.',
      );
    // A write whose reply was lost leaves nothing to do, but it is this run's write all the same.
    if (live && !writes(change)) return { made: change.verb === 'none' ? planned : change, live };
    if (live && isTerminating(live) && attempt > 1) await awaitGone(run, live);
    journal.note(waitable.component, waitable.object, live && !isTerminating(live) ? live : undefined);
    return { made: planned, live: await write(run, change, policy) };
  });
}
