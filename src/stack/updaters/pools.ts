import { dirname } from 'node:path';
import { groupBy } from '../../base/data.js';
import { LateUsageError } from '../../base/errors.js';
import { suggest } from '../../base/text.js';
import { placementOf, poolOf } from '../../components/parts/pool.js';
import { SOCKET_VOLUME } from '../../components/parts/updater.js';
import { UPDATERS } from '../../components/registry.js';
import { hasPools, sitesOf } from '../../config/pools.js';
import type { Spec } from '../../config/spec.js';
import type { Api } from '../../kube/client/api.js';
import { isWindows, isWorker } from '../../kube/nodes.js';
import { runsDaemon, selects, serves } from '../../kube/placement.js';
import type { Node, Workload } from '../../kube/types.js';
import type { SharedSettings } from '../../settings/shared.js';
import { listUpdaters } from './recognise.js';

/** A pool as the commands that work on nodes see it. */
export interface NodePool {
  readonly name: string;
  readonly has: (node: Node) => boolean;
  /** The settings that hold for its kubelets. */
  readonly shared: SharedSettings;
}

/** The config's pools or, if it has none, those that these updaters serve. */
export function nodePools(spec: Spec, updaters: readonly Workload[]): NodePool[] {
  if (hasPools(spec)) {
    return UPDATERS.flatMap((updater) => sitesOf(spec, updater)).map((site) => {
      const placement = placementOf(site);
      return {
        name: site.pool?.name ?? '',
        has: (node) =>
          !isWindows(node) && selects(placement, node) && (isWorker(node) || runsDaemon(placement, node)),
        shared: site.shared,
      };
    });
  }
  return [...groupBy(updaters.filter(poolOf), (each) => poolOf(each) ?? '')].map(([name, own]) => {
    const socket = own[0].spec.template.spec.volumes?.find((volume) => volume.name === SOCKET_VOLUME)
      ?.hostPath?.path;
    const kubelet = { ...spec.kubelet, dir: spec.kubelet.dir ?? (socket && dirname(socket)) };
    const has = (node: Node) =>
      own.some((each) => selects(each.spec.template.spec, node) && (isWorker(node) || serves(each, node)));
    return { name, has, shared: { ...spec, kubelet } };
  });
}

export async function readNodePools(api: Api, spec: Spec): Promise<NodePool[]> {
  return nodePools(spec, hasPools(spec) ? [] : await listUpdaters(api));
}

/** The nodes of the named pools, or without names all. */
export function nodesInPools(
  nodes: readonly Node[],
  pools: readonly NodePool[],
  names: readonly string[] | undefined,
): readonly Node[] {
  if (!names) return nodes;
  const known = pools.map(({ name }) => name);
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
  return (node && pools.find(({ has }) => has(node))?.shared) ?? spec;
}
