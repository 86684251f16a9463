import { groupBy } from '../../base/data.js';
import type { Problem } from '../../base/problem.js';
import { nameNodes, nameSome, sentence } from '../../base/text.js';
import { condition, describe, isTrue, type KubeObject } from '../../kube/objects.js';
import type { Event, Node, Pod } from '../../kube/types.js';
import type { RolloutRules } from '../model.js';

/** Why a pod is not ready. */
export interface Trouble {
  readonly reason: string;
  readonly cause: string;
  readonly hint: string;
  /** How long it may last before the rollout is given up. */
  readonly patienceMs: number;
}

type Status = NonNullable<NonNullable<Pod['status']>['containerStatuses']>[number];

const GATE_PATIENCE_MS = 60_000;

function occurrences(events: readonly Event[]): number {
  return events.reduce((total, event) => total + (event.series?.count ?? event.count ?? 1), 0);
}

function logsHint({ metadata }: Pod, flags = ''): string {
  return `Read its log: kubectl logs -n ${metadata.namespace ?? ''} ${metadata.name}${flags}`;
}

function imageTrouble({ image, state }: Status, events: readonly Event[]): Trouble | undefined {
  const { reason = '', message = '' } = state?.waiting ?? {};
  const hint =
    "Check the image's name and tag. For a mirror or a private registry, pass --image-registry or --image-pull-secret.";
  if (/^(InvalidImageName|ErrImageNeverPull)$/.test(reason)) {
    return {
      reason: 'BadImage',
      cause: `the image ${image} is unusable: ${message || reason}`,
      hint,
      patienceMs: 0,
    };
  }
  if (!/^(ErrImagePull|ImagePullBackOff)$/.test(reason)) return undefined;
  const pulls = events.filter((event) => event.message?.startsWith('Failed to pull'));
  const detail = pulls.at(-1)?.message ?? message;
  // A registry that says no will say so again; one that does not answer may come back.
  const refused = /not ?found|manifest unknown|unauthorized|denied|no match for platform/i.test(detail);
  const patienceMs = occurrences(pulls) >= (refused ? 2 : 3) ? 0 : refused ? 20_000 : 60_000;
  return {
    reason: 'ImagePull',
    cause: `the image ${image} cannot be pulled: ${detail.split(': ').slice(-2).join(': ')}`,
    hint,
    patienceMs,
  };
}

function containerTrouble(
  pod: Pod,
  { name, state, lastState, restartCount, ready }: Status,
): Trouble | undefined {
  const { reason = '', message = '' } = state?.waiting ?? {};
  if (/^(CreateContainer(Config)?Error|RunContainerError)$/.test(reason)) {
    return {
      reason,
      cause: `container ${name} cannot start: ${message}`,
      hint: 'Correct what it names, then run again.',
      patienceMs: 15_000,
    };
  }
  const ended = state?.terminated ?? lastState?.terminated;
  const looping =
    reason === 'CrashLoopBackOff' || (!ready && restartCount > 0 && !!state?.terminated?.exitCode);
  if (!looping) return undefined;
  // Without klog's time and thread, the same words from different nodes group together.
  const lastWords = ended?.message
    ?.trim()
    .split('\n')
    .at(-1)
    ?.replace(/^[IWEF]\d{4} [\d:.]+ +\d+ /, '');
  const how = ended?.reason === 'OOMKilled' ? 'out of memory' : `exit code ${ended?.exitCode ?? 'unknown'}`;
  return {
    reason: 'CrashLoop',
    cause: `container ${name} keeps crashing (${how})${lastWords ? `: ${lastWords}` : ''}`,
    hint:
      ended?.reason === 'OOMKilled'
        ? "Raise the memory limit under the component's resources in tasd.yaml."
        : logsHint(pod, ' --previous'),
    patienceMs: restartCount >= 2 ? 0 : 30_000,
  };
}

function mountTrouble(pod: Pod, events: readonly Event[], rules: RolloutRules): Trouble | undefined {
  const message = events.findLast((event) => event.reason === 'FailedMount')?.message;
  // The event outlives the fault; a sandbox is made only once the volumes are mounted.
  if (!message || pod.status?.phase !== 'Pending' || isTrue(pod, 'PodReadyToStartContainers'))
    return undefined;
  const hostPath = message.includes('hostPath type check failed');
  return {
    reason: 'FailedMount',
    cause: `a volume cannot be mounted (FailedMount): ${message}`,
    hint: (hostPath ? rules.hints?.mount : undefined) ?? 'Create what the volume needs, then run again.',
    patienceMs: hostPath ? 0 : 60_000,
  };
}

