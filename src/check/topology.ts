import { all } from '../base/errors.js';
import { nodeChooser, type NodeSelection } from '../kube/node-selection.js';
import { isWorker, namesOf } from '../kube/nodes.js';
import { nodeUsage, type NodeUsage } from '../numa/usage.js';
import { readTopology } from '../numa/zones.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { NODES, type Options, paths } from '../stack/command/options.js';
import { requestOf } from '../stack/command/request.js';
import { inCluster, OFFLINE, type Report } from '../stack/command/session.js';
import { readSnapshot, type SnapshotPaths } from '../stack/snapshot/file.js';
import { type Snapshot, snapshotCluster } from '../stack/snapshot/snapshot.js';
import { poolRecordsIn } from '../stack/snapshot/stack.js';
import { type NodePool, nodePools, nodesInPools, readNodePools } from '../stack/updaters/pools.js';

export interface TopologyOptions extends Options, NodeSelection {
  /** A file from `snapshot` or `kubectl get nodes,noderesourcetopologies`, to read in place of the cluster. */
  readonly from?: SnapshotPaths;
}

export const TOPOLOGY_OPTIONS = optionsSchema<TopologyOptions>('topology')({ ...NODES, from: paths });

export interface TopologyReport extends Report {
  readonly nodes: readonly NodeUsage[];
}

/** What is used and what is free in each node's NUMA zones. */
export async function topology(options: TopologyOptions = {}): Promise<TopologyReport> {
  options = checkOptions(TOPOLOGY_OPTIONS, options);
  const request = requestOf(options);
  const choose = nodeChooser(options, { poolMayBeEmpty: true });
  const measure = ({ nodes, topologies }: Snapshot, pools: readonly NodePool[]) =>
    namesOf(
      choose(
        nodesInPools(nodes, pools, options.pools),
        (node) => isWorker(node) || topologies.has(node.metadata.name),
      ),
    ).map((name) => {
      const object = topologies.get(name);
      return nodeUsage(name, object && readTopology(object));
    });
  if (options.from !== undefined) {
    const snapshot = await readSnapshot(options.from);
    return {
      ...OFFLINE,
      context: snapshot.context ?? '',
      nodes: measure(snapshot, nodePools(request.spec, poolRecordsIn(snapshot))),
    };
  }
  let nodes: NodeUsage[] = [];
  const report = await inCluster(request, async ({ api }) => {
    nodes = measure(
      ...(await all([snapshotCluster(api), options.pools ? readNodePools(api, request.spec) : []])),
    );
  });
  return { ...report, nodes };
}
