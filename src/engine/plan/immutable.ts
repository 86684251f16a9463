import { uniq } from 'es-toolkit';
import { isDeepStrictEqual } from 'node:util';
import { command } from '../../base/command.js';
import { valueAt } from '../../base/data.js';
import type { Api } from '../../kube/client/api.js';
import { hasCode } from '../../kube/client/errors.js';
import { isAdmission } from '../../kube/client/hints.js';
import { is, isVolume, SERVICE, STATEFUL_SET } from '../../kube/kinds.js';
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

/** The ways past an immutable field. Where --recreate could lose data, the hint gives a way that loses none. */
export function immutableHint(manifest: KubeObject, live: KubeObject): string {
  if (isVolume(live))
    return 'Undo that change, or add an object of another name and copy the data. To recreate this one would lose its data.';
  const recreate = 'Undo that change, or pass --recreate to delete the object and create it anew.';
  if (!is(live, STATEFUL_SET)) return recreate;
  const { name, namespace = '' } = live.metadata;
  const orphan = command`kubectl delete statefulset ${name} -n ${namespace} --cascade=orphan`;
  // The new StatefulSet adopts only the pods that it selects, and any other pod would hold on to its name.
  const [wanted, present] = [manifest, live].map((each) => valueAt(each, ['spec', 'selector']));
  const next = isDeepStrictEqual(wanted, present) ? 'then run' : 'then delete its pods, and run';
  return `${recreate} To recreate it and keep its volumes in any case, run "${orphan}", ${next} the command again.`;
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
