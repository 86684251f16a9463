import { all, usageError } from '../base/errors.js';
import { type Fact, known, UNKNOWN, valueOr } from '../base/fact.js';
import { explainPod, type Explanation } from '../health/checks/explanation.js';
import { readSnapshot, type WholeSnapshot } from '../health/snapshot/file.js';
import {
  fetchPods,
  fetchRuntimeClass,
  parseReference,
  type PodSource,
  readPods,
} from '../health/snapshot/pod-source.js';
import { readRequested } from '../health/snapshot/requested.js';
import { type Snapshot, snapshotCluster } from '../health/snapshot/snapshot.js';
import { ifAllowed, when } from '../kube/client/errors.js';
import { nodeChooser } from '../kube/node-selection.js';
import { keyOf, type Ref } from '../kube/objects.js';
import { noteManager } from '../stack/rendered.js';
import { listSchedulers, type Scheduler } from '../stack/schedulers/recognise.js';
import { type NodePool, nodePools, nodesInPools, readNodePools } from '../stack/updaters/pools.js';
import { reportOfSnapshot } from './offline.js';
import type { Request } from './request.js';
import { inCluster, OFFLINE, type Report } from './session.js';
import type { TopologyChoice } from './topology.js';

export interface ExplainChoice extends TopologyChoice {
  /** A Pod or workload: a manifest, a path, `-` for stdin, or KIND/NAME in the cluster. */
  readonly pod: string | object;
  /** For KIND/NAME. The default is the context's. */
  readonly namespace?: string;
  /** How many replicas must fit together. The default is 1. */
  readonly count?: number;
}

/** `ok` means that there is room for each subject. The keys of an explanation describe the first. */
export interface ExplainReport extends Report, Explanation {
  /** One for each pod template in the input. */
  readonly subjects: readonly Explanation[];
}

/** Of the cluster's pods, a snapshot has those that `status` names. */
function troubledPod({ troubledPods = [] }: Partial<WholeSnapshot>, ref: Ref): Promise<PodSource[]> {
  const pod = troubledPods.find((each) => keyOf(each) === keyOf(ref));
  if (pod) return readPods(pod);
  throw usageError('KIND/NAME needs a cluster, which --from replaces.', 'Give the pod as a file.');
}

/** The verdicts of the plugin, the stock filters and the kubelet on each node, with what a pod lacks where it does not fit. */
export async function runExplain(request: Request, choice: ExplainChoice): Promise<ExplainReport> {
  const { spec } = request;
  const { count: wanted = 1 } = choice;
  if (!Number.isInteger(wanted) || wanted < 1)
    throw usageError(`--count cannot be ${wanted}.`, 'Give 1 or more.');
  const choose = nodeChooser(choice);
  const source =
    (typeof choice.pod === 'string' ? parseReference(choice.pod) : undefined) ?? (await readPods(choice.pod));
  const explainAll = (
    pods: readonly PodSource[],
    snapshot: Snapshot,
    schedulers: Fact<readonly Scheduler[]>,
    pools: readonly NodePool[],
  ) => {
    const nodes = choose(nodesInPools(snapshot.nodes, pools, choice.pools));
    return pods.map((pod) => explainPod(pod, { ...snapshot, nodes }, schedulers, spec));
  };
  let subjects: Explanation[] = [];
  let report = OFFLINE;
  if (choice.from === undefined) {
    report = await inCluster(request, async ({ api, recorder, namespace }) => {
      const [pods, snapshot, schedulers, requested, pools] = await all([
        Array.isArray(source)
          ? source
          : fetchPods(api, { ...source, namespace: choice.namespace ?? namespace }),
        snapshotCluster(api),
        ifAllowed(listSchedulers(api)),
        readRequested(api).catch(when([403], undefined)),
        choice.pools ? readNodePools(api, spec) : [],
      ]);
      noteManager(
        recorder,
        valueOr(schedulers, []).map(({ deployment }) => deployment),
      );
      if (!requested)
        recorder.warn('You may not list the pods of all namespaces, so what they request is not counted.');
      const runtimeClasses = (await all(pods.map((pod) => fetchRuntimeClass(api, pod.spec)))).flat();
      subjects = explainAll(pods, { ...snapshot, runtimeClasses, requested }, schedulers, pools);
    });
  } else {
    const snapshot = await readSnapshot(choice.from);
    const pods = Array.isArray(source)
      ? source
      : await troubledPod(snapshot, { ...source, namespace: choice.namespace ?? 'default' });
    report = reportOfSnapshot(snapshot, request);
    subjects = explainAll(
      pods,
      snapshot,
      snapshot.schedulers ? known(snapshot.schedulers) : UNKNOWN,
      nodePools(spec, snapshot.updaters ?? []),
    );
  }
  const [first = { subject: '', qosClass: '', scoring: '', notes: [], capacity: 0, nodes: [] }] = subjects;
  return {
    ...report,
    ...first,
    subjects,
    ok: report.ok && subjects.every(({ capacity }) => capacity >= wanted),
  };
}
