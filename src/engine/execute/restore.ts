import { isDeepStrictEqual } from 'node:util';
import { all } from '../../base/problem.js';
import { hasCode } from '../../kube/client/errors.js';
import { isTerminating, type KubeObject, withoutServerFields } from '../../kube/objects.js';
import type { Handover, Run } from '../model.js';
import { readMember } from '../plan/change-set.js';
import { stageOf, STAGES } from '../plan/order.js';
import type { JournalEntry } from '../state/inventory.js';
import { restoringManifest } from '../state/managed-fields.js';
import { ownerOf } from '../state/ownership.js';
import { awaitGone, awaitHandover } from '../wait/gone.js';
import { deleteAll, deleteOne } from './delete.js';

/** Puts one object back as it was. Returns false if there was nothing of this run's to undo. */
async function restore(run: Run, before: KubeObject): Promise<boolean> {
  for (let attempt = 1; ; attempt++) {
    let now = await readMember(run, { ...before, ...before.metadata });
    if (
      now &&
      isDeepStrictEqual(withoutServerFields(now), withoutServerFields(before)) &&
      !isTerminating(now)
    )
      return attempt > 1;
    const original = now?.metadata.uid === before.metadata.uid;
    if (now && !ownerOf(now) && !(original && isTerminating(now))) return attempt > 1;
    // An object that was recreated differs in an immutable field, so it is recreated once more.
    if (now && (!original || isTerminating(now))) {
      await awaitGone(run, [(await deleteOne(run, now)).live]);
      now = undefined;
    }
    try {
      await run.api.apply(restoringManifest(before, now ?? before), { over: now ?? null, force: true });
      return true;
    } catch (error) {
      if (!hasCode(error, 409) || attempt === 10) throw error;
    }
  }
}

async function undo(run: Run, { component, ref, before }: JournalEntry, handover?: Handover): Promise<void> {
  const { recorder } = run;
  if (!before || (stageOf(ref) === 'workload' && !recorder.ok)) return;
  try {
    if (handover) await awaitHandover(run, handover);
    if (await restore(run, before)) recorder.record(component, ref, 'configured', { reason: 'restored' });
  } catch (error) {
    recorder.failObject(component, ref, error);
  }
}

/** Workloads that get nodes back go last, once the others have given those nodes up. */
async function restoreStage(run: Run, changes: readonly JournalEntry[]): Promise<void> {
  const steps = await all(
    changes.map(async (change) => ({ change, handover: await run.rules.handback(run, change, changes) })),
  );
  const first = steps.filter(({ handover }) => !handover);
  const last = steps.filter(({ handover }) => handover);
  await Promise.all(first.map(({ change }) => undo(run, change)));
  await Promise.all(last.map(({ change, handover }) => undo(run, change, handover)));
}

/**
 * Undoes `changes`: deletes what they created, if it is tasd's, and restores what they changed or deleted.
 * New workloads go first and old ones come back last, so the two never run together.
 */
export async function rollBack(run: Run, changes: readonly JournalEntry[]): Promise<void> {
  const found = await all(
    changes
      .filter(({ before }) => !before)
      .map(async ({ component, ref }) => {
        const live = await readMember(run, ref);
        return live && ownerOf(live) === component ? [{ component, live }] : [];
      }),
  );
  const created = found.flat();
  const workloads = created.filter(({ live }) => stageOf(live) === 'workload');
  await deleteAll(run, { targets: workloads, ending: [] }, { wait: true });

  for (const stage of STAGES)
    await restoreStage(
      run,
      changes.filter(({ ref }) => stageOf(ref) === stage),
    );
  await deleteAll(
    run,
    { targets: created.filter((target) => !workloads.includes(target)), ending: [] },
    { wait: false },
  );
}
