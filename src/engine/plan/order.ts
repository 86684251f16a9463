import {
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  CRD,
  definedBy,
  is,
  NAMESPACE,
  ROLE,
  ROLE_BINDING,
  runsPods,
} from '../../kube/kinds.js';
import type { Kind, KubeObject } from '../../kube/objects.js';
import type { Binding } from '../../kube/types.js';

/** Objects are applied in this order, and deleted in the reverse order. A `container` is a namespace or a CRD. */
const TIERS = ['container', 'plain', 'binding', 'workload'] as const;
type Tier = (typeof TIERS)[number];

export function tierOf(kind: Kind): Tier {
  if (is(kind, NAMESPACE, CRD)) return 'container';
  if (is(kind, ROLE_BINDING, CLUSTER_ROLE_BINDING)) return 'binding';
  return runsPods(kind) ? 'workload' : 'plain';
}

export function byTier(a: Kind, b: Kind): number {
  return TIERS.indexOf(tierOf(a)) - TIERS.indexOf(tierOf(b));
}

/** Whether deleting `container` would delete `object` with it. */
export function contains(container: KubeObject, object: KubeObject): boolean {
  if (is(container, NAMESPACE)) return object.metadata.namespace === container.metadata.name;
  return definedBy(container, object) !== undefined;
}

export function binds(binding: KubeObject, role: KubeObject): boolean {
  const { roleRef } = binding as Partial<Binding>;
  const inReach =
    is(role, CLUSTER_ROLE) || (is(role, ROLE) && role.metadata.namespace === binding.metadata.namespace);
  return inReach && roleRef?.kind === role.kind && roleRef.name === role.metadata.name;
}
