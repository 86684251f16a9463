import { type Fields, valueAt } from '../../base/data.js';
import type { Api } from '../../kube/client/api.js';
import { ApiError } from '../../kube/client/errors.js';
import type { Warrant } from '../../kube/client/warrant.js';
import type { Writer } from '../../kube/client/writer.js';
import { DEPLOYMENT, is, STATEFUL_SET } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import { appliedPart } from '../state/managed-fields.js';
import { droppedWebhooks } from './dropped-webhooks.js';

// Updates by server-side apply, with workarounds for the cases in which a plain apply fails.

/**
 * The key of the strategy field, if the manifest changes the strategy from RollingUpdate to another type. The server
 * defaulted `rollingUpdate`, so nobody owns it. An apply would keep it, and then fail validation. So tasd must own
 * that field first.
 */
function leavingRollingUpdate(manifest: KubeObject, live: KubeObject): string | undefined {
  if (!is(manifest, DEPLOYMENT, STATEFUL_SET)) return undefined;
  return ['strategy', 'updateStrategy'].find(
    (key) =>
      valueAt(live, ['spec', key, 'rollingUpdate']) &&
      (valueAt(manifest, ['spec', key, 'type']) ?? 'RollingUpdate') !== 'RollingUpdate',
  );
}

function withSpecField(object: KubeObject, key: string, from: KubeObject): KubeObject {
  return { ...object, spec: { ...(object.spec as Fields), [key]: valueAt(from, ['spec', key]) } };
}

/** What `applyOver` would make of the object. */
export async function previewApply(
  api: Api,
  manifest: KubeObject,
  live: KubeObject,
  force?: boolean,
): Promise<KubeObject> {
  const dropped = droppedWebhooks(manifest, live);
  if (dropped) return dropped.drop(await api.previewApply(dropped.interim, live, force));
  const key = leavingRollingUpdate(manifest, live);
  try {
    const result = await api.previewApply(key ? withSpecField(manifest, key, live) : manifest, live, force);
    return key ? withSpecField(result, key, manifest) : result;
  } catch (error) {
    if (error instanceof ApiError && error.droppedVersion) return manifest;
    throw error;
  }
}

/** Applies a manifest to an object that exists. */
export async function applyOver(
  api: Writer,
  given: Warrant<'update'>,
  manifest: KubeObject,
  force?: boolean,
): Promise<KubeObject> {
  const live = given.object;
  const { managedFields: released } = droppedWebhooks(manifest, live) ?? {};
  if (released)
    return api.apply(
      given.after(await api.patch(given, { metadata: { managedFields: released } })),
      manifest,
      { force },
    );
  const key = leavingRollingUpdate(manifest, live);
  const warrant = key
    ? given.after(await api.apply(given, withSpecField(appliedPart(live), key, live)))
    : given;
  try {
    return await api.apply(warrant, manifest, { force });
  } catch (error) {
    const dropped = error instanceof ApiError && error.droppedVersion;
    const entries = warrant.object.metadata.managedFields ?? [];
    if (!entries.some(({ apiVersion }) => apiVersion === dropped)) throw error;
    // The server refuses every apply while a field manager's entry is in a version that the CRD has dropped.
    const { apiVersion } = manifest;
    const managedFields = entries.map((entry) =>
      entry.apiVersion === dropped ? { ...entry, apiVersion } : entry,
    );
    const mended = await api.patch(warrant.after({ ...warrant.object, apiVersion }), {
      metadata: { managedFields },
    });
    return applyOver(api, warrant.after(mended), manifest, force);
  }
}
