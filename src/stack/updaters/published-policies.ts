import { command } from '../../base/command.js';
import { failure } from '../../base/errors.js';
import { nameNodes } from '../../base/text.js';
import { coalesced } from '../../base/time.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { type Step, stepId } from '../../engine/plan/plan.js';
import { waitStep } from '../../engine/plan/steps.js';
import { readiness } from '../../engine/wait/readiness.js';
import type { Api } from '../../kube/client/api.js';
import { Informer, type Store } from '../../kube/client/informer.js';
import { TOPOLOGY } from '../../kube/kinds.js';
import { namesOf } from '../../kube/nodes.js';
import { isTrue, type KubeObject } from '../../kube/objects.js';
import { expectsPod } from '../../kube/placement.js';
import type { Run } from '../../kube/recorder.js';
import type { Node, Workload } from '../../kube/types.js';
import { lacksPolicy, policyMismatch, USE_CONFIGZ } from '../../kubelet/published.js';
import { readKubelets, unreadFindings } from '../../kubelet/sources.js';
import { readTopology, type TopologyObject } from '../../numa/zones.js';
import { WITH_POLICIES } from './first-write.js';
import { asksKubelet, policyFileOf, statedPolicyOf } from './policy-sources.js';
import { isUpdater } from './recognise.js';
import { leaveAloneHint } from './unchecked-nodes.js';

/** The NodeResourceTopology objects by name, cut down to the fields that give their policy and scope. */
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

/** Throws if RTE has published another policy or scope than a kubelet has. */
async function requireAgreement(
  run: Run,
  updater: Workload,
  nodes: readonly Node[],
  published: Store<TopologyObject>,
): Promise<void> {
  const kubelets = await readKubelets(run, nodes);
  const source = policyFileOf(updater) ?? "RTE's own config";
  const isWrong = (name: string) => {
    const [topology, kubelet] = [published.get(name), kubelets.configs.get(name)];
    return topology && (kubelet ? policyMismatch(topology, kubelet).length > 0 : lacksPolicy(topology));
  };
  const wrong = namesOf(nodes).filter(isWrong);
  if (wrong.length > 0) {
    const isEmpty = wrong.flatMap((name) => published.get(name) ?? []).every(lacksPolicy);
    const message = isEmpty
      ? `RTE found no topology policy in ${source} on ${nameNodes(wrong)}, so the scheduler checks nothing there.`
      : `The policy or scope that RTE found in ${source} is not the kubelet's on ${nameNodes(wrong)}.`;
    throw failure(isEmpty ? 'NoPolicy' : 'PolicyMismatch', message, USE_CONFIGZ, { nodes: wrong });
  }
  for (const { message } of unreadFindings(
    kubelets,
    (some) => `Not checked: the policy that RTE publishes for ${some}.`,
  ))
    run.recorder.warn(message);
}

/** Warns of the nodes on which the updater works and the kubelet aligns nothing. */
function noteUnaligned({ recorder }: Run, nodes: readonly Node[], published: Store<TopologyObject>): void {
  const isUnaligned = (topology?: TopologyObject) => !!topology && readTopology(topology).policy === 'none';
  const unaligned = namesOf(nodes).filter((name) => isUnaligned(published.get(name)));
  if (unaligned.length === 0) return;
  const isMixed = [...published.values()].some((topology) => !isUnaligned(topology));
  const hint = isMixed ? leaveAloneHint() : `Run "${command`tasd validate`}".`;
  recorder.warn(
    `The kubelets of ${nameNodes(unaligned)} do not align pods, so the scheduler checks nothing there. ${hint}`,
  );
}

/**
 * The NRTs that the wait for a new DaemonSet has cached. Undefined if the NRT of any of the `nodes` is missing or
 * older than the DaemonSet, since the DaemonSet's pods may then not have written it.
 */
function topologiesCachedSince(
  api: Api,
  { metadata: { creationTimestamp = '' } }: KubeObject,
  nodes: readonly Node[],
): Store<TopologyObject> | undefined {
  const seen = Informer.lastShared<TopologyObject>(api, WITH_POLICIES);
  const isNew = ({ metadata }: Node) =>
    (seen?.get(metadata.name)?.metadata.creationTimestamp ?? '') >= creationTimestamp;
  return nodes.every(isNew) ? seen : undefined;
}

/**
 * The steps that check the published policy after each updater's rollout. An updater turns ready whatever policy it
 * publishes, so readiness does not prove that the policy is right.
 */
export function policySteps({ changeSet, nodes }: { changeSet: ChangeSet; nodes: readonly Node[] }): Step[] {
  const list = coalesced(listPublished);
  return changeSet.changes.flatMap(({ verb, live, waitable: { component, object } }) => {
    // A policy in RTE's flags was compared with the kubelets before the run began.
    if (!isUpdater(object) || statedPolicyOf(object)) return [];
    // A node that is down is skipped, since its NRT does not come from this rollout.
    const own = nodes.filter((node) => isTrue(node, 'Ready') && expectsPod(object, node));
    const rolledOut = verb === 'none' && live && readiness(live).state === 'ready';
    const until = async (run: Run, now: KubeObject) => {
      const published =
        (verb === 'create' && topologiesCachedSince(run.api, now, own)) || (await list(run.api));
      if (!asksKubelet(object)) await requireAgreement(run, object, own, published);
      noteUnaligned(run, own, published);
    };
    const needs = rolledOut ? [] : [stepId('ready', object)];
    return own.length > 0
      ? waitStep('published', 'await ready', { component, live: object }, until, { needs })
      : [];
  });
}
