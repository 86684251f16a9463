import { uniq } from 'es-toolkit';
import { valueAt } from '../../base/data.js';
import type { Api } from '../../kube/client/api.js';
import { hasCode } from '../../kube/client/errors.js';
import { isAdmission } from '../../kube/client/hints.js';
import { is, SERVICE } from '../../kube/kinds.js';
import { describe, type KubeObject } from '../../kube/objects.js';
import { appliedPart } from '../state/managed-fields.js';

const IMMUTABLE = /immutable|cannot change roleRef|may not (be )?change|updates to .* are forbidden/;

/** The server validates a new object before it finds that the name is taken. */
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

/** The fields for which the server refused an update, if it would take the same manifest as a new object. */
export async function immutableFields(
  api: Api,
  manifest: KubeObject,
  error: unknown,
): Promise<string | undefined> {
  const causes = hasCode(error, 422) && !isAdmission(error.status) ? error.causes : [];
  if (causes.length === 0 || causes.some(({ field }) => !field || /^(metadata\.uid|status\.)/.test(field)))
    return undefined;
  // A mistake beside the immutable change would make the new object fail after the old one is gone.
  const immutable =
    causes.every(({ message = '' }) => IMMUTABLE.test(message)) || (await isValidAsNew(api, manifest));
  return immutable ? uniq(causes.map((cause) => cause.field)).join(', ') : undefined;
}

/** The server keeps a Service's `clusterIP` if an update leaves it out, and so would leave it headless without a word. */
export function leavesHeadless(manifest: KubeObject, live: KubeObject): boolean {
  const addressOf = (service: KubeObject) => valueAt(service, ['spec', 'clusterIP']);
  const needsAddress = !addressOf(manifest) && valueAt(manifest, ['spec', 'type']) !== 'ExternalName';
  return is(manifest, SERVICE) && needsAddress && addressOf(appliedPart(live)) === 'None';
}
