import { all } from '../base/errors.js';
import { nodeChooser, type NodeSelection } from '../kube/node-selection.js';
import { isWorker, namesOf } from '../kube/nodes.js';
import { nodeUsage, type NodeUsage } from '../numa/usage.js';
import { readTopology } from '../numa/zones.js';
import type { Request } from '../stack/command/request.js';
import { inCluster, OFFLINE, type Report } from '../stack/command/session.js';
import { type From, readSnapshot } from '../stack/snapshot/file.js';
import { type Snapshot, snapshotCluster } from '../stack/snapshot/snapshot.js';
import { poolRecordsIn } from '../stack/snapshot/stack.js';
import { type NodePool, nodePools, nodesInPools, readNodePools } from '../stack/updaters/pools.js';

export interface TopologyChoice extends NodeSelection {
  /** A file from `snapshot` or `kubectl get nodes,noderesourcetopologies`, to read in place of the cluster. */
  readonly from?: From;
}

export interface TopologyReport extends Report {
  readonly nodes: readonly NodeUsage[];
}

/** What is used and what is free in each node's NUMA zones. */
export async function runTopology(request: Request, choice: TopologyChoice): Promise<TopologyReport> {
  const choose = nodeChooser(choice, { poolMayBeEmpty: true });
  const measure = ({ nodes, topologies }: Snapshot, pools: readonly NodePool[]) =>
    namesOf(
      choose(
        nodesInPools(nodes, pools, choice.pools),
        (node) => isWorker(node) || topologies.has(node.metadata.name),
      ),
    ).map((name) => {
      const object = topologies.get(name);
      return nodeUsage(name, object && readTopology(object));
    });
  if (choice.from !== undefined) {
    const snapshot = await readSnapshot(choice.from);
    return {
      ...OFFLINE,
      context: snapshot.context ?? '',
      nodes: measure(snapshot, nodePools(request.spec, poolRecordsIn(snapshot))),
    };
  }
  let nodes: NodeUsage[] = [];
  const report = await inCluster(request, async ({ api }) => {
    nodes = measure(
      ...(await all([snapshotCluster(api), choice.pools ? readNodePools(api, request.spec) : []])),
    );
  });
  return { ...report, nodes };
}
