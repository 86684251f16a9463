import { uniq, uniqBy } from 'es-toolkit';
import { all } from '../../base/errors.js';
import { type Fact, known } from '../../base/fact.js';
import type { Api } from '../../kube/client/api.js';
import { ifAllowed, when } from '../../kube/client/errors.js';
import { CONFIG_MAP, isCustomResource, SECRET, VOLUME_CLAIM } from '../../kube/kinds.js';
import type { Kind, KubeObject } from '../../kube/objects.js';
import { readMember } from './inventory.js';
import { keepMarkIn } from '../../base/keep-marks.js';

/** The UIDs of the objects' owners, of those owners' owners, and so on. */
async function ancestorsOf(
  api: Api,
  objects: readonly KubeObject[],
  found: Set<string>,
): Promise<Set<string>> {
  const references = objects.flatMap(({ metadata: { namespace, ownerReferences = [] } }) =>
    ownerReferences.map((owner) => ({ ...owner, namespace })),
  );
  const unseen = uniqBy(references, ({ uid }) => uid).filter(({ uid }) => !found.has(uid));
  if (unseen.length === 0) return found;
  for (const { uid } of unseen) found.add(uid);
  const owners = await all(unseen.map((ref) => readMember(api, ref).catch(when([403], undefined))));
  return ancestorsOf(
    api,
    owners.filter((owner) => owner !== undefined),
    found,
  );
}

/**
 * The owners of the volumes, and of the objects that are marked to keep, around the `leaving` objects.
 * Of the objects without a namespace, only a custom resource is searched for in all namespaces.
 */
export async function readDataOwners(
  api: Api,
  leaving: readonly KubeObject[],
): Promise<Fact<ReadonlySet<string>>> {
  const owners = leaving.filter((live) => live.metadata.namespace ?? isCustomResource(live));
  const namespaces = uniq(owners.map(({ metadata }) => metadata.namespace));
  const isMarked = ({ metadata }: KubeObject) => keepMarkIn(metadata.annotations) !== undefined;
  const list = async (kind: Kind, matching?: typeof isMarked) =>
    (
      await all(namespaces.map((namespace) => api.list(kind, { namespace, metadataOnly: true, matching })))
    ).flat();
  const [claims, marked] = await all([
    ifAllowed(list(VOLUME_CLAIM)),
    all([SECRET, CONFIG_MAP].map((kind) => list(kind, isMarked).catch(when([403], [])))),
  ]);
  if (!claims.known) return claims;
  return known(
    await ancestorsOf(api, [...claims.value, ...marked.flat(), ...leaving.filter(isMarked)], new Set()),
  );
}
