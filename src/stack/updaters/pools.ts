import { partition, pick } from 'es-toolkit';
import { LateUsageError } from '../../base/errors.js';
import { nameNodes, suggest } from '../../base/text.js';
import type { Api } from '../../kube/client/api.js';
import { isWindows, isWorker, namesOf } from '../../kube/nodes.js';
import { type Placement, runsDaemon, selects } from '../../kube/placement.js';
import type { Node } from '../../kube/types.js';
import type { TargetPolicy } from '../../kubelet/target.js';
import { hasPools, hasSelector } from '../config/pools.js';
import type { Spec } from '../config/spec.js';
import type { SharedSettings } from '../settings/shared.js';
import { readInstalledPools } from './installed-pools.js';
import { configuredPools, isLeftAlone, type RecordedPool } from './pool-record.js';

/** A pool as the commands that work on nodes see it. */
export interface NodePool extends Pick<RecordedPool, 'name' | 'kubelet'> {
  /** The user chose the pool's nodes with a node selector. */
  readonly selects?: boolean;
  readonly has: (node: Node) => boolean;
}

/** Whether an updater is meant for a node. That includes a worker whose taints keep the updater off. */
export function isMeantFor(placement: Placement, node: Node): boolean {
  return selects(placement, node) && (isWorker(node) || (!isWindows(node) && runsDaemon(placement, node)));
}

/**
 * Turns recorded pools into pools that can be matched against nodes. A node's labels decide its pool, even if the
 * pool's updater cannot run there. A node that several pools match belongs to the first in the returned list.
 */
export function asNodePools(records: readonly RecordedPool[]): NodePool[] {
  const [named, unnamed] = partition(records, ({ name }) => name !== '');
  const [leftAlone, served] = partition(named, isLeftAlone);
  const isLabelledFor = ({ placement: { nodeSelector } }: RecordedPool, node: Node) =>
    selects({ nodeSelector }, node);
  const selecting = named.filter(({ otherNodes }) => !otherNodes);
  const isIn = (pool: RecordedPool, node: Node) =>
    isLabelledFor(pool, node) &&
    !(pool.otherNodes && selecting.some((other) => isLabelledFor(other, node))) &&
    (isLeftAlone(pool) || isMeantFor({ tolerations: pool.placement.tolerations }, node));
  return [...served, ...leftAlone, ...unnamed].map((pool) => ({
    name: pool.name,
    has: (node) => (pool.name ? isIn(pool, node) : unnamed.length === 1 || isLabelledFor(pool, node)),
    selects: !pool.otherNodes && hasSelector(pool.placement),
    kubelet: isLeftAlone(pool) ? undefined : (pool.kubelet ?? {}),
  }));
}

/**
 * The config's pools, or the installed pools if the config has none. A config without pools does not change the
 * target policy that a named pool has.
 */
export function nodePools(spec: Spec, records: readonly RecordedPool[]): NodePool[] {
  if (hasPools(spec)) return asNodePools(configuredPools(spec));
  return asNodePools(records).map((pool) => {
    if (!pool.kubelet) return pool;
    const keepsTarget =
      pool.kubelet.topologyManagerPolicy && (pool.name || !spec.kubelet.topologyManagerPolicy);
    const target = pick(keepsTarget ? pool.kubelet : spec.kubelet, [
      'topologyManagerPolicy',
      'topologyManagerScope',
    ]);
    return { ...pool, kubelet: { ...spec.kubelet, ...target, dir: spec.kubelet.dir ?? pool.kubelet.dir } };
  });
}

export async function readNodePools(api: Api, spec: Spec): Promise<NodePool[]> {
  return nodePools(spec, hasPools(spec) ? [] : await readInstalledPools(api));
}

/** Whether the node is in a pool without an updater, and in no other. */
export function leavesAlone(pools: readonly NodePool[], node: Node): boolean {
  const pool = pools.find(({ has }) => has(node));
  return pool !== undefined && !pool.kubelet;
}

/** The nodes that tasd may check and change. `note` gets a message that names the nodes which are left alone. */
export function withoutLeftAlone(
  nodes: readonly Node[],
  pools: readonly NodePool[],
  note?: (message: string) => void,
): Node[] {
  const [left, rest] = partition(nodes, (node) => leavesAlone(pools, node));
  if (left.length > 0) note?.(`Left alone, in a pool with "updater: none": ${nameNodes(namesOf(left))}.`);
  return rest;
}

/** Whether a selector has put the node into its pool, so that the node is meant to align. */
export function isSelected(node: Node | undefined, pools: readonly NodePool[]): boolean {
  return (node && pools.find(({ has }) => has(node))?.selects) ?? false;
}

export function targetOn(node: Node, pools: readonly NodePool[], otherwise: TargetPolicy = {}): TargetPolicy {
  return pools.find(({ has }) => has(node))?.kubelet ?? otherwise;
}

/** The nodes of the named pools, or all nodes if `names` is undefined. */
export function nodesInPools(
  nodes: readonly Node[],
  pools: readonly NodePool[],
  names: readonly string[] | undefined,
): readonly Node[] {
  if (!names) return nodes;
  const known = pools.map(({ name }) => name).filter(Boolean);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new LateUsageError(
      `There is no pool "${unknown}".`,
      known.length > 0
        ? suggest(unknown, known)
        : 'No pools are installed. Pass a config that has them with -f.',
    );
  const chosen = pools.filter(({ name }) => names.includes(name));
  return nodes.filter((node) => chosen.some(({ has }) => has(node)));
}

/** The settings that hold for a node's kubelet. */
export function settingsOn(node: Node | undefined, pools: readonly NodePool[], spec: Spec): SharedSettings {
  const kubelet = node && pools.find(({ has }) => has(node))?.kubelet;
  return kubelet ? { ...spec, kubelet: { policySource: 'auto', ...kubelet } } : spec;
}
