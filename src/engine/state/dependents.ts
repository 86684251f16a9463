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
  /** The custom resources that would not go with an owner, and that are of a CRD among those objects. */
  readonly instances?: readonly KubeObject[];
  /** The kinds and API versions that could not be searched, and so may have more. */
  readonly unsearched: readonly string[];
}

/** Kubernetes and the updaters keep these up to date by themselves. A large cluster has very many of them. */
const BOOKKEEPING = /^(Event|Endpoints|EndpointSlice|ControllerRevision|Lease|NodeResourceTopology)$/;
const POD_KINDS = [REPLICA_SET, POD];
/** An API group that is down must not hold up the run for long. */
const ATTEMPTS = 2;

const uidOf = ({ metadata }: KubeObject) => metadata.uid ?? '';
const ownersOf = ({ metadata }: KubeObject) => metadata.ownerReferences ?? [];

/** A function that gives the objects which name an object as their owner. */
export function dependentFinder(among: readonly KubeObject[]): (owner: KubeObject) => KubeObject[] {
  const links = among.flatMap((object) => ownersOf(object).map(({ uid }) => ({ uid, object })));
  const byOwner = groupBy(links, ({ uid }) => uid);
  return (owner) => byOwner.get(uidOf(owner))?.map(({ object }) => object) ?? [];
}

/** The dependents of the roots, their dependents, and so on. */
function descendants(roots: readonly KubeObject[], among: readonly KubeObject[]): KubeObject[] {
  const dependentsOf = dependentFinder(among);
  const found = new Set(roots.flatMap(dependentsOf));
  for (const each of found) for (const dependent of dependentsOf(each)) found.add(dependent);
  return [...found];
}

/** The garbage collector spares an object for as long as one of its owners exists. */
async function hasOtherOwner(api: Api, object: KubeObject, going: ReadonlySet<string>): Promise<boolean> {
  const exists = async ({ uid, ...owner }: ReturnType<typeof ownersOf>[number]) => {
    const live = await readMember(api, { ...owner, namespace: object.metadata.namespace });
    return live?.metadata.uid === uid && !isTerminating(live);
  };
  const others = ownersOf(object).filter(({ uid }) => !going.has(uid));
  // An owner that cannot be read is no proof that the object would stay.
  return (await Promise.all(others.map((owner) => exists(owner).catch(() => false)))).includes(true);
}

/** Whether an object exists for the sake of pods, as a ReplicaSet, a network plugin's endpoint or a scanner's report does. */
export function servesPods(object: KubeObject): boolean {
  return ownersOf(object).some(runsPods);
}

/**
 * Searches every kind for what the `leaving` objects own. An object in a namespace can own only what is in that
 * namespace. Of a dependent that serves pods, and that has no keys, only the metadata is read.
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
  // Pods and ReplicaSets matter only as links to what they own.
  const linked = namespacesOf(
    owned.filter((each) => ownersOf(each).some((owner) => is(owner, ...POD_KINDS))),
  );
  const homes = namespacesOf([...leaving, ...descendants(leaving, owned)]).filter((each) =>
    linked.includes(each),
  );
  const links = await list(POD_KINDS, homes);

  const reached = descendants(leaving, [...owned, ...links]);
  const going = new Set([...leaving, ...reached].map(uidOf));
  const spared = await all(reached.map((each) => hasOtherOwner(api, each, going)));
  const taken = descendants(
    leaving,
    reached.filter((_each, index) => !spared[index]),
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
