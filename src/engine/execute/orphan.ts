import { retryOnConflict, when } from '../../kube/client/errors.js';
import { type KubeObject, refOf } from '../../kube/objects.js';
import type { WritingRun } from '../../kube/recorder.js';
import { readMember } from '../state/inventory.js';
import { orphaning } from '../state/managed-fields.js';
import { ownerOf } from '../state/ownership.js';
import { toGiveUpFields } from '../state/warrants.js';

/** Takes tasd's marks off one object, and changes nothing else in it. */
export function orphanOne({ api }: WritingRun, read: KubeObject): Promise<void> {
  return retryOnConflict(async (attempt) => {
    const live = attempt === 1 ? read : await readMember(api, refOf(read));
    // An object that has gone or changed hands meanwhile is not tasd's either, which is all that was asked for.
    if (live && ownerOf(live))
      await api.patch(toGiveUpFields(live), { metadata: orphaning(live) }).catch(when([404], undefined));
  });
}
