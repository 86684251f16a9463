import { isDeepStrictEqual } from 'node:util';
import { all } from '../base/problem.js';
import { hasCode } from '../kube/errors.js';
import { isTerminating, type KubeObject, withoutServerFields } from '../kube/objects.js';
import { deleteAll, deleteOne } from './delete.js';
import type { Change } from './inventory.js';
import { restoringManifest } from './managed-fields.js';
import type { Run } from './model.js';
import { STAGES, stageOf } from './order.js';
import { ownerOf } from './ownership.js';
import { readMember } from './plan.js';
import { awaitGone, awaitHandover } from './wait-gone.js';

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

/**
 * Undoes `changes`: deletes what they created, if it is tasd's, and restores what they changed or deleted.
 * New workloads go first and old ones come back last, so the two never run together.
 */
export async function rollBack(run: Run, changes: readonly Change[]): Promise<void> {
  const { ledger } = run;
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

  for (const stage of STAGES) {
    const restorable = changes.filter(({ ref }) => stageOf(ref) === stage);
    const handovers = await all(restorable.map((change) => run.rules.handback(run, change, restorable)));
    // Those that give nodes up go first.
    for (const waits of [false, true]) {
      await Promise.all(
        restorable.map(async ({ component, ref, before }, index) => {
          const handover = handovers[index];
          if (!before || waits !== (handover !== undefined) || (stage === 'workload' && !ledger.ok)) return;
          try {
            if (handover) await awaitHandover(run, handover);
            if (await restore(run, before))
              ledger.record(component, ref, 'configured', { reason: 'restored' });
          } catch (error) {
            ledger.failObject(component, ref, error);
          }
        }),
      );
    }
  }
  await deleteAll(
    run,
    { targets: created.filter((target) => !workloads.includes(target)), ending: [] },
    { wait: false },
  );
}
