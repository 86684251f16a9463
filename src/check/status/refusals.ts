import { command } from '../../base/command.js';
import { groupBy } from '../../base/data.js';
import { type Finding, warning } from '../../base/finding.js';
import { count, nameSome, sentence } from '../../base/text.js';
import { DAEMON_SET } from '../../kube/kinds.js';
import { condition, controllerOf } from '../../kube/objects.js';
import { isRefused } from '../../kube/pods.js';
import type { Pod } from '../../kube/types.js';
import { ALIGNING_POLICY, readTopology } from '../../numa/zones.js';
import { type StackSnapshot, waitsForAlignment } from '../../stack/snapshot/stack.js';

// Reports pods that a kubelet refused, or that wait for an aligned place.
// They are tenants' pods, and the stack works without them, so every finding here is a warning.

type TroubledPodFacts = Pick<StackSnapshot, 'troubledPods' | 'schedulers' | 'topologies'>;

/**
 * Matches an UnexpectedAdmissionError that is about zones. The error has other causes too, such as an unhealthy device.
 */
const ABOUT_ZONES = /memory ?manager|cpu ?manager|not enough cpus|\bNUMA\b|topology hint/i;

const ADVICE = {
  wholeCores:
    'The node gives out only whole cores. Give each container a multiple of the CPUs that a core has, or free a core there.',
  unrelated: 'That is not about NUMA zones. Put right what the kubelet names.',
  unchecked: 'The zones of the node had no room for them.',
  passed:
    'The topology-aware scheduler let them through. It cannot see all that the kubelet checks, and a burst of pods can overbook a zone.',
};

export function podNames(pods: readonly Pod[]): string {
  const names = pods.map(({ metadata }) => `${metadata.namespace ?? ''}/${metadata.name}`);
  return `${count(pods.length, 'pod')} (${nameSome(names, 5)})`;
}

function explainCommand({ metadata: { name, namespace = '' } }: Pod): string {
  return command`tasd explain pod/${name} -n ${namespace}`;
}

/**
 * The advice for a refused pod. It recommends the NUMA-aware scheduler only where that would have helped: the pod did
 * not use that scheduler, and the node has a policy under which the scheduler checks zones.
 */
function adviceFor(pod: Pod, { schedulers, topologies }: TroubledPodFacts): string {
  const { spec, status } = pod;
  if (status?.reason === 'SMTAlignmentError') return ADVICE.wholeCores;
  if (status?.reason === 'UnexpectedAdmissionError' && !ABOUT_ZONES.test(status.message ?? ''))
    return ADVICE.unrelated;
  // No scheduler could have chosen another node for a DaemonSet's pod.
  if (controllerOf(pod)?.kind === DAEMON_SET.kind) return ADVICE.unchecked;
  const profiles = schedulers.map(({ settings }) => settings.profile);
  const topology = topologies.get(spec?.nodeName ?? '');
  if (!profiles[0] || !topology || readTopology(topology).policy !== ALIGNING_POLICY) return ADVICE.unchecked;
  return profiles.includes(spec?.schedulerName ?? '')
    ? ADVICE.passed
    : `Give them ${profiles[0]} as schedulerName, so that the zones are checked before a node is chosen.`;
}

/** Reports the pods that kubelets refused. Pods with the same node, reason and advice share one finding. */
export function refusedByKubelets(seen: TroubledPodFacts): Finding[] {
  const alike = groupBy(
    seen.troubledPods.filter(isRefused),
    (pod) => `${pod.spec?.nodeName ?? ''} ${pod.status?.reason ?? ''} ${adviceFor(pod, seen)}`,
  );
  return [...alike.values()].map((pods) => {
    const [first] = pods;
    const { reason = '', message: said } = first.status ?? {};
    // The message of a TopologyAffinityError is always the same, so it is not quoted.
    const quote =
      said && reason !== 'TopologyAffinityError'
        ? ` It said: ${sentence(said.replace(/^Pod was rejected: /, ''))}`
        : '';
    const advice = adviceFor(first, seen);
    const next = advice === ADVICE.unrelated ? 'Then' : `Check them with "${explainCommand(first)}", and`;
    const message = `The kubelet refused ${podNames(pods)} with ${reason}.${quote}`;
    return warning(reason, message, `${advice} ${next} delete the failed pods.`, {
      node: first.spec?.nodeName,
    });
  });
}

export function pendingAlignment({ troubledPods }: TroubledPodFacts): Finding[] {
  const waitsForCache = (pod: Pod) =>
    /invalid node topology data/.test(condition(pod, 'PodScheduled')?.message ?? '');
  const alike = groupBy(troubledPods.filter(waitsForAlignment), (pod) => String(waitsForCache(pod)));
  return [...alike.values()].map((pods) => {
    const message = waitsForCache(pods[0])
      ? `The scheduler holds back ${podNames(pods)} from nodes that its cache has yet to resync.`
      : `No zone has room for ${podNames(pods)}.`;
    return warning('PendingAlignment', message, `See why: ${explainCommand(pods[0])}`);
  });
}
