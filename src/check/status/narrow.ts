import { uniqBy } from 'es-toolkit';
import { namesOf } from '../../kube/nodes.js';
import type { Node } from '../../kube/types.js';
import { UPDATERS } from '../../stack/components/registry.js';
import type { Snapshot } from '../../stack/snapshot/snapshot.js';
import {
  type Installed,
  type InstalledObject,
  poolRecordsIn,
  type StackSnapshot,
} from '../../stack/snapshot/stack.js';
import { poolOfMember } from '../../stack/updaters/pool-members.js';
import { asNodePools, nodesInPools } from '../../stack/updaters/pools.js';

/**
 * The installed components with only the objects of these pools and the objects that belong to no pool.
 * An updater that has no object in these pools is left out.
 */
function withinPools(installed: readonly Installed[], pools: readonly string[]): readonly Installed[] {
  return installed.flatMap(({ inventory, manager, members }) => {
    const poolIn = (member: InstalledObject) => poolOfMember({ ...member, component: inventory.component });
    const own = members.filter((member) => pools.includes(poolIn(member) ?? ''));
    if (own.length === 0 && UPDATERS.some(({ name }) => name === inventory.component)) return [];
    return {
      inventory,
      manager,
      members: members.filter((member) => own.includes(member) || !poolIn(member)),
    };
  });
}
/** The snapshot with only these of its nodes. */
export function withNodes<
  T extends Snapshot & Partial<Pick<StackSnapshot, 'troubledPods' | 'cacheFindings'>>,
>(snapshot: T, nodes: readonly Node[]): T {
  const names = new Set(namesOf(nodes));
  return {
    ...snapshot,
    nodes,
    topologies: new Map([...snapshot.topologies].filter(([name]) => names.has(name))),
    workloadPods: snapshot.workloadPods?.filter(({ node }) => !node || names.has(node)),
    troubledPods: snapshot.troubledPods?.filter(({ spec }) => !spec?.nodeName || names.has(spec.nodeName)),
    cacheFindings: snapshot.cacheFindings?.filter(({ node }) => !node || names.has(node)),
  };
}

/** The snapshot with only the nodes and objects of these pools, and the objects that all pools share. */
export function withPools(snapshot: StackSnapshot, pools: readonly string[] | undefined): StackSnapshot {
  if (!pools) return snapshot;
  const recorded = asNodePools(poolRecordsIn(snapshot));
  // An inventory from an earlier tasd may list a pool's deleted DaemonSet without saying which nodes it had.
  // Such a pool is added with no nodes, so that its name is still accepted.
  const listed = snapshot.installed
    .flatMap(({ inventory: { component }, members }) => members.map((each) => ({ ...each, component })))
    .flatMap((member) => poolOfMember(member) ?? [])
    .map((name) => ({ name, has: () => false }));
  const nodes = nodesInPools(
    snapshot.nodes,
    uniqBy([...recorded, ...listed], ({ name }) => name),
    pools,
  );
  return { ...withNodes(snapshot, nodes), installed: withinPools(snapshot.installed, pools) };
}
