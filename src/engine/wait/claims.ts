import type { Api } from '../../kube/client/api.js';
import { ifAllowed } from '../../kube/client/errors.js';
import type { KubeObject } from '../../kube/objects.js';

export interface Claim extends KubeObject {
  spec?: { storageClassName?: string; volumeName?: string };
  status?: { phase?: string };
}

const STORAGE_CLASS = { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass' };
/**
 * Annotations that show that a claim is being bound. The scheduler sets selected-node once a pod uses the claim. The
 * volume controller sets storage-provisioner once it asks for a volume.
 */
const BINDING_ANNOTATIONS = [
  'volume.kubernetes.io/selected-node',
  'volume.kubernetes.io/storage-provisioner',
];

export function isClaim(object: KubeObject): object is Claim {
  return object.apiVersion === 'v1' && object.kind === 'PersistentVolumeClaim';
}

/** Whether the claim's own fields show that it is not waiting for a first consumer. */
export function isBeingBound({ metadata, spec }: Claim): boolean {
  return (
    !spec?.storageClassName ||
    !!spec.volumeName ||
    BINDING_ANNOTATIONS.some((key) => metadata.annotations?.[key])
  );
}

/**
 * Whether the object is an unbound claim whose StorageClass is known not to be WaitForFirstConsumer. A StorageClass
 * that does not exist counts as binding at once.
 */
export async function bindsAtOnce(api: Api, object: KubeObject): Promise<boolean> {
  const name = isClaim(object) && object.status?.phase !== 'Bound' && object.spec?.storageClassName;
  if (!name) return false;
  const read = await ifAllowed(
    api.get<KubeObject & { volumeBindingMode?: string }>({ ...STORAGE_CLASS, name }),
  );
  return read.known && read.value?.volumeBindingMode !== 'WaitForFirstConsumer';
}
