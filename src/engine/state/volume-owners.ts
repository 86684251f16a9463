import { uniq, uniqBy } from 'es-toolkit';
import { all } from '../../base/errors.js';
import { type Fact, known } from '../../base/fact.js';
import type { Api } from '../../kube/client/api.js';
import { ifAllowed, when } from '../../kube/client/errors.js';
import { isCustomResource, VOLUME_CLAIM } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import { readMember } from './inventory.js';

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

/** An operator may make a custom resource the owner of its volumes, so the claims around one are read. */
export async function readVolumeOwners(
  api: Api,
  leaving: readonly KubeObject[],
): Promise<Fact<ReadonlySet<string>>> {
  const namespaces = uniq(leaving.filter(isCustomResource).map(({ metadata }) => metadata.namespace));
  const claims = await ifAllowed(
    all(namespaces.map((namespace) => api.list(VOLUME_CLAIM, { namespace, metadataOnly: true }))),
  );
  return claims.known ? known(await ancestorsOf(api, claims.value.flat(), new Set())) : claims;
}
