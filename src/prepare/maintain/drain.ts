import { compact, partition, uniq, uniqBy } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { all, failure, refuseIfAny } from '../../base/errors.js';
import { fault, type Finding } from '../../base/finding.js';
import { count, nameSome } from '../../base/text.js';
import { deadline, sleep } from '../../base/time.js';
import { waitFor } from '../../engine/wait/wait.js';
import type { Api } from '../../kube/client/api.js';
import type { Writer } from '../../kube/client/writer.js';
import { NODE, POD } from '../../kube/kinds.js';
import { controllerOf, isTerminating, isTrue, keyOf } from '../../kube/objects.js';
import { tolerates } from '../../kube/placement.js';
import { daemonSetOf, hasEnded, MIRROR } from '../../kube/pods.js';
import type { Run, WritingRun } from '../../kube/recorder.js';
import type { Node, Pod } from '../../kube/types.js';
import { type Blocked, evict, podName } from './eviction.js';

export interface DrainOptions {
  /** The termination grace period in seconds. The default is each pod's own. */
  readonly gracePeriod?: number;
  /** How long the drain of one node may take, as a duration, or 0 for no limit. The default is 15m. */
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
const EVICTION_ROUNDS = 2;
const CORDON = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };

/** Keeps only the fields of a pod that a drain needs. */
function slimPod(pod: Pod): Pod {
  const { apiVersion, kind, metadata, spec, status } = pod;
  const { name, namespace, uid, deletionTimestamp } = metadata;
  const mirror = metadata.annotations?.[MIRROR];
  const ownerReferences = metadata.ownerReferences?.filter(({ controller }) => controller);
  const annotations = mirror ? { [MIRROR]: mirror } : undefined;
  return {
    apiVersion,
    kind,
    metadata: { name, namespace, uid, deletionTimestamp, ownerReferences, annotations },
    spec: {
      containers: [],
      nodeName: spec?.nodeName,
      volumes: spec?.volumes?.filter(({ emptyDir }) => emptyDir),
      tolerations: spec?.tolerations?.filter((toleration) => tolerates(toleration, CORDON)),
    },
    status: { phase: status?.phase },
  };
}

/**
 * What prevents the pod's eviction, or "stays" if a drain leaves the pod on the node.
 * `daemonSets` holds the keys of the DaemonSets that exist.
 */
function obstaclesOf(
  pod: Pod,
  daemonSets: ReadonlySet<string>,
  options: DrainOptions,
): (keyof typeof OBSTACLES)[] | 'stays' {
  if (pod.metadata.annotations?.[MIRROR]) return 'stays';
  if (hasEnded(pod)) return [];
  const daemonSet = daemonSetOf(pod);
  if (daemonSet && daemonSets.has(keyOf(daemonSet)))
    return options.ignoreDaemonSets === false ? ['DaemonSetPods'] : 'stays';
  if (isTerminating(pod)) return [];
  return [
    ...((!controllerOf(pod) || daemonSet) && !options.force ? (['UnmanagedPods'] as const) : []),
    ...(pod.spec?.volumes?.some(({ emptyDir }) => emptyDir) && !options.deleteEmptyDirData
      ? (['EmptyDirData'] as const)
      : []),
  ];
}

/** The pods that a drain would evict, and the problems that would stop the drain. */
interface DrainPlan {
  readonly pods: Pod[];
  readonly problems: Finding[];
}

/**
 * Returns a function that plans the drain of any of these nodes.
 * It lists their pods in one pass, and reads each DaemonSet that owns such a pod once.
 */
