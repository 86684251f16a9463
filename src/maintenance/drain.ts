import { groupBy } from '../base/data.js';
import { all, Failure, type Problem } from '../base/problem.js';
import { count, nameSome } from '../base/text.js';
import { deadline, sleep } from '../base/time.js';
import type { Api } from '../kube/client/api.js';
import { ApiError, whileWaiting } from '../kube/client/errors.js';
import { withInformer } from '../kube/client/informer.js';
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
): Promise<{ pods: Pod[]; problems: Problem[] }> {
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
    return {
      reason,
      message: `${node} cannot be drained, since these pods ${what}: ${nameSome(group.map(({ pod }) => podName(pod)))}.`,
      hint,
      nodes: [node],
    };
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

/** Evicts one pod, by UID, and tries again for as long as a disruption budget says no. */
async function evict(
  api: Api,
  pod: Pod,
  gracePeriodSeconds: number | undefined,
  onBlock: (budget?: string) => void,
): Promise<void> {
  const { namespace, name, uid } = pod.metadata;
  const body = {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name, namespace },
    deleteOptions: { gracePeriodSeconds, preconditions: { uid } },
  };
  const path = `${await api.pathOf(POD, namespace, name)}/eviction`;
  for (;;) {
    try {
      await api.send({ method: 'POST', path, action: `evict ${describe(pod)}`, body, writes: true });
      break;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (
        error.code === 404 ||
        error.text.includes('recondition failed') ||
        error.hasCause('NamespaceTerminating')
      )
        break;
      const cause = error.causes.find(({ reason }) => reason === 'DisruptionBudget');
      if (!cause && error.code !== 409) throw error;
      onBlock(cause?.message);
      await sleep(Math.min(api.pollMs, BUDGET_RETRY_MS), api.signal);
    }
  }
  onBlock();
}

async function evictAll(
  api: Api,
  node: string,
  pods: readonly Pod[],
  options: DrainOptions,
  report: (status: string) => void,
): Promise<void> {
  const blocks = new Map<Pod, string | undefined>();
  let left = pods;
  const state = () =>
    [`${count(left.length, 'pod')} left`, ...new Set([...blocks.values()].filter(Boolean))].join('; ');
  await withInformer(api, async (informer) => {
    const present = informer.follow(POD, { fields: `spec.nodeName=${node}`, metadataOnly: true });
    const onBlock = (pod: Pod) => (budget?: string) => {
      blocks.set(pod, budget && `${podName(pod)} is blocked: ${budget}`);
      report(state());
    };
    const stillThere = () =>
      (left = pods.filter((pod) => present.get(podName(pod))?.metadata.uid === pod.metadata.uid));
    try {
      await all(pods.map((pod) => evict(api, pod, options.gracePeriod, onBlock(pod))));
      await informer.until(() => {
        stillThere();
        report(state());
        return left.length === 0;
      });
    } catch (error) {
      const budget = [...blocks.values()].some(Boolean);
      const hint = budget
        ? 'Add healthy replicas or relax that budget, then run the command again.'
        : 'Find out why they do not end, or raise --drain-timeout.';
      stillThere();
      throw whileWaiting(error, `${node} to drain of ${nameSome(left.map(podName))}: ${state()}`, {
        hint,
        nodes: [node],
      });
    }
  });
}

/** Empties a cordoned node through the Eviction API. Nothing is evicted unless everything may be. */
export async function drain(
  base: Api,
  node: string,
  options: DrainOptions,
  report: (status: string) => void,
): Promise<string[]> {
  const api = base.until(deadline(options.drainTimeout ?? '15m', '--drain-timeout'));
  const evicted: string[] = [];
  // A pod can be bound in the moment of the cordon, so the node is looked at again. One that tolerates the cordon would come back for ever.
  for (let round = 0; ; round++) {
    const { pods, problems } = await planDrain(api, node, options);
    if (problems.length > 0) throw new Failure(...problems);
    if (pods.length === 0 || round === 2) return evicted;
    await evictAll(api, node, pods, options, report);
    evicted.push(...pods.map(podName));
  }
}
