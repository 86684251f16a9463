import { isDeepStrictEqual } from 'node:util';
import { retryOnConflict } from '../../kube/client/errors.js';
import { isTerminating, type KubeObject, refOf, withoutServerFields } from '../../kube/objects.js';
import type { Run } from '../recorder.js';
import { readMember } from '../state/inventory.js';
import { restoringManifest } from '../state/managed-fields.js';
import { ownerOf } from '../state/ownership.js';
import { awaitGone } from '../wait/gone.js';
import { deleteOne } from './delete.js';

/** Puts one object back as it was. Returns false if there was nothing of this run's to undo. */
export function restore(run: Run, before: KubeObject): Promise<boolean> {
  return retryOnConflict(async (attempt) => {
    let now = await readMember(run.api, refOf(before));
    const same = now && isDeepStrictEqual(withoutServerFields(now), withoutServerFields(before));
    const original = now?.metadata.uid === before.metadata.uid;
    if (now && !isTerminating(now) && (same || !ownerOf(now))) return attempt > 1;
    // An object that was recreated differs in an immutable field, so it is recreated once more.
    if (now && (!original || isTerminating(now))) {
      await awaitGone(run, (await deleteOne(run, now)).live);
      now = undefined;
    }
    await run.api.apply(restoringManifest(before, now ?? before), { over: now ?? null, force: true });
    return true;
  });
}
