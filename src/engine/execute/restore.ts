import { isDeepStrictEqual } from 'node:util';
import { failure } from '../../base/errors.js';
import { retryOnConflict } from '../../kube/client/errors.js';
import {
  describe,
  isTerminating,
  type KubeObject,
  managersOf,
  refOf,
  withoutServerFields,
} from '../../kube/objects.js';
import type { WritingRun } from '../../kube/recorder.js';
import { toRecreate, toUpdate } from '../plan/gate.js';
import type { GateFacts } from '../plan/losses.js';
import { applyOver, withStoredVersions } from '../plan/update.js';
import { readMember } from '../state/inventory.js';
import { restoringManifest, returnedFields } from '../state/managed-fields.js';
import { describeOwner, ownerOf } from '../state/ownership.js';
import { toCreate, toGiveUpFields } from '../state/warrants.js';
import { awaitGone } from '../wait/gone.js';
import { deleteOne } from './delete.js';

/** Creates a deleted object again, and gives each field back to the field manager that had it. */
async function recreate({ api }: WritingRun, before: KubeObject): Promise<KubeObject> {
  const manifest = restoringManifest(before);
  const made = await api.apply(toCreate(manifest), manifest);
  const { managedFields } = before.metadata;
  // An object with no field but its name, such as a ServiceAccount, has no manager.
  if (managedFields?.length && managersOf(made).length > 0)
    await api.patch(toGiveUpFields(made), { metadata: { managedFields } }, { anyVersion: true });
  return made;
}

/**
 * Gives restored fields back to their old field managers. Otherwise the next deploy would overwrite them without a
 * conflict.
 */
function returnFields({ api }: WritingRun, before: KubeObject, restored: KubeObject): Promise<void> {
  return retryOnConflict(async (attempt) => {
    const now = attempt === 1 ? restored : await readMember(api, refOf(before));
    if (!now || now.metadata.uid !== before.metadata.uid) return;
    const managedFields = returnedFields(before, now);
    if (managedFields) await api.patch(toGiveUpFields(now), { metadata: { managedFields } });
  });
}

/** Puts one object back as it was. `changed` is false if there was nothing of this run's to undo. */
export function restore(
  run: WritingRun,
  before: KubeObject,
  gateFacts: GateFacts,
): Promise<{ changed: boolean; live: KubeObject }> {
  return retryOnConflict(async (attempt) => {
    const now = await readMember(run.api, refOf(before));
    const original = now?.metadata.uid === before.metadata.uid;
    if (now && !isTerminating(now)) {
      const neverAdopted = original && !ownerOf(before) && !ownerOf(now);
      if (neverAdopted || isDeepStrictEqual(withoutServerFields(now), withoutServerFields(before))) {
        await returnFields(run, before, now);
        return { changed: attempt > 1, live: now };
      }
      if (!ownerOf(now)) {
        const message = `${describe(now)} was not restored, since it now belongs to ${describeOwner(now)}.`;
        throw failure('NotOwned', message, 'Have its owner remove it, then deploy the old config.');
      }
      if (original) {
        const manifest = withStoredVersions(restoringManifest(before, now), now);
        const restored = await applyOver(
          run.api,
          toUpdate({ live: now, manifest }, gateFacts),
          manifest,
          true,
        );
        await returnFields(run, before, restored);
        return { changed: true, live: restored };
      }
    }
    // If the run recreated the object, it differs in an immutable field. So it must be deleted and created once more.
    if (now) await awaitGone(run, (await deleteOne(run, now, (live) => toRecreate(live, gateFacts))).live);
    return { changed: true, live: await recreate(run, before) };
  });
}
