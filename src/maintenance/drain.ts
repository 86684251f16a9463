import { groupBy } from '../base/data.js';
import { all, refuseIfAny } from '../base/errors.js';
import { fault, type Finding } from '../base/finding.js';
import { count, nameSome } from '../base/text.js';
import { deadline } from '../base/time.js';
import type { Run } from '../engine/recorder.js';
import { waitFor } from '../engine/wait/wait.js';
import type { Api } from '../kube/client/api.js';
import { ApiError } from '../kube/client/errors.js';
import { DAEMON_SET, is, POD } from '../kube/kinds.js';
import { controllerOf, describe, isTerminating, isTrue } from '../kube/objects.js';
import type { Node, Pod } from '../kube/types.js';

export interface DrainOptions {
  /** Seconds; the default is each pod's own. */
  readonly gracePeriod?: number;
  /** A duration; 0 for none. The default is 15m. */
  readonly drainTimeout?: string;
  /** The default is true: DaemonSet pods are left. With false, they stop the drain. */
  readonly ignoreDaemonSets?: boolean;
  readonly deleteEmptyDirData?: boolean;
  /** Evict pods that no controller will make again. */
  readonly force?: boolean;
}

const OBSTACLES = {
  DaemonSetPods: ['belong to a DaemonSet', 'Drop --no-ignore-daemonsets to leave them running.'],
  UnmanagedPods: [
    'have no controller to make them again',
    'Move them, or pass --force to evict them for good.',
  ],
  EmptyDirData: ['keep data in an emptyDir', 'Save the data, or pass --delete-emptydir-data to lose it.'],
} as const;

const BUDGET_RETRY_MS = 1000;

export function podName({ metadata }: Pod): string {
  return `${metadata.namespace ?? ''}/${metadata.name}`;
}

async function obstaclesOf(
  api: Api,
  pod: Pod,
  options: DrainOptions,
): Promise<(keyof typeof OBSTACLES)[] | 'stays'> {
  const controller = controllerOf(pod);
  if (pod.metadata.annotations?.['kubernetes.io/config.mirror']) return 'stays';
  if (/^(Succeeded|Failed)$/.test(pod.status?.phase ?? '')) return [];
  const daemon = controller !== undefined && is(controller, DAEMON_SET);
  if (
    daemon &&
    (await api.get({ ...DAEMON_SET, namespace: pod.metadata.namespace, name: controller.name }))
  ) {
    return options.ignoreDaemonSets === false ? ['DaemonSetPods'] : 'stays';
  }
  if (isTerminating(pod)) return [];
  return [
    ...((!controller || daemon) && !options.force ? (['UnmanagedPods'] as const) : []),
    ...(pod.spec?.volumes?.some(({ emptyDir }) => emptyDir) && !options.deleteEmptyDirData
      ? (['EmptyDirData'] as const)
      : []),
  ];
}

/** The pods that a drain would evict, and all that would stop it. */
export async function planDrain(
  api: Api,
  node: string,
  options: DrainOptions,
): Promise<{ pods: Pod[]; problems: Finding[] }> {
  const listed = await api.list<Pod>(POD, { fields: `spec.nodeName=${node}` });
  const judged = await all(
    listed.map(async (pod) => ({ pod, obstacles: await obstaclesOf(api, pod, options) })),
  );
  const blocked = judged.flatMap(({ pod, obstacles }) =>
    obstacles === 'stays' ? [] : obstacles.map((reason) => ({ pod, reason })),
  );
  const problems = [...groupBy(blocked, ({ reason }) => reason).values()].map((group) => {
    const [{ reason }] = group;
    const [what, hint] = OBSTACLES[reason];
    const names = nameSome(group.map(({ pod }) => podName(pod)));
    return fault(reason, `${node} cannot be drained, since these pods ${what}: ${names}.`, hint, {
      nodes: [node],
    });
  });
  return { pods: judged.filter(({ obstacles }) => obstacles.length === 0).map(({ pod }) => pod), problems };
}

/** Whether a drained node has been uncordoned or has got pods. On a node that is down, no pod could be evicted. */
export async function isBackInUse(api: Api, node: Node, options: DrainOptions): Promise<boolean> {
  if (!node.spec?.unschedulable) return true;
  if (!isTrue(node, 'Ready')) return false;
  const { pods, problems } = await planDrain(api, node.metadata.name, options);
  return pods.length + problems.length > 0;
}

/** Asks for one pod's eviction, by UID. Returns why it must be asked for again, if it must. */
async function evict(
  api: Api,
  pod: Pod,
  gracePeriodSeconds: number | undefined,
): Promise<string | undefined> {
  const { namespace, name, uid } = pod.metadata;
  const body = {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name, namespace },
    deleteOptions: { gracePeriodSeconds, preconditions: { uid } },
  };
  const path = `${await api.pathOf(POD, namespace, name)}/eviction`;
  try {
    await api.send({ method: 'POST', path, action: `evict ${describe(pod)}`, body, writes: true });
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const replaced = error.text.includes('recondition failed');
    if (error.code === 404 || replaced || error.hasCause('NamespaceTerminating')) return undefined;
    const budget = error.causes.find(({ reason }) => reason === 'DisruptionBudget');
    if (!budget && error.code !== 409) throw error;
    return `${podName(pod)} is blocked: ${budget?.message ?? error.text}`;
  }
}

/** Evicts the pods, again and again while a disruption budget says no, and waits until they are gone. */
function evictAll(run: Run, node: string, pods: readonly Pod[], options: DrainOptions): Promise<void> {
  let blocked = pods.map((pod) => ({ pod, cause: '' }));
  let nextAttempt = 0;
  return waitFor(run, `Node ${node}`, (informer) => {
    const present = informer.follow(POD, { fields: `spec.nodeName=${node}`, metadataOnly: true });
    return async () => {
      if (performance.now() >= nextAttempt) {
        const causes = await all(blocked.map(({ pod }) => evict(run.api, pod, options.gracePeriod)));
        blocked = blocked.flatMap(({ pod }, index) => (causes[index] ? { pod, cause: causes[index] } : []));
        nextAttempt = performance.now() + BUDGET_RETRY_MS;
      }
      const left = pods.filter((pod) => present.get(podName(pod))?.metadata.uid === pod.metadata.uid);
      if (left.length === 0) return undefined;
      const status = [`${count(left.length, 'pod')} left`, ...blocked.map(({ cause }) => cause)].join('; ');
      const hint =
        blocked.length > 0
          ? 'Add healthy replicas or relax that budget, then run the command again.'
          : 'Find out why they do not end, or raise --drain-timeout.';
      const what = `${node} to drain of ${nameSome(left.map(podName))}: ${status}`;
      return { status, explain: () => ({ what, hint, nodes: [node] }) };
    };
  });
}

/** Empties a cordoned node through the Eviction API. Nothing is evicted unless everything may be. */
export async function drain(run: Run, node: string, options: DrainOptions): Promise<string[]> {
  const api = run.api.until(
    deadline(options.drainTimeout ?? '15m', 'Run the command again, or raise --drain-timeout.'),
  );
  const evicted: string[] = [];
  // A pod can be bound in the moment of the cordon, so the node is looked at again. One that tolerates the cordon would come back for ever.
  for (let round = 0; ; round++) {
    const { pods, problems } = await planDrain(api, node, options);
    refuseIfAny(problems);
    if (pods.length === 0 || round === 2) return evicted;
    await evictAll({ ...run, api }, node, pods, options);
    evicted.push(...pods.map(podName));
  }
}
