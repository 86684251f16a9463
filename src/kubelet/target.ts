export const TOPOLOGY_POLICIES = ['none', 'best-effort', 'restricted', 'single-numa-node'] as const;
export const TOPOLOGY_SCOPES = ['container', 'pod'] as const;

/** What a node's kubelet is meant to have. Without a policy that is single-numa-node, and without a scope any. */
export interface TargetPolicy {
  readonly topologyManagerPolicy?: (typeof TOPOLOGY_POLICIES)[number];
  readonly topologyManagerScope?: (typeof TOPOLOGY_SCOPES)[number];
}
