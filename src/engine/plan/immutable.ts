import { uniq } from 'es-toolkit';
import { Api } from '../../kube/client/api.js';
import { hasCode } from '../../kube/client/errors.js';
import { isAdmission } from '../../kube/client/hints.js';
import { describe, type KubeObject } from '../../kube/objects.js';

const IMMUTABLE = /immutable|cannot change roleRef|may not (be )?change|updates to .* are forbidden/;

/** The server validates a new object before it finds that the name is taken. */
async function isValidAsNew(api: Api, manifest: KubeObject): Promise<boolean> {
  const path = await api.pathOf(manifest, manifest.metadata.namespace);
  const request = {
    path,
    query: { dryRun: 'All' },
    action: `try out ${describe(manifest)}`,
    body: manifest,
    quiet: true,
  };
  return api.send({ ...request, method: 'POST' }).then(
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