function schedulingTrouble(pod: Pod): Trouble | undefined {
  const scheduled = condition(pod, 'PodScheduled');
  if (scheduled?.reason !== 'Unschedulable') return undefined;
  return {
    reason: 'Unschedulable',
    cause: `the pod cannot be scheduled: ${scheduled.message?.split(/\. (preemption|no new claims)/)[0] ?? ''}`,
    hint: "Free some room, or change the component's resources, node selector, tolerations or priority class.",
    patienceMs: 15_000,
  };
}

function gateTrouble(pod: Pod, rules: RolloutRules): Trouble | undefined {
  const open = (pod.spec?.readinessGates ?? []).filter(({ conditionType }) => !isTrue(pod, conditionType));
  if (open.length === 0 || !isTrue(pod, 'ContainersReady')) return undefined;
  const states = open.map(({ conditionType }) => {
    const gate = condition(pod, conditionType);
    return `${conditionType} is ${gate ? `${gate.status} (${gate.message ?? gate.reason ?? 'no reason given'})` : 'not set'}`;
  });
  return {
    reason: 'ReadinessGate',
    cause: `the pod runs, but its readiness gate ${states.join(' and ')}`,
    hint: `${rules.hints?.gate ?? ''} ${logsHint(pod)}`.trim(),
    patienceMs: rules.gatePatienceMs ?? GATE_PATIENCE_MS,
  };
}

/** What holds a pod back, judged by its status and its warning events. */
export function diagnosePod(pod: Pod, events: readonly Event[], rules: RolloutRules): Trouble | undefined {
  const statuses = [...(pod.status?.initContainerStatuses ?? []), ...(pod.status?.containerStatuses ?? [])];
  const ofContainer = statuses
    .map((status) => imageTrouble(status, events) ?? containerTrouble(pod, status))
    .find(Boolean);
  return ofContainer ?? mountTrouble(pod, events, rules) ?? schedulingTrouble(pod) ?? gateTrouble(pod, rules);
}

export function diagnoseNode(node: Node, now = Date.now()): Trouble | undefined {
  const ready = condition(node, 'Ready');
  if (!ready || ready.status === 'True') return undefined;
  // A node that has only just joined or rebooted gets a minute.
  const downMs = now - Date.parse(ready.lastTransitionTime ?? '');
  return {
    reason: 'NodeNotReady',
    cause: 'the node is NotReady',
    hint: 'Repair or delete the node, or pass --max-unready to go on without it.',
    patienceMs: downMs < 60_000 ? 60_000 : 0,
  };
}

/** Admission's refusal of a workload's pods. */
export function refusedPods(workload: KubeObject, text: string): Problem {
  const namespace = workload.metadata.namespace ?? '';
  const level = `kubectl label --overwrite namespace ${namespace} pod-security.kubernetes.io/enforce=privileged`;
  const [reason, hint] = text.includes('PodSecurity')
    ? [
        'PodSecurity',
        `Change what it names, choose another namespace, or let this one admit them: by a patch in tasd.yaml if tasd made it, else with "${level}".`,
      ]
    : text.includes('quota')
      ? [
          'Quota',
          `Raise the ResourceQuota in ${namespace}, or change the component's resources in tasd.yaml.`,
        ]
      : ['PodsRefused', 'Meet the admission rule that it names, then run again.'];
  return {
    reason,
    message: `${describe(workload)} cannot create its pods: ${sentence(text.replace(/^pods "[^"]*" is forbidden: /, ''))}`,
    hint,
  };
}

/** One problem for each distinct cause, with its nodes or pods. */
export function summarise(
  workload: KubeObject,
  troubles: ReadonlyMap<string, Trouble>,
  onNodes: boolean,
): Problem[] {
  // Causes that differ only in an address or a counter are one cause.
  const groups = groupBy(troubles, ([, trouble]) => `${trouble.reason} ${trouble.cause.replace(/\d+/g, '')}`);
  return [...groups.values()].slice(0, 10).map((group) => {
    const [[, { reason, cause, hint }]] = group;
    const places = group.map(([place]) => place);
    const where = onNodes ? `on ${nameNodes(places)}` : `in ${nameSome(places, 3)}`;
    return {
      reason,
      message: `${describe(workload)} is stuck ${where}: ${sentence(cause)}`,
      hint,
      ...(onNodes ? { nodes: places } : {}),
    };
  });
}
