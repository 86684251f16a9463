import { all, usageError } from '../base/errors.js';
import { UNKNOWN } from '../base/fact.js';
import { explainPod, type Explanation } from '../health/checks/explanation.js';
import { fetchPod, fetchRuntimeClass, parseReference, readPod } from '../health/snapshot/pod-source.js';
import { snapshotCluster, snapshotFile } from '../health/snapshot/snapshot.js';
import { ifAllowed } from '../kube/client/errors.js';
import { nodeChooser } from '../kube/node-selection.js';
import { listSchedulers } from '../stack/schedulers/recognise.js';
import type { Request } from './request.js';
import { inCluster, OFFLINE, type Report } from './session.js';
import type { TopologyChoice } from './topology.js';

export interface ExplainChoice extends TopologyChoice {
  /** A Pod or workload: a manifest, a path, `-` for stdin, or KIND/NAME in the cluster. */
  readonly pod: string | object;
  /** For KIND/NAME. The default is the context's. */
  readonly namespace?: string;
}

/** `ok` means that the pod fits at least one node that admits it. */
export interface ExplainReport extends Report, Explanation {}

/** The scheduler plugin's verdict on a pod for each node, with what the pod lacks where it does not fit. */
export async function runExplain(request: Request, choice: ExplainChoice): Promise<ExplainReport> {
  const choose = nodeChooser(choice);
  const source =
    (typeof choice.pod === 'string' ? parseReference(choice.pod) : undefined) ?? (await readPod(choice.pod));
  let found: Explanation = { subject: '', qosClass: '', scoring: '', notes: [], nodes: [] };
  let report = OFFLINE;
  if (choice.from === undefined) {
    report = await inCluster(request, async ({ api, namespace }) => {
      const [pod, snapshot, schedulers] = await all([
        'spec' in source ? source : fetchPod(api, { ...source, namespace: choice.namespace ?? namespace }),
        snapshotCluster(api),
        ifAllowed(listSchedulers(api)),
      ]);
      const runtimeClasses = await fetchRuntimeClass(api, pod.spec);
      found = explainPod(
        pod,
        { ...snapshot, nodes: choose(snapshot.nodes), runtimeClasses },
        schedulers,
        request.spec,
      );
    });
  } else if ('spec' in source) {
    const snapshot = await snapshotFile(choice.from);
    found = explainPod(source, { ...snapshot, nodes: choose(snapshot.nodes) }, UNKNOWN, request.spec);
  } else {
    throw usageError('KIND/NAME needs a cluster, which --from replaces.', 'Give the pod as a file.');
  }
  return { ...report, ...found, ok: found.nodes.some(({ fits, eligible }) => fits && eligible) };
}
