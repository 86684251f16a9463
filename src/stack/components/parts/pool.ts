import usual from '../../../../manifests/common/tolerations.yaml';
import type { KubeObject } from '../../../kube/objects.js';
import { ARCH, OS, type Placement, requiring } from '../../../kube/placement.js';
import type { Requirement, Toleration } from '../../../kube/types.js';
import type { WorkloadSettings } from '../../settings/component.js';
import { type Image, isCopyOf } from './images.js';

/** On a pool's own objects and pods. */
export const POOL_LABEL = 'tasd/pool';
/** On the DaemonSet of the pool that takes all other nodes. */
export const OTHER_NODES = 'tasd/other-nodes';

export const [{ tolerations: USUAL_TOLERATIONS }] = usual as [{ tolerations: Toleration[] }];

/** The nodes of one updater. */
export interface Pool {
  /** An install without pools is one pool, whose name is empty. */
  readonly name: string;
  /** For the pool that takes all other nodes: alternatives, one of which each of its nodes meets. */
  readonly outside?: readonly (readonly Requirement[])[];
}

/** Undefined for the objects that pools share, and for those of the pool without a name. */
export function poolOf({ metadata }: KubeObject): string | undefined {
  return metadata.labels?.[POOL_LABEL];
}

/** Such a pool is no mistake if the others leave it no node. */
export function takesOtherNodes({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[OTHER_NODES] === 'true';
}

/**
 * The nodes of a pool's updater. The `builtIn` image runs only on the architectures that it is published for.
 * An image of the user's may run on any, if it has another name or the selector names an architecture.
 */
export function placementOf(
  { settings, pool }: { settings: WorkloadSettings; pool: Pool },
  builtIn: Image | undefined,
): Placement {
  const { nodeSelector, tolerations, image } = settings;
  const isBuiltIn = builtIn && (!image || (isCopyOf(builtIn, image) && !(ARCH in nodeSelector)));
  const runnable = [
    { key: OS, operator: 'NotIn', values: ['windows'] },
    ...(isBuiltIn ? [{ key: ARCH, operator: 'In', values: [...builtIn.architectures] }] : []),
  ];
  const terms = (pool.outside ?? [[]]).map((outside) => ({ matchExpressions: [...runnable, ...outside] }));
  return {
    nodeSelector: Object.keys(nodeSelector).length > 0 ? nodeSelector : undefined,
    affinity: { nodeAffinity: requiring(terms) },
    tolerations: [...tolerations, ...USUAL_TOLERATIONS],
  };
}

/** Where the user chooses an updater's nodes, for a hint. */
export function placementSettings(updater: KubeObject): string {
  const pool = poolOf(updater);
  return pool ? `the nodeSelector and tolerations of pools.${pool}` : '--node-selector and --toleration';
}
