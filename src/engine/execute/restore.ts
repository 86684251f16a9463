import { isDeepStrictEqual } from 'node:util';
import { command } from '../../base/command.js';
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
import { immutableFields } from '../plan/immutable.js';
import { withIrreversible } from '../plan/irreversible.js';
import type { GateFacts } from '../plan/losses.js';
import { applyOver } from '../plan/update.js';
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

/** A run can make a field immutable, as it does by marking a ConfigMap so. An undo has no consent to recreate it. */
async function explainRefusal({ api }: WritingRun, manifest: KubeObject, error: unknown): Promise<never> {
  const fields = await immutableFields(api, manifest, error);
  if (!fields) throw error;
  const message = `${describe(manifest)} was not restored, since ${fields} is immutable.`;
  throw failure('ImmutableField', message, `Run "${command`tasd rollback --recreate`}". It deletes no data.`);
}

function isSame(a: KubeObject, b: KubeObject): boolean {
  return isDeepStrictEqual(withoutServerFields(a), withoutServerFields(b));
}

/**
 * Puts one object back as it was. `changed` is false if there was nothing of this run's that could be undone. `note`
 * says what had to stay.
 */
export function restore(
  run: WritingRun,
  before: KubeObject,
  gateFacts: GateFacts,
): Promise<{ changed: boolean; live: KubeObject; note?: string }> {
  return retryOnConflict(async (attempt) => {
    const now = await readMember(run.api, refOf(before));
    const original = now?.metadata.uid === before.metadata.uid;
    if (now && !isTerminating(now)) {
      const neverAdopted = original && !ownerOf(before) && !ownerOf(now);
      if (neverAdopted || isSame(now, before)) {
        await returnFields(run, before, now);
        return { changed: attempt > 1, live: now };
      }
      if (!ownerOf(now)) {
        const message = `${describe(now)} was not restored, since it now belongs to ${describeOwner(now)}.`;
        throw failure('NotOwned', message, 'Have its owner remove it, then deploy the old config.');
      }
      if (original) {
        const { manifest, note } = await withIrreversible(run.api, restoringManifest(before, now), now);
        const restored = await applyOver(
          run.api,
          toUpdate({ live: now, manifest }, gateFacts),
          manifest,
          true,
        ).catch((error: unknown) => explainRefusal(run, manifest, error));
        await returnFields(run, before, restored);
        return { changed: !note || !isSame(restored, now), live: restored, note };
      }
    }
    // If the run recreated the object, it differs in an immutable field. So it must be deleted and created once more.
    if (now) await awaitGone(run, (await deleteOne(run, now, (live) => toRecreate(live, gateFacts))).live);
    return { changed: true, live: await recreate(run, before) };
  });
}
