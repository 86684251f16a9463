import type { KubeObject } from '../../kube/objects.js';
import type { Placement } from '../../kube/placement.js';
import type { Requirement } from '../../kube/types.js';
import type { WorkloadSettings } from '../../settings/component.js';

/** On a pool's own objects and pods. */
export const POOL_LABEL = 'tasd/pool';
/** On the DaemonSet of the pool that takes all other nodes. */
export const OTHER_NODES = 'tasd/other-nodes';

/** On an updater's DaemonSet: the target of its nodes' kubelets, where the config declares one. */
export const TARGET_POLICY = 'tasd/target-policy';
export const TARGET_SCOPE = 'tasd/target-scope';
/** On every updater's DaemonSet: the pools that have no updater, as JSON. */
export const LEFT_ALONE = 'tasd/left-alone';

/** Node selectors, by the names of their pools. */
export type LeftAlone = Readonly<Record<string, Readonly<Record<string, string>>>>;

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

/** The node affinity for these alternatives. */
export function affinityFor(alternatives: NonNullable<Pool['outside']>) {
  const nodeSelectorTerms = alternatives.map((requirements) => ({ matchExpressions: [...requirements] }));
  return { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } };
}

/** What decides the nodes of a workload with these settings. */
export function placementOf({
  settings: { nodeSelector, tolerations },
  pool,
}: {
  settings: WorkloadSettings;
  pool?: Pool;
}): Placement {
  const affinity = pool?.outside && { nodeAffinity: affinityFor(pool.outside) };
  return { nodeSelector, tolerations, affinity };
}

/** Where the user chooses an updater's nodes, for a hint. */
export function placementSettings(updater: KubeObject): string {
  const pool = poolOf(updater);
  return pool ? `the nodeSelector and tolerations of pools.${pool}` : '--node-selector and --toleration';
}
