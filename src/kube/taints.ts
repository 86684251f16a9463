import { groupBy } from '../base/data.js';
import type { Node, Taint, Toleration } from './types.js';

/** The keys of the taints that a node has only while it joins the cluster or leaves it. */
const TRANSIENT = [
  /^karpenter\.sh\/(disrupted|disruption|unregistered)$/,
  /^(ToBeDeletedBy|DeletionCandidateOf)ClusterAutoscaler$/,
  /^(startup|status|ignore)-taint\.cluster-autoscaler\.kubernetes\.io\//,
  /^node\.(cloudprovider\.kubernetes\.io|cluster\.x-k8s\.io)\//,
  /^node\.kubernetes\.io\/(network-unavailable|out-of-service)$/,
  /^cloud\.google\.com\/impending-node-termination$/,
  /^aws-node-termination-handler\//,
  // A network or storage plugin removes these taints once it runs on the node.
  /^readiness\.k8s\.io\/|\/agent-not-ready$/,
];

export function isTransient({ key }: Taint): boolean {
  return TRANSIENT.some((pattern) => pattern.test(key));
}

/** A node that is joining or leaving may have no DaemonSet pods, and its kubelet may not answer. That is no fault. */
export function isJoiningOrLeaving({ spec }: Node): boolean {
  return spec?.taints?.some((taint) => isTransient(taint) && taint.effect !== 'PreferNoSchedule') ?? false;
}

export function withoutTransientTaints(node: Node): Node {
  if (!isJoiningOrLeaving(node)) return node;
  return {
    ...node,
    spec: { ...node.spec, taints: node.spec?.taints?.filter((taint) => !isTransient(taint)) },
  };
}

/**
 * The narrowest tolerations for these taints.
 * A key and effect that occur with several values are tolerated with any value.
 */
export function tolerationsOf(taints: readonly Taint[]): Toleration[] {
  return [...groupBy(taints, ({ key, effect }) => `${key}:${effect}`).values()].map((alike) => {
    const [{ key, value, effect }] = alike;
    return value && alike.every((each) => each.value === value)
      ? { key, value, effect }
      : { key, operator: 'Exists', effect };
  });
}
