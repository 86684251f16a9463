import usual from '../../../../manifests/common/tolerations.yaml';
import type { KubeObject } from '../../../kube/objects.js';
import { ARCH, OS, type Placement, requiring } from '../../../kube/placement.js';
import type { Requirement, Toleration } from '../../../kube/types.js';
import type { WorkloadSettings } from '../../settings/component.js';
import { type Image, isCopyOf } from './images.js';

/** The label with the pool's name, on a pool's own objects and pods. */
export const POOL_LABEL = 'tasd/pool';
/** The annotation on the DaemonSet of the pool that has no selector, and so takes all other nodes. */
export const OTHER_NODES = 'tasd/other-nodes';

export const [{ tolerations: USUAL_TOLERATIONS }] = usual as [{ tolerations: Toleration[] }];

/** The nodes of one updater. */
export interface Pool {
  /** An install without pools is one pool, whose name is empty. */
  readonly name: string;
  /**
   * Only for the pool that takes all other nodes: the node selector terms that match the nodes outside every other
   * pool. A node must meet one of the terms.
   */
  readonly outside?: readonly (readonly Requirement[])[];
}

/** The name of an object's pool. Undefined for an object that pools share, and in an install without pools. */
export function poolOf({ metadata }: KubeObject): string | undefined {
  return metadata.labels?.[POOL_LABEL];
}

/** Whether a DaemonSet's pool takes all other nodes. It is no mistake if the other pools leave that pool no node. */
export function takesOtherNodes({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[OTHER_NODES] === 'true';
}

/**
 * The node selector, affinity and tolerations of a pool's updater. The `builtIn` image is confined to the
 * architectures that it is published for. A user's image is not confined if its name differs from the built-in one,
 * or if the node selector names an architecture.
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

/** The flags or settings with which the user chooses an updater's nodes, as words for a hint. */
export function placementSettings(updater: KubeObject): string {
  const pool = poolOf(updater);
  return pool ? `the nodeSelector and tolerations of pools.${pool}` : '--node-selector and --toleration';
}
