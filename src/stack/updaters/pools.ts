import { isEmptyObject, partition, pick, uniqBy } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { LateUsageError } from '../../base/errors.js';
import { nameNodes, suggest } from '../../base/text.js';
import { type LeftAlone, placementOf } from '../../components/parts/pool.js';
import { UPDATERS } from '../../components/registry.js';
import { hasPools, poolsLeftAlone, sitesOf } from '../../config/pools.js';
import type { Spec } from '../../config/spec.js';
import type { Api } from '../../kube/client/api.js';
import { isWindows, isWorker, namesOf } from '../../kube/nodes.js';
import { type Placement, runsDaemon, selects } from '../../kube/placement.js';
import type { Node } from '../../kube/types.js';
import type { SharedSettings, TargetPolicy } from '../../settings/shared.js';
import { type PoolRecord, readPoolRecords } from './pool-records.js';

/** A pool as the commands that work on nodes see it. */
export interface NodePool {
  /** Empty for an updater without pools. */
  readonly name: string;
  readonly has: (node: Node) => boolean;
  /** The settings that hold for its kubelets. Absent for a pool that is left alone. */
  readonly kubelet?: Partial<SharedSettings['kubelet']>;
}

/** Whether an updater is meant for a node. That includes a worker whose taints keep the updater off. */
export function isMeantFor(placement: Placement, node: Node): boolean {
  return selects(placement, node) && (isWorker(node) || (!isWindows(node) && runsDaemon(placement, node)));
}

/** Adds the pools that are left alone. One without a selector takes the nodes that no other pool selects. */
function withLeftAlone(
  served: readonly NodePool[],
  placements: readonly Placement[],
  leftAlone: LeftAlone,
): NodePool[] {
  const selectors = Object.values(leftAlone).filter((nodeSelector) => !isEmptyObject(nodeSelector));
  const others = [...placements, ...selectors.map((nodeSelector) => ({ nodeSelector }))];
  const more = Object.entries(leftAlone).map(([name, nodeSelector]) => ({
    name,
    has: (node: Node) =>
      isEmptyObject(nodeSelector)
        ? !others.some((other) => selects(other, node))
        : selects({ nodeSelector }, node),
  }));
  return uniqBy([...served, ...more], ({ name }) => name);
}

export function installedPools(records: readonly PoolRecord[]): NodePool[] {
  const served = [...groupBy(records, ({ name }) => name)].map(([name, own]) => ({
    name,
    has: (node: Node) => !name || own.some(({ placement }) => isMeantFor(placement, node)),
    kubelet: own[0].kubelet,
  }));
  const leftAlone = Object.fromEntries(records.flatMap((record) => Object.entries(record.leftAlone ?? {})));
  const [named, whole] = partition(served, ({ name }) => name !== '');
  const placements = records.map(({ placement }) => placement);
  return [...withLeftAlone(named, placements, leftAlone), ...whole];
}

function configuredPools(spec: Spec): NodePool[] {
  const sites = UPDATERS.flatMap((updater) => sitesOf(spec, updater));
  const served = sites.map((site) => {
    const placement = placementOf(site);
    const has = (node: Node) => isMeantFor(placement, node);
    return { name: site.pool?.name ?? '', has, kubelet: site.shared.kubelet };
  });
  return withLeftAlone(served, sites.map(placementOf), poolsLeftAlone(spec));
}

/** The config's pools or, if it has none, the installed ones. A config without pools does not change a pool's target. */
export function nodePools(spec: Spec, records: readonly PoolRecord[]): NodePool[] {
  if (hasPools(spec)) return configuredPools(spec);
  return installedPools(records).map((pool) => {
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
  return nodePools(spec, hasPools(spec) ? [] : await readPoolRecords(api));
}

/** Whether the node is in a pool without an updater, and in no other. */
export function leavesAlone(pools: readonly NodePool[], node: Node): boolean {
  const pool = pools.find(({ has }) => has(node));
  return pool !== undefined && !pool.kubelet;
}

/** The nodes that tasd may judge and change. `note` is told of the others. */
export function withoutLeftAlone(
  nodes: readonly Node[],
  pools: readonly NodePool[],
  note?: (message: string) => void,
): Node[] {
  const [left, rest] = partition(nodes, (node) => leavesAlone(pools, node));
  if (left.length > 0) note?.(`Left alone, in a pool with "updater: none": ${nameNodes(namesOf(left))}.`);
  return rest;
}

export function targetOn(node: Node, pools: readonly NodePool[], otherwise: TargetPolicy = {}): TargetPolicy {
  return pools.find(({ has }) => has(node))?.kubelet ?? otherwise;
}

/** The nodes of the named pools, or without names all. */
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
