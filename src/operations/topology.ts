import { configFrom } from '../config/load.js';
import { isWorker } from '../kube/nodes.js';
import { nodeChooser, type Selection } from '../topology/selection.js';
import { type Snapshot, snapshotCluster, snapshotFile } from '../topology/snapshot.js';
import { type NodeUsage, nodeUsage } from '../topology/usage.js';
import { readTopology } from '../topology/zones.js';
import { inCluster, ledgerFor, type Options, type Report, reportOf } from './session.js';

export interface TopologyOptions extends Options, Selection {
  /** A file with the output of `kubectl get nodes,noderesourcetopologies`, to read in place of the cluster. */
  readonly from?: string;
}

export interface TopologyReport extends Report {
  readonly nodes: readonly NodeUsage[];
}

/** What is used and what is free in each node's NUMA zones. */
export async function topology(options: TopologyOptions = {}): Promise<TopologyReport> {
  const ledger = ledgerFor(options);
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
    context = await inCluster(options, configFrom(options.config), ledger, async ({ api }) =>
      measure(await snapshotCluster(api)),
    );
  else measure(await snapshotFile(options.from));
  return { ...reportOf(ledger, context), nodes };
}
