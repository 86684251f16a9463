import { all, causesOf, failure, isExpected, messageOf } from '../../base/errors.js';
import { nameSome } from '../../base/text.js';
import type { KeepRule } from '../../engine/plan/plan.js';
import type { Api } from '../../kube/client/api.js';
import { rootOf } from '../../kube/client/discovery.js';
import { when } from '../../kube/client/errors.js';
import { definedBy, is, LEASE, NAMESPACE, SCC } from '../../kube/kinds.js';
import { isTerminating, isTrue, refOf } from '../../kube/objects.js';
import type { Crd } from '../../kube/types.js';
import { type Contents, countsAsContents, foreignIn } from './foreign.js';

async function namespaceContents(api: Api, namespace: string): Promise<Contents> {
  const kinds = (await api.discovery.deletableKinds(api)).filter(
    (kind) => kind.namespaced && countsAsContents(kind),
  );
  const query = { namespace, attempts: 8, quiet: true };
  const [lists, openShift] = await all([
    all(kinds.map((kind) => api.list(kind, { ...query, metadataOnly: !is(kind, LEASE) }))),
    api.read(rootOf(SCC.apiVersion), 'discover OpenShift').then(() => true, when([404], false)),
  ]);
  return { objects: lists.flat(), kinds, openShift };
}

async function instances(api: Api, crd: Crd): Promise<Contents> {
  const { group, names, versions } = crd.spec;
  const served = versions.find((version) => version.served);
  const resource = served && definedBy(crd, { apiVersion: `${group}/${served.name}`, kind: names.kind });
  const list =
    resource && (await api.snapshot(resource, { metadataOnly: true }).catch(when([404], undefined)));
  if (list) return { objects: list.items };
  // Instances stay stored while they are not served. Only a CRD that was never established can have none.
  const live = await api.get(refOf(crd));
  if (!live || isTerminating(live) || !isTrue(live, 'Established')) return { objects: [] };
  throw failure('NotServed', 'none of its versions is served', 'Serve one of its versions.');
}

/** Why a namespace or CRD must stay: deleting it would take along something besides what is `leaving`. */
export const reasonToKeep: KeepRule = async (api, container, leaving) => {
  if (isTerminating(container)) return undefined;
  try {
    const contents = await (is(container, NAMESPACE)
      ? namespaceContents(api, container.metadata.name)
      : instances(api, container as Crd));
    const names = foreignIn(contents, leaving).map(({ kind, metadata }) => `${kind} ${metadata.name}`);
    return names.length > 0 ? `it still holds ${nameSome(names, 5)}` : undefined;
  } catch (error) {
    api.signal.throwIfAborted();
    if (!isExpected(error)) throw error;
    return `tasd cannot tell whether it is empty (${messageOf(causesOf(error)[0])})`;
  }
};
