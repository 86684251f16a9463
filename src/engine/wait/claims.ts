import type { Api } from '../../kube/client/api.js';
import { ifAllowed } from '../../kube/client/errors.js';
import type { KubeObject } from '../../kube/objects.js';

export interface Claim extends KubeObject {
  spec?: { storageClassName?: string; volumeName?: string };
  status?: { phase?: string };
}

const STORAGE_CLASS = { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass' };
/** The scheduler sets the first once a pod uses the claim, and the controller the second once it asks for a volume. */
const SIGNS = ['volume.kubernetes.io/selected-node', 'volume.kubernetes.io/storage-provisioner'];

export function isClaim(object: KubeObject): object is Claim {
  return object.apiVersion === 'v1' && object.kind === 'PersistentVolumeClaim';
}

/** Whether the claim itself shows that it waits for no consumer. */
export function isBeingBound({ metadata, spec }: Claim): boolean {
  return !spec?.storageClassName || !!spec.volumeName || SIGNS.some((key) => metadata.annotations?.[key]);
}

/** Whether an unbound claim's StorageClass is known not to wait for a consumer. One that is absent does not. */
export async function bindsAtOnce(api: Api, object: KubeObject): Promise<boolean> {
  const name = isClaim(object) && object.status?.phase !== 'Bound' && object.spec?.storageClassName;
  if (!name) return false;
  const read = await ifAllowed(
    api.get<KubeObject & { volumeBindingMode?: string }>({ ...STORAGE_CLASS, name }),
  );
  return read.known && read.value?.volumeBindingMode !== 'WaitForFirstConsumer';
}
