import { uniq } from 'es-toolkit';
import { valueAt } from '../../base/data.js';
import type { Api } from '../../kube/client/api.js';
import { hasCode } from '../../kube/client/errors.js';
import { isAdmission } from '../../kube/client/hints.js';
import { is, SERVICE } from '../../kube/kinds.js';
import { describe, type KubeObject } from '../../kube/objects.js';
import { appliedPart } from '../state/managed-fields.js';

const IMMUTABLE = /immutable|cannot change roleRef|may not (be )?change|updates to .* are forbidden/;

/** Whether the manifest is valid as a new object. The server validates it before it answers 409 for the taken name. */
async function isValidAsNew(api: Api, manifest: KubeObject): Promise<boolean> {
  const path = await api.pathOf(manifest, manifest.metadata.namespace);
  const request = {
    path,
    action: `try out ${describe(manifest)}`,
    body: manifest,
    quiet: true,
  };
  return api.dryRun({ ...request, method: 'POST' }).then(
    () => true,
    (error: unknown) => hasCode(error, 409),
  );
}

/**
 * The immutable fields for which the server refused an update. Undefined if the error has another cause, so that
 * recreating the object would not help.
 */
export async function immutableFields(
  api: Api,
  manifest: KubeObject,
  error: unknown,
): Promise<string | undefined> {
  const causes = hasCode(error, 422) && !isAdmission(error.status) ? error.causes : [];
  if (causes.length === 0 || causes.some(({ field }) => !field || /^(metadata\.uid|status\.)/.test(field)))
    return undefined;
  // If the manifest also had a mistake, creating the new object would fail after the old object is gone.
  const immutable =
    causes.every(({ message = '' }) => IMMUTABLE.test(message)) || (await isValidAsNew(api, manifest));
  return immutable ? uniq(causes.map((cause) => cause.field)).join(', ') : undefined;
}

/**
 * Whether an update would silently leave a Service headless although the manifest wants an address. The server keeps
 * `clusterIP: None` if an update leaves the field out.
 */
export function leavesHeadless(manifest: KubeObject, live: KubeObject): boolean {
  const addressOf = (service: KubeObject) => valueAt(service, ['spec', 'clusterIP']);
  const needsAddress = !addressOf(manifest) && valueAt(manifest, ['spec', 'type']) !== 'ExternalName';
  return is(manifest, SERVICE) && needsAddress && addressOf(appliedPart(live)) === 'None';
}