export async function drainPlanner(
  api: Api,
  nodes: readonly string[],
  options: DrainOptions,
): Promise<(node: string) => DrainPlan> {
  const [wanted, [first, second]] = [new Set(nodes), nodes];
  // The API server scans every pod even to list those of one node, so several nodes share one list.
  const listed = first
    ? await api.list<Pod>(POD, {
        fields: second ? undefined : `spec.nodeName=${first}`,
        slim: slimPod,
        matching: ({ spec }) => wanted.has(spec?.nodeName ?? ''),
      })
    : [];
  const owners = uniqBy(
    listed.flatMap((pod) => daemonSetOf(pod) ?? []),
    keyOf,
  );
  const found = await all(owners.map(async (owner) => ((await api.get(owner)) ? [keyOf(owner)] : [])));
  const daemonSets = new Set(found.flat());
  const byNode = groupBy(listed, ({ spec }) => spec?.nodeName ?? '');
  return (node) => {
    const pods = (byNode.get(node) ?? []).map((pod) => ({
      pod,
      obstacles: obstaclesOf(pod, daemonSets, options),
    }));
    const blocked = pods.flatMap(({ pod, obstacles }) =>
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
    return { pods: pods.filter(({ obstacles }) => obstacles.length === 0).map(({ pod }) => pod), problems };
  };
}

async function planDrain(api: Api, node: string, options: DrainOptions): Promise<DrainPlan> {
  return (await drainPlanner(api, [node], options))(node);
}

function isUncordoned(node: Node | undefined): boolean {
  return node !== undefined && !node.spec?.unschedulable;
}

/**
 * Whether a drained node has been uncordoned or has got new pods.
 * The pods of a node that is down do not count, since they could not be evicted.
 */
export async function isBackInUse(api: Api, node: Node, options: DrainOptions): Promise<boolean> {
  if (isUncordoned(node)) return true;
  if (!isTrue(node, 'Ready')) return false;
  const { pods, problems } = await planDrain(api, node.metadata.name, options);
  return pods.length + problems.length > 0;
}

/**
 * Evicts the pods, and retries each eviction that was refused for the time being, for example by a PodDisruptionBudget.
 * `onBlocked` is called with the refusals of each round.
 */
async function keepEvicting(
  api: Writer,
  name: string,
  pods: readonly Pod[],
  { gracePeriod }: DrainOptions,
  onBlocked: (blocked: readonly Blocked[]) => void,
): Promise<void> {
  for (let left = pods; ;) {
    const node = await api.get<Node>({ ...NODE, name });
    if (node?.spec?.unschedulable) {
      const refusals = await all(left.map((pod) => evict(api, pod, node, gracePeriod)));
      onBlocked(compact(refusals));
      left = left.filter((_pod, index) => refusals[index]);
    }
    if (left.length === 0) return;
    await sleep(BUDGET_RETRY_MS, api.signal);
  }
}

/**
 * Waits until the pods are gone or the node is uncordoned. `obstacles` says what blocks the evictions at the moment.
 */
function awaitDrained(
  run: Run,
  node: string,
  pods: readonly Pod[],
  obstacles: () => readonly Blocked[],
): Promise<void> {
  return waitFor(run, `Node ${node}`, (informer) => {
    const present = informer.follow(POD, { fields: `spec.nodeName=${node}`, metadataOnly: true });
    const current = informer.followOne<Node>({ ...NODE, name: node });
    return () => {
      if (isUncordoned(current())) return undefined;
      const blocked = obstacles();
      const left = pods.filter((pod) => present.get(podName(pod))?.metadata.uid === pod.metadata.uid);
      if (left.length === 0) return undefined;
      const status = [`${count(left.length, 'pod')} left`, ...blocked.map(({ cause }) => cause)].join('; ');
      const hint =
        blocked.length > 0
          ? uniq(blocked.map((each) => each.hint)).join(' ')
          : 'Find out why they do not end, or raise --drain-timeout.';
      const what = `${node} to drain of ${nameSome(left.map(podName))}: ${status}`;
      return { status, explain: () => ({ what, hint, nodes: [node] }) };
    };
  });
}

/** Evicts the pods while it waits for them to go. If an eviction fails, the wait ends with that error. */
async function evictAll(
  run: WritingRun,
  node: string,
  pods: readonly Pod[],
  options: DrainOptions,
): Promise<void> {
  const ended = new AbortController();
  const api = run.api.until(ended.signal);
  let blocked: readonly Blocked[] = [];
  const evicting = keepEvicting(api, node, pods, options, (now) => (blocked = now)).catch((error: unknown) =>
    ended.abort(error),
  );
  try {
    await awaitDrained({ ...run, api }, node, pods, () => blocked);
  } finally {
    ended.abort();
    await evicting;
  }
}

/**
 * Deals with the pods that are still on the node after the last round of evictions. A pod that tolerates the cordon
 * would come back for ever, so it is left there with a warning. Any other pod fails the drain.
 */
function leaveReturning({ recorder }: Run, node: string, pods: readonly Pod[]): void {
  const [tolerant, others] = partition(
    pods.filter((pod) => !hasEnded(pod)),
    ({ spec }) => spec?.tolerations?.some((toleration) => tolerates(toleration, CORDON)) === true,
  );
  if (others.length > 0)
    throw failure(
      'PodsReturn',
      `${node} cannot be drained, since pods keep arriving despite the cordon: ${nameSome(others.map(podName))}.`,
      'Scale down what makes them, or take nodeName out of its pod template.',
      { nodes: [node] },
    );
  if (tolerant.length > 0)
    recorder.warn(
      `These pods tolerate the cordon and came back to ${node}, so they stay: ${nameSome(tolerant.map(podName))}.`,
    );
}

/**
 * Empties a cordoned node through the Eviction API. No pod is evicted if any pod would stop the drain.
 * If someone uncordons the node meanwhile, `cordon` is called and the drain starts over.
 */
export async function drain(
  run: WritingRun,
  node: string,
  options: DrainOptions,
  cordon: () => Promise<void>,
): Promise<string[]> {
  const api = run.api.until(
    deadline(options.drainTimeout ?? '15m', 'Run the command again, or raise --drain-timeout.'),
  );
  const evicted = new Set<string>();
  // A pod can be bound to the node just as it is cordoned, so the pods are listed again after each round.
  for (let rounds = 0; ;) {
    const { pods, problems } = await planDrain(api, node, options);
    // The node is read after the pods, since the list of pods can be trusted only if the node is still cordoned.
    if (isUncordoned(await api.get<Node>({ ...NODE, name: node }))) {
      run.recorder.warn(`${node} was uncordoned during its drain, so it is cordoned and drained again.`);
      await cordon();
      rounds = 0;
      continue;
    }
    refuseIfAny(problems);
    if (pods.length === 0 || rounds++ === EVICTION_ROUNDS) {
      leaveReturning(run, node, pods);
      return [...evicted];
    }
    await evictAll({ ...run, api }, node, pods, options);
    for (const pod of pods) evicted.add(podName(pod));
  }
}
