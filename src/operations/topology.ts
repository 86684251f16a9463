import { configFrom } from '../config/load.js';
import { type Snapshot, snapshotCluster, snapshotFile } from '../health/snapshot/snapshot.js';
import { nodeChooser, type NodeSelection } from '../kube/node-selection.js';
import { isWorker } from '../kube/nodes.js';
import { type NodeUsage, nodeUsage } from '../numa/usage.js';
import { readTopology } from '../numa/zones.js';
import { inCluster, type Options, recorderFor, type Report, reportOf } from './session.js';

export interface TopologyOptions extends Options, NodeSelection {
  /** A file with the output of `kubectl get nodes,noderesourcetopologies`, to read in place of the cluster. */
  readonly from?: string;
}

export interface TopologyReport extends Report {
  readonly nodes: readonly NodeUsage[];
}

/** What is used and what is free in each node's NUMA zones. */
export async function topology(options: TopologyOptions = {}): Promise<TopologyReport> {
  const recorder = recorderFor(options);
  let snapshot: Snapshot | undefined;
  let nodes: NodeUsage[] = [];
  const choose = nodeChooser(
    options,
    (node) => isWorker(node) || snapshot?.topologies.has(node.metadata.name) === true,
  );
  const measure = (read: Snapshot) => {
    snapshot = read;
    nodes = choose(read.nodes).map(({ metadata: { name } }) => {
      const object = read.topologies.get(name);
      return nodeUsage(name, object && readTopology(object));
    });
  };
  let context = '';
  if (options.from === undefined)
    context = await inCluster(options, configFrom(options.config), recorder, async ({ api }) =>
      measure(await snapshotCluster(api)),
    );
  else measure(await snapshotFile(options.from));
  return { ...reportOf(recorder, context), nodes };
}
