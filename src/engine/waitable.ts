import { memoize } from 'es-toolkit';
import { runsPods } from '../kube/kinds.js';
import { keyOf, type KubeObject } from '../kube/objects.js';
import { byTier } from './plan/order.js';
import { referenceFinder } from './plan/references.js';

/** An object that a component wants. How to wait for it follows from its kind. */
export interface Waitable {
  readonly component: string;
  readonly object: KubeObject;
  /** The keys of the objects that must be in place first. */
  readonly needs: readonly string[];
  /** If someone else has it, theirs is used and left as it is. */
  readonly shared?: boolean;
  /** The user wrote or patched it, so the server checks it before the first write. */
  readonly custom?: boolean;
  /** An autoscaler among the wanted objects sets its replicas. */
  readonly autoscaled?: boolean;
}

/**
 * Sorts objects into apply order and works out what each needs: its namespace, its CRD, the objects that it names,
 * and for a workload the rest of its component and the objects of that component's dependencies.
 */
export function toWaitables<T extends Omit<Waitable, 'needs'>>(
  entries: readonly T[],
  dependencies: ReadonlyMap<string, readonly string[]>,
): (T & Waitable)[] {
  const sorted = entries.toSorted((a, b) => byTier(a.object, b.object));
  const namedBy = referenceFinder(sorted.map(({ object }) => object));
  const supports = memoize((component: string) => {
    const supporting = sorted.filter((other) =>
      other.component === component
        ? !runsPods(other.object)
        : dependencies.get(component)?.includes(other.component),
    );
    const keys = new Set(supporting.map(({ object }) => keyOf(object)));
    return { keys, list: [...keys] };
  });
  return sorted.map((entry) => {
    const { component, object } = entry;
    const needs = namedBy(object).map(keyOf);
    if (!runsPods(object)) return { ...entry, needs };
    // The workloads of a component share one list where they can, since each may need thousands of objects.
    const { keys, list } = supports(component);
    const more = needs.filter((key) => !keys.has(key));
    return { ...entry, needs: more.length > 0 ? more.concat(list) : list };
  });
}
