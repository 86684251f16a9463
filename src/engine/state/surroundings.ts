import { uniq } from 'es-toolkit';
import { all } from '../../base/errors.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import { is, isWebhookConfiguration, NAMESPACE, SERVICE, WEBHOOK_CONFIGURATIONS } from '../../kube/kinds.js';
import { keyOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import { callsService } from '../plan/extensions.js';

/** The namespaces of these objects, as far as they exist and may be read. */
export async function readNamespaces(api: Api, refs: readonly Ref[]): Promise<KubeObject[]> {
  const names = uniq(refs.flatMap(({ namespace }) => namespace ?? []));
  const found = await all(names.map((name) => api.get({ ...NAMESPACE, name }).catch(when([403], undefined))));
  return found.flatMap((each) => each ?? []);
}

/**
 * Reads the other objects that decide what a run's webhooks intercept, as far as the user may read them. These are the
 * webhook configurations that call one of the run's Services, since many operators register their own. They are also
 * the namespaces, by whose labels a webhook may select.
 */
export async function readSurroundings(api: Api, objects: readonly KubeObject[]): Promise<KubeObject[]> {
  const services = objects.filter((each) => is(each, SERVICE));
  const own = new Set(objects.filter(isWebhookConfiguration).map(keyOf));
  const matching = (each: KubeObject) =>
    !own.has(keyOf(each)) && services.some((service) => callsService(each, service));
  const kinds = services.length > 0 ? WEBHOOK_CONFIGURATIONS : [];
  const callers = (
    await all(kinds.map((kind) => api.list(kind, { matching }).catch(when([403], []))))
  ).flat();
  return [
    ...callers,
    ...(await readNamespaces(api, own.size + callers.length > 0 ? objects.map(refOf) : [])),
  ];
}
