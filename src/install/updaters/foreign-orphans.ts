import { uniq } from 'es-toolkit';
import { command } from '../../base/command.js';
import { groupBy } from '../../base/data.js';
import { all } from '../../base/errors.js';
import type { Fact } from '../../base/fact.js';
import { fault, type Finding } from '../../base/finding.js';
import { nameNodes, nameSome } from '../../base/text.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import type { Target } from '../../engine/plan/gate.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import { POD } from '../../kube/kinds.js';
import { namesOf } from '../../kube/nodes.js';
import { controllerOf, isTerminating, type KubeObject } from '../../kube/objects.js';
import { serves } from '../../kube/placement.js';
import { nodeOf } from '../../kube/pods.js';
import type { Node, Pod } from '../../kube/types.js';
import { isUpdater, runsUpdater } from '../../stack/updaters/recognise.js';
import { isAdoptedBy, isUpdaterPod } from './orphans.js';

/** Kubernetes puts this label on each pod of a DaemonSet, and an orphan keeps it. */
const DAEMON_POD = 'pod-template-generation';

/** The nodes on which a deploy starts an updater. */
function gainedNodes({ changes }: ChangeSet, nodes: readonly Node[]): Set<string> {
  const runsOn = (object: KubeObject | undefined, node: Node) => isUpdater(object) && serves(object, node);
  const gained = changes
    .filter(({ manifest }) => isUpdater(manifest))
    .flatMap(({ manifest, live }) => nodes.filter((node) => runsOn(manifest, node) && !runsOn(live, node)));
  return new Set(namesOf(gained));
}

/** The updater pods whose DaemonSet is gone. Whole pods are read only in the namespaces that have an orphan. */
async function listOrphans(api: Api): Promise<Pod[]> {
  const query = {
    labels: DAEMON_POD,
    matching: (pod: KubeObject) => !controllerOf(pod) && !isTerminating(pod),
  };
  const seen = await api.list(POD, { ...query, metadataOnly: true });
  const homes = uniq(seen.map(({ metadata }) => metadata.namespace));
  const pods = await all(homes.map((namespace) => api.list<Pod>(POD, { ...query, namespace })));
  return pods.flat().filter((pod) => isUpdaterPod(pod) || runsUpdater(pod));
}

/**
 * The updater pods without a DaemonSet, if the run starts an updater on a node that has a NodeResourceTopology.
 * An updater at work has published, so a new cluster is spared the search of all its pods.
 */
export async function readStrayPods(
  api: Api,
  changeSet: ChangeSet,
  nodes: readonly Node[],
  topologies: Fact<readonly KubeObject[]>,
): Promise<Pod[]> {
  const gained = gainedNodes(changeSet, nodes);
  const mayHaveOne = topologies.known
    ? topologies.value.some(({ metadata }) => gained.has(metadata.name))
    : gained.size > 0;
  return mayHaveOne ? listOrphans(api).catch(when([403], [])) : [];
}

/** Refuses to start an updater beside an orphaned one that no inventory leads to. `own` are those that one does. */
export function guardStrayPods(
  { changeSet, nodes }: { changeSet: ChangeSet; nodes: readonly Node[] },
  strays: readonly Pod[],
  own: readonly Target[],
): Finding[] {
  const gained = gainedNodes(changeSet, nodes);
  const wanted = changeSet.changes.map(({ manifest }) => manifest).filter(isUpdater);
  const known = new Set(own.map(({ live }) => live.metadata.uid));
  const inTheWay = strays.filter(
    (pod) => gained.has(nodeOf(pod) ?? '') && !known.has(pod.metadata.uid) && !isAdoptedBy(wanted, pod),
  );
  return [...groupBy(inTheWay, ({ metadata }) => metadata.namespace ?? '')].map(([namespace, pods]) => {
    const shared = uniq(pods.flatMap((pod) => nodeOf(pod) ?? [])).sort();
    const names = nameSome(pods.map(({ metadata }) => metadata.name));
    const message = `Updater pods in ${namespace} still run on ${nameNodes(shared)}, although their DaemonSet is gone: ${names}.`;
    const hint = `They are not tasd's, so delete them yourself. "${command`kubectl get pods -n ${namespace} -o wide`}" lists them.`;
    return fault('SecondUpdater', message, hint, { nodes: shared, subject: 'topology updater' });
  });
}
