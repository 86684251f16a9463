import { failure } from '../../base/errors.js';
import { parseJson, toJson } from '../../base/json.js';
import type { Api } from '../../kube/client/api.js';
import { retryOnConflict } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { SECRET } from '../../kube/kinds.js';
import { NAME_LABEL } from '../../kube/labels.js';
import { describe, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import { describeOwner, inventoryName, isRecordOf, RECORDS_NAMESPACE } from './ownership.js';
import { toDeleteRecord, toWriteRecord } from './warrants.js';

// The backup holds the live objects as they were before a canary, so that a rerun can undo a canary that was killed.
// The objects may hold credentials, so they are in a Secret beside the inventory.
//
// The history cannot take the place of the backup, because a revision holds what tasd wanted and not what was there:
// - A canary may adopt an install, or follow a deleted history. No revision has the old objects then.
// - An undo brings back a change that was made by hand, such as a hotfix image. No revision has that change.
// - After a failed run, the current revision may hold objects that were never written.
// - An undo needs each object's UID to tell whether it was recreated, and its managed fields to give them back to
//   their owners. A revision has neither.

const APP_NAME = 'tasd-canary';
const LABELS = { [NAME_LABEL]: APP_NAME };

function backupRef(component: string): Ref {
  return refOf({ ...SECRET, namespace: RECORDS_NAMESPACE, name: `${inventoryName(component)}-canary` });
}

async function readSecret(api: Api, component: string): Promise<KubeObject | undefined> {
  const live = await api.get(backupRef(component));
  if (!live || isRecordOf(APP_NAME, live)) return live;
  const message = `${describe(live)}, where tasd keeps what a canary replaces, belongs to ${describeOwner(live)}.`;
  throw failure('NotOwned', message, 'Have its owner rename or remove it.');
}

export async function readBackup(api: Api, component: string): Promise<KubeObject[]> {
  const { objects = '' } = ((await readSecret(api, component))?.data ?? {}) as { objects?: string };
  return (parseJson(Buffer.from(objects, 'base64').toString()) ?? []) as KubeObject[];
}

export function writeBackup(api: Writer, component: string, objects: readonly KubeObject[]): Promise<void> {
  const { apiVersion, kind, ...metadata } = backupRef(component);
  const data = { objects: Buffer.from(toJson(objects)).toString('base64') };
  return retryOnConflict(async () => {
    const secret = { apiVersion, kind, metadata: { ...metadata, labels: LABELS }, data };
    await api.apply(toWriteRecord(secret, await readSecret(api, component)), secret, { force: true });
  });
}

export async function deleteBackup(api: Writer, component: string): Promise<void> {
  const live = await api.get(backupRef(component));
  if (live && isRecordOf(APP_NAME, live)) await api.delete(toDeleteRecord(live));
}
