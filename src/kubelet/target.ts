export const TOPOLOGY_POLICIES = ['none', 'best-effort', 'restricted', 'single-numa-node'] as const;
export const TOPOLOGY_SCOPES = ['container', 'pod'] as const;

/**
 * The policy and scope that a node's kubelet should have. The default policy is single-numa-node.
 * If no scope is set, any scope will do.
 */
export interface TargetPolicy {
  readonly topologyManagerPolicy?: (typeof TOPOLOGY_POLICIES)[number];
  readonly topologyManagerScope?: (typeof TOPOLOGY_SCOPES)[number];
}
