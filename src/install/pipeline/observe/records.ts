import { all } from '../../../base/errors.js';
import { type Fact, UNKNOWN, valueOf, valueOr } from '../../../base/fact.js';
import { isAdmin } from '../../../engine/plan/permissions.js';
import { type Inventory, readInventoryIfAble } from '../../../engine/state/inventory.js';
import { ownerOf } from '../../../engine/state/ownership.js';
import type { Api } from '../../../kube/client/api.js';
import { ifAllowed, when } from '../../../kube/client/errors.js';
import { knownResource } from '../../../kube/kinds.js';
import { listNodes } from '../../../kube/nodes.js';
import { isTerminating, type KubeObject, refOf } from '../../../kube/objects.js';
import { readPolicyGate } from '../../../kube/routing-policy.js';
import type { ConfigMap, Workload } from '../../../kube/types.js';
import { type Component, COMPONENT_NAMES } from '../../../stack/components/registry.js';
import { type Facts, offlineFacts, readFacts } from '../../../stack/platform/facts.js';
import { lacksUpdater, withDependencies } from '../../../stack/selection.js';
import { cacheIsOn } from '../../../stack/settings/scheduler.js';
import { POOL_RECORD } from '../../../stack/updaters/pool-record.js';
import { listUpdaters } from '../../../stack/updaters/recognise.js';
import { listTopologies } from '../../../stack/updaters/topologies.js';
import type { Revision } from '../../revisions/format.js';
import { readUser } from '../../revisions/recording.js';
import { type History, readHistory } from '../../revisions/store.js';
import type { ChangeRequest, Purpose } from '../request.js';

// Step 1 of observing: all that depends on nothing else. It is sent together with the request for the lock.

export interface Records {
  readonly facts: Facts;
  /** The distribution that a new revision records. It is undefined if the config names one, or if no node has shown one. */
  readonly distribution?: Revision['distribution'];
  readonly admin: boolean;
  /** Who records the revision. Only a run that writes asks. */
  readonly user: string;
  readonly history: Fact<History>;
  /** Each component's inventory. It is undefined if it is damaged or may not be read. */
  readonly inventories: ReadonlyMap<string, Inventory | undefined>;
  /** Those that are named, and those that they need in this cluster. */
  readonly components: readonly Component[];
  readonly updaters: Fact<readonly Workload[]>;
  /** The ConfigMap that says which pools there are. It is undefined if it is not there, or may not be read. */
  readonly poolRecord?: ConfigMap;
  /** The metadata of the NodeResourceTopology objects, if the run has to do with them. */
  readonly topologies: Fact<readonly KubeObject[]>;
}

/** The part of the records that each stage of a run changes. */
export async function readUpdaters(
  api: Api,
  { named, spec, restoring }: ChangeRequest,
): Promise<Pick<Records, 'updaters' | 'topologies'>> {
  const needsTopologies =
    restoring ??
    (cacheIsOn(spec.scheduler) || withDependencies(named, spec, true).some(({ updater }) => updater));
  const [updaters, topologies] = await all([
    ifAllowed(listUpdaters(api)),
    needsTopologies ? ifAllowed(listTopologies(api)) : UNKNOWN,
  ]);
  return { updaters, topologies };
}

/** A component that the run is about has its inventory read again in step 3, where a fault in it is reported. */
async function readInventories(api: Api): Promise<Records['inventories']> {
  const read = async (name: string) => [name, await readInventoryIfAble(api, name)] as const;
  return new Map(await all(COMPONENT_NAMES.map(read)));
}

async function readFactsFor(api: Api, { spec, named, removing }: ChangeRequest): Promise<Facts> {
  if (removing) return { ...offlineFacts(spec), nodes: await ifAllowed(listNodes(api)) };
  const run = withDependencies(named, spec, false).map(({ name }) => name);
  const [facts, policyGate] = await all([
    readFacts(api, spec, run.includes('scheduler') ? spec.scheduler.namespace : undefined),
    run.includes('routing') ? ifAllowed(readPolicyGate(api)) : undefined,
  ]);
  return { ...facts, policyGate };
}

/** The nodes show the distribution only until an updater is installed. A node that comes or goes later changes no object. */
function lastingDistribution(
  { spec, removing }: ChangeRequest,
  { facts, history, updaters }: Pick<Records, 'facts' | 'history' | 'updaters'>,
): Records['distribution'] {
  if (facts.distribution === 'openshift' || spec.cluster.distribution) return undefined;
  const isInstalled = history.known && valueOr(updaters, []).some(ownerOf);
  const recorded = isInstalled ? history.value.revisions.at(-1)?.distribution : undefined;
  const isShown = !removing && valueOr(facts.nodes, []).length > 0;
  return recorded ?? (isShown ? facts.distribution : undefined);
}

/** The objects that the run is likely to want are asked for too, and their answers kept for step 3. */
export async function readRecords(given: Api, request: ChangeRequest, purpose: Purpose): Promise<Records> {
  const { spec, named, restoring, removing, likely = [] } = request;
  given.ahead.forget();
  const api = given.with({ readsAhead: true });
  const reading = all([
    readFactsFor(api, request),
    isAdmin(api),
    purpose === 'apply' ? readUser(api) : '',
    purpose === 'validate' ? UNKNOWN : ifAllowed(readHistory(api)),
    readInventories(api),
    readUpdaters(api, request),
    api.get<ConfigMap>(POOL_RECORD).catch(when([403], undefined)),
  ]);
  // Should one of these fail, so will the read that counts.
  void Promise.allSettled(likely.filter(knownResource).map((object) => api.get(refOf(object))));
  const [found, admin, user, history, inventories, { updaters, topologies }, poolRecord] = await reading;
  const components =
    (restoring ?? removing)
      ? named
      : withDependencies(named, spec, lacksUpdater(named, spec) && valueOf(updaters).every(isTerminating));
  const distribution = lastingDistribution(request, { facts: found, history, updaters });
  const facts = { ...found, distribution: distribution ?? found.distribution };
  return {
    facts,
    distribution,
    admin,
    user,
    history,
    inventories,
    components,
    updaters,
    topologies,
    poolRecord,
  };
}
