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
import { keyOf, type Kind, type KubeObject } from '../../kube/objects.js';
import type { Binding } from '../../kube/types.js';
import type { Waitable } from '../model.js';

/** Objects are applied in this order, and removed in the reverse. */
export const STAGES = ['container', 'plain', 'binding', 'workload'] as const;
export type Stage = (typeof STAGES)[number];

export function stageOf(kind: Kind): Stage {
  if (is(kind, NAMESPACE, CRD)) return 'container';
  if (is(kind, ROLE_BINDING, CLUSTER_ROLE_BINDING)) return 'binding';
  return runsPods(kind) ? 'workload' : 'plain';
}

export function byStage(a: Kind, b: Kind): number {
  return STAGES.indexOf(stageOf(a)) - STAGES.indexOf(stageOf(b));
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

/**
 * Sorts objects into apply order and works out what each needs: its namespace, its CRD, the role it binds,
 * and for a workload the rest of its component and all of the components that `requires` names for it.
 */
export function arrange(
  entries: readonly Omit<Waitable, 'needs'>[],
  requires: (component: string) => readonly string[],
): Waitable[] {
  const sorted = entries.toSorted((a, b) => byStage(a.object, b.object));
  return sorted.map((entry, index) => {
    const { component, object } = entry;
    const supports = (other: typeof entry) =>
      other.component === component
        ? stageOf(other.object) !== 'workload'
        : requires(component).includes(other.component);
    const needs = sorted
      .slice(0, index)
      .filter(
        (other) =>
          contains(other.object, object) ||
          binds(object, other.object) ||
          (runsPods(object) && supports(other)),
      );
    return { ...entry, needs: needs.map((other) => keyOf(other.object)) };
  });
}
