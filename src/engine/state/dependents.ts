import { uniq } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { all } from '../../base/errors.js';
import type { Api } from '../../kube/client/api.js';
import { readServed } from '../../kube/client/discovery.js';
import { ApiError } from '../../kube/client/errors.js';
import { CONFIG_MAP, CRD, definedBy, is, POD, REPLICA_SET, runsPods, SECRET } from '../../kube/kinds.js';
import { groupKind, isTerminating, type Kind, type KubeObject, refOf } from '../../kube/objects.js';
import { readMember } from './inventory.js';

/** What the garbage collector would delete along with some objects. */
export interface Dependents {
  readonly objects: readonly KubeObject[];
  /** The custom resources of the CRDs that are to be deleted, except for those that go with an owner anyway. */
  readonly instances?: readonly KubeObject[];
  /** The kinds and API versions that could not be listed. They may hold more dependents. */
  readonly unsearched: readonly string[];
}

/**
 * The kinds that are not searched. Kubernetes and the updaters maintain their objects, and a large cluster has very
 * many.
 */
const BOOKKEEPING = /^(Event|Endpoints|EndpointSlice|ControllerRevision|Lease|NodeResourceTopology)$/;
const POD_KINDS = [REPLICA_SET, POD];
/** An API group that is down must not hold up the run for long. */
const ATTEMPTS = 2;

const uidOf = ({ metadata }: KubeObject) => metadata.uid ?? '';
const ownersOf = ({ metadata }: KubeObject) => metadata.ownerReferences ?? [];

/** A function that gives the objects which name an object as their owner. */
export function dependentFinder(among: readonly KubeObject[]): (owner: KubeObject) => KubeObject[] {
  const references = among.flatMap((object) => ownersOf(object).map(({ uid }) => ({ uid, object })));
  const byOwner = groupBy(references, ({ uid }) => uid);
  return (owner) => byOwner.get(uidOf(owner))?.map(({ object }) => object) ?? [];
}

/** The dependents of the roots, their dependents, and so on. */
function descendants(roots: readonly KubeObject[], among: readonly KubeObject[]): KubeObject[] {
  const dependentsOf = dependentFinder(among);
  const found = new Set(roots.flatMap(dependentsOf));
  for (const each of found) for (const dependent of dependentsOf(each)) found.add(dependent);
  return [...found];
}

/** Whether an object has an owner that is not being deleted. The garbage collector keeps the object in that case. */
async function hasOtherOwner(api: Api, object: KubeObject, going: ReadonlySet<string>): Promise<boolean> {
  const exists = async ({ uid, ...owner }: ReturnType<typeof ownersOf>[number]) => {
    const live = await readMember(api, { ...owner, namespace: object.metadata.namespace });
    return live?.metadata.uid === uid && !isTerminating(live);
  };
  const others = ownersOf(object).filter(({ uid }) => !going.has(uid));
  // An owner that cannot be read is no proof that the object would stay.
  return (await Promise.all(others.map((owner) => exists(owner).catch(() => false)))).includes(true);
}

/**
 * Whether an object's owner is a pod or a workload. Examples are a ReplicaSet, a network plugin's endpoint and a
 * scanner's report.
 */
export function servesPods(object: KubeObject): boolean {
  return ownersOf(object).some(runsPods);
}

/**
 * Searches every kind for what the `leaving` objects own. A namespaced object can own only objects in its namespace.
 * Each dependent is read in full, unless its owner is a pod or a workload. Then only its metadata is read, except for
 * a Secret or a ConfigMap, whose keys matter.
 */
export async function readDependents(api: Api, leaving: readonly KubeObject[]): Promise<Dependents> {
  const unsearched = new Set<string>();
  const orNone = (name: string) => (error: unknown) => {
    if (!(error instanceof ApiError)) throw error;
    unsearched.add(name);
    return [];
  };
  const definitions = leaving.filter((each) => is(each, CRD));
  const isInstance = (object: KubeObject) => definitions.some((crd) => definedBy(crd, object));
  const list = async (kinds: readonly Kind[], namespaces: readonly (string | undefined)[]) => {
    const query = {
      metadataOnly: true,
      quiet: true,
      attempts: ATTEMPTS,
      matching: (each: KubeObject) => (ownersOf(each).length > 0 || isInstance(each)) && !isTerminating(each),
      slim: (each: KubeObject) => ({ ...each, metadata: { ...each.metadata, managedFields: undefined } }),
    };
    const lists = kinds.flatMap((kind) =>
      namespaces.map((namespace) => api.list(kind, { ...query, namespace }).catch(orNone(groupKind(kind)))),
    );
    return (await all(lists)).flat();
  };
  const namespacesOf = (objects: readonly KubeObject[]) =>
    uniq(objects.map(({ metadata }) => metadata.namespace));

  const everywhere = leaving.some(({ metadata }) => !metadata.namespace);
  const served = await api.discovery.deletableKinds(api, (version) =>
    readServed(api, version, ATTEMPTS).catch(orNone(version)),
  );
  const kinds = served.filter(
    (kind) => (everywhere || kind.namespaced) && !BOOKKEEPING.test(kind.kind) && !is(kind, ...POD_KINDS),
  );
  const owned = await list(kinds, everywhere ? [undefined] : namespacesOf(leaving));
  // Pods and ReplicaSets matter only as the owners of other objects, so they are listed only where they own
  // something.
  const withPodOwners = namespacesOf(
    owned.filter((each) => ownersOf(each).some((owner) => is(owner, ...POD_KINDS))),
  );
  const homes = namespacesOf([...leaving, ...descendants(leaving, owned)]).filter((each) =>
    withPodOwners.includes(each),
  );
  const podsAndReplicaSets = await list(POD_KINDS, homes);

  const reached = descendants(leaving, [...owned, ...podsAndReplicaSets]);
  const going = new Set([...leaving, ...reached].map(uidOf));
  const keptByOtherOwner = await all(reached.map((each) => hasOtherOwner(api, each, going)));
  const taken = descendants(
    leaving,
    reached.filter((_each, index) => !keptByOtherOwner[index]),
  );
  const whole = async (each: KubeObject) =>
    servesPods(each) && !is(each, SECRET, CONFIG_MAP)
      ? [each]
      : api.get(refOf(each)).then((live) => (live ? [live] : []), orNone(groupKind(each)));
  const gone = new Set([...leaving, ...taken].map(uidOf));
  return {
    objects: (await all(taken.map(whole))).flat(),
    instances: owned.filter((each) => isInstance(each) && !gone.has(uidOf(each))),
    unsearched: [...unsearched].sort(),
  };
}
