import { failure } from '../../base/errors.js';
import { parseJson, toJson } from '../../base/json.js';
import type { Api } from '../../kube/client/api.js';
import { retryOnConflict } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { SECRET } from '../../kube/kinds.js';
import { NAME_LABEL } from '../../kube/labels.js';
import { describe, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import { describeOwner, HOME, inventoryName } from './ownership.js';
import { toDeleteRecord, toWriteRecord } from './warrants.js';

// The objects as they were before a canary. They may hold credentials, so they are in a Secret beside the inventory.

const LABELS = { [NAME_LABEL]: 'tasd-canary' };

function backupRef(component: string): Ref {
  return refOf({ ...SECRET, namespace: HOME, name: `${inventoryName(component)}-canary` });
}

async function readSecret(api: Api, component: string): Promise<KubeObject | undefined> {
  const live = await api.get(backupRef(component));
  if (!live || live.metadata.labels?.[NAME_LABEL] === LABELS[NAME_LABEL]) return live;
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
  if (live?.metadata.labels?.[NAME_LABEL] === LABELS[NAME_LABEL]) await api.delete(toDeleteRecord(live));
}
