import { isList, overlay, valueAt } from '../../base/data.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import { CRD, is, VOLUME, VOLUME_CLAIM } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import { parseQuantity, QUANTITY, type Quantity } from '../../kube/quantity.js';
import type { Crd } from '../../kube/types.js';

// Kubernetes cannot take some changes back. Such a change stays, so that it does not block the rest of a run.

/** A manifest that the live object can still follow. */
export interface Reachable {
  readonly manifest: KubeObject;
  /** Says what stays although the given manifest does not ask for it. */
  readonly note?: string;
}

/** A CRD cannot drop a version in which objects were stored, so such a version stays, and is no longer served. */
function withStoredVersions(manifest: KubeObject, live: KubeObject): Reachable {
  const [{ spec }, { spec: old, status }] = [manifest as Crd, live as Crd];
  const wanted = valueAt(spec, ['versions']);
  if (!isList(wanted)) return { manifest };
  const stored = old.versions
    .filter(
      ({ name }) =>
        status?.storedVersions?.includes(name) && !wanted.some((each) => valueAt(each, ['name']) === name),
    )
    .map((version) => ({ ...version, served: false, storage: false }));
  if (stored.length === 0) return { manifest };
  return {
    manifest: { ...manifest, spec: { ...spec, versions: [...wanted, ...stored] } },
    note: 'a version in which objects were stored stays, and is not served',
  };
}

/** The size at this path. It is undefined for a malformed size, which is left for the server to refuse. */
function sizeAt(object: KubeObject, path: readonly string[]): { text: string; amount: Quantity } | undefined {
  const value = valueAt(object, [...path, 'storage']);
  const text = typeof value === 'string' || typeof value === 'number' ? String(value) : '';
  return QUANTITY.test(text) ? { text, amount: parseQuantity(text) } : undefined;
}

/**
 * Whether a claim may ask for less than it does now. A resize that has not happened yet can be lowered, but only to
 * more than the volume has. That depends on a feature gate, so the server is asked.
 */
async function mayLower(
  api: Api,
  manifest: KubeObject,
  live: KubeObject,
  wanted: Quantity,
): Promise<boolean> {
  const capacity = sizeAt(live, ['status', 'capacity']);
  if (!capacity || wanted <= capacity.amount) return false;
  return api.previewApply(manifest, live, true).then(() => true, when([422], false));
}

/** A bound claim or volume keeps its size, whoever has grown it. One that is not bound has had no storage to grow. */
async function withGrownSize(api: Api, manifest: KubeObject, live: KubeObject): Promise<Reachable> {
  const path = is(live, VOLUME) ? ['spec', 'capacity'] : ['spec', 'resources', 'requests'];
  const [wanted, present] = [sizeAt(manifest, path), sizeAt(live, path)];
  const isBound = valueAt(live, ['status', 'phase']) === 'Bound';
  if (!isBound || !wanted || !present || wanted.amount > present.amount) return { manifest };
  const size = path.reduceRight<object>((inner, key) => ({ [key]: inner }), { storage: present.text });
  const kept = overlay(manifest, { ...size }) as KubeObject;
  // Another spelling of the same size would conflict with whoever has set that size.
  if (wanted.amount === present.amount) return { manifest: kept };
  if (await mayLower(api, manifest, live, wanted.amount)) return { manifest };
  return {
    manifest: kept,
    note: `it keeps its size of ${present.text}, since it cannot shrink to ${wanted.text}`,
  };
}

/** Adds to a manifest whatever Kubernetes cannot take back from the live object. */
export async function withIrreversible(api: Api, manifest: KubeObject, live: KubeObject): Promise<Reachable> {
  if (is(manifest, CRD)) return withStoredVersions(manifest, live);
  return is(manifest, VOLUME_CLAIM, VOLUME) ? withGrownSize(api, manifest, live) : { manifest };
}
