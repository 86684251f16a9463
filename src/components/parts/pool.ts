import type { KubeObject } from '../../kube/objects.js';
import type { Placement } from '../../kube/placement.js';
import type { Requirement } from '../../kube/types.js';
import type { WorkloadSettings } from '../../settings/component.js';

/** On a pool's own objects and pods. */
export const POOL_LABEL = 'tasd/pool';
/** On the DaemonSet of the pool that takes all other nodes. */
export const OTHER_NODES = 'tasd/other-nodes';

export interface Pool {
  readonly name: string;
  /** For the pool that takes all other nodes: alternatives, one of which each of its nodes meets. */
  readonly outside?: readonly (readonly Requirement[])[];
}

export function poolOf({ metadata }: KubeObject): string | undefined {
  return metadata.labels?.[POOL_LABEL];
}

/** Such a pool is no mistake if the others leave it no node. */
export function takesOtherNodes({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[OTHER_NODES] === 'true';
}

/** What decides the nodes of a workload with these settings. */
export function placementOf({
  settings: { nodeSelector, tolerations },
  pool,
}: {
  settings: WorkloadSettings;
  pool?: Pool;
}): Placement {
  const nodeSelectorTerms = pool?.outside?.map((requirements) => ({ matchExpressions: [...requirements] }));
  const affinity = nodeSelectorTerms && {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
  };
  return { nodeSelector, tolerations, affinity };
}

/** Where the user chooses an updater's nodes, for a hint. */
export function placementSettings(updater: KubeObject): string {
  const pool = poolOf(updater);
  return pool ? `the nodeSelector and tolerations of pools.${pool}` : '--node-selector and --toleration';
}
