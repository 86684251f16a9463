import { command } from '../../base/command.js';
import { failure } from '../../base/errors.js';
import { nameNodes } from '../../base/text.js';
import { coalesced } from '../../base/time.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { type Step, stepId } from '../../engine/plan/plan.js';
import { waitStep } from '../../engine/plan/steps.js';
import type { Run } from '../../engine/recorder.js';
import { readiness } from '../../engine/wait/readiness.js';
import type { Api } from '../../kube/client/api.js';
import { Informer, type Store } from '../../kube/client/informer.js';
import { TOPOLOGY } from '../../kube/kinds.js';
import { namesOf } from '../../kube/nodes.js';
import { isTrue, type KubeObject } from '../../kube/objects.js';
import { serves } from '../../kube/placement.js';
import type { Node, Workload } from '../../kube/types.js';
import { lacksPolicy, USE_CONFIGZ } from '../../kubelet/published.js';
import { readKubelets } from '../../kubelet/sources.js';
import type { TopologyObject } from '../../numa/zones.js';
import { WITH_POLICIES } from './first-write.js';
import { updaterIn } from './recognise.js';

/** The file on the nodes from which an updater of tasd's takes the kubelet's policy, if it does. */
export function policyFileOf(object: KubeObject | undefined): string | undefined {
  const volume = object && updaterIn(object)?.updater.policyVolume;
  if (!volume) return undefined;
  return (object as Workload).spec.template.spec.volumes?.find(({ name }) => name === volume)?.hostPath?.path;
}

/** The NodeResourceTopology objects by name, with only what tells their policy and scope. */
export async function listPublished(api: Api): Promise<Map<string, TopologyObject>> {
  const slim = ({ apiVersion, kind, metadata: { name }, attributes, topologyPolicies }: TopologyObject) => ({
    apiVersion,
    kind,
    metadata: { name },
    attributes,
    topologyPolicies,
  });
  const topologies = await api.list<TopologyObject>(TOPOLOGY, { slim });
  return new Map(topologies.map((topology) => [topology.metadata.name, topology]));
}

/** Throws if one of these nodes has an empty policy, unless its kubelet confirms that there is none to publish. */
async function requirePolicies(
  run: Run,
  file: string,
  nodes: readonly Node[],
  list: (api: Api) => Promise<Store<TopologyObject>> = listPublished,
): Promise<void> {
  const published = await list(run.api);
  const empty = nodes.filter((node) => {
    const topology = published.get(node.metadata.name);
    return topology && lacksPolicy(topology);
  });
  if (empty.length === 0) return;
  const { configs } = await readKubelets(run, empty);
  const wrong = namesOf(empty).filter((name) => configs.get(name)?.topologyManagerPolicy !== 'none');
  const message = (names: string[]) =>
    `RTE found no topology policy in ${file} on ${nameNodes(names)}, so the scheduler checks nothing there.`;
  if (wrong.length > 0) throw failure('NoPolicy', message(wrong), USE_CONFIGZ, { nodes: wrong });
  run.recorder.warn(
    `${message(namesOf(empty))} The kubelets have none either; run "${command`tasd validate`}".`,
  );
}

/** What the wait for a new DaemonSet saw, if all of it is newer than that and so was written by its pods. */
function seenSince(
  api: Api,
  { metadata: { creationTimestamp = '' } }: KubeObject,
  nodes: readonly Node[],
): Store<TopologyObject> | undefined {
  const seen = Informer.lastShared<TopologyObject>(api, WITH_POLICIES);
  const isNew = ({ metadata }: Node) =>
    (seen?.get(metadata.name)?.metadata.creationTimestamp ?? '') >= creationTimestamp;
  return nodes.every(isNew) ? seen : undefined;
}

/** RTE turns ready whatever its file holds, so each rollout is followed by a look at what it published. */
export function policySteps({ changeSet, nodes }: { changeSet: ChangeSet; nodes: readonly Node[] }): Step[] {
  const list = coalesced(listPublished);
  return changeSet.changes.flatMap(({ verb, live, waitable: { component, object } }) => {
    const file = policyFileOf(object);
    if (!file) return [];
    // What a node that is down last published is not this rollout's work.
    const own = nodes.filter((node) => isTrue(node, 'Ready') && serves(object as Workload, node));
    const rolledOut = verb === 'none' && live && readiness(live).state === 'ready';
    const until = (run: Run, now: KubeObject) =>
      requirePolicies(
        run,
        file,
        own,
        async (api) => (verb === 'create' && seenSince(api, now, own)) || list(api),
      );
    const needs = rolledOut ? [] : [stepId('ready', object)];
    return waitStep('published', 'await ready', { component, live: object }, until, { needs });
  });
}
