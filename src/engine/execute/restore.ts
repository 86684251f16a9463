import { isDeepStrictEqual } from 'node:util';
import { failure } from '../../base/errors.js';
import { retryOnConflict } from '../../kube/client/errors.js';
import { describe, isTerminating, refOf, withoutServerFields, type KubeObject } from '../../kube/objects.js';
import { applyOver, withStoredVersions } from '../plan/update.js';
import type { Run } from '../recorder.js';
import { readMember } from '../state/inventory.js';
import { restoringManifest, returnedFields } from '../state/managed-fields.js';
import { describeOwner, ownerOf } from '../state/ownership.js';
import { awaitGone } from '../wait/gone.js';
import { deleteOne } from './delete.js';

/** Makes a deleted object again, and gives each field back to the manager that had it. */
async function recreate({ api }: Run, before: KubeObject): Promise<void> {
  const made = await api.apply(restoringManifest(before), { over: null });
  const { managedFields } = before.metadata;
  const unpinned = { ...made, metadata: { ...made.metadata, resourceVersion: undefined } };
  if (managedFields?.length)
    await api.patch(unpinned, { metadata: { uid: made.metadata.uid, managedFields } });
}

/** A value that is put back must be its old manager's again, or the next deploy would overwrite it unasked. */
function returnFields({ api }: Run, before: KubeObject, restored: KubeObject): Promise<void> {
  return retryOnConflict(async (attempt) => {
    const now = attempt === 1 ? restored : await readMember(api, refOf(before));
    if (!now || now.metadata.uid !== before.metadata.uid) return;
    const managedFields = returnedFields(before, now);
    if (managedFields) await api.patch(now, { metadata: { managedFields } });
  });
}

/** Puts one object back as it was. Returns false if there was nothing of this run's to undo. */
export function restore(run: Run, before: KubeObject): Promise<boolean> {
  return retryOnConflict(async (attempt) => {
    const now = await readMember(run.api, refOf(before));
    const original = now?.metadata.uid === before.metadata.uid;
    if (now && !isTerminating(now)) {
      const neverAdopted = original && !ownerOf(before) && !ownerOf(now);
      if (neverAdopted || isDeepStrictEqual(withoutServerFields(now), withoutServerFields(before))) {
        await returnFields(run, before, now);
        return attempt > 1;
      }
      if (!ownerOf(now)) {
        const message = `${describe(now)} was not restored, since it now belongs to ${describeOwner(now)}.`;
        throw failure('NotOwned', message, 'Have its owner remove it, then deploy the old config.');
      }
      if (original) {
        const restored = await applyOver(
          run.api,
          withStoredVersions(restoringManifest(before, now), now),
          now,
          true,
        );
        await returnFields(run, before, restored);
        return true;
      }
    }
    // An object that was recreated differs in an immutable field, so it is recreated once more.
    if (now) await awaitGone(run, (await deleteOne(run, now)).live);
    await recreate(run, before);
    return true;
  });
}
