// A waitable object is a manifest that tasd wants in the cluster, with its component and the objects that must be
// applied before it. It is the engine's input, and its kind decides how tasd waits for it.
//
// stack/build.ts makes the waitables from the config. In this folder, plan/comparison.ts compares each with the live
// object, and plan/deploy.ts turns the changes into steps. execute/apply.ts applies the object, and wait/ready.ts waits
// until it is ready.

import { memoize } from 'es-toolkit';
import { runsPods } from '../kube/kinds.js';
import { keyOf, type KubeObject } from '../kube/objects.js';
import { byTier } from './plan/order.js';
import { referenceFinder } from './plan/references.js';

/** An object that a component wants in the cluster. */
export interface Waitable {
  readonly component: string;
  readonly object: KubeObject;
  /** The keys (see `keyOf`) of the objects that must be applied before this object. */
  readonly needs: readonly string[];
  /** If the object exists and has another owner, tasd uses it as it is. A namespace is an example. */
  readonly shared?: boolean;
  /** The user wrote or patched the object, so a dry run validates it before the run's first write. */
  readonly custom?: boolean;
  /** An autoscaler among the wanted objects sets this workload's replicas. */
  readonly autoscaled?: boolean;
}

/**
 * Sorts objects into apply order, and works out what each object needs: its namespace, its CRD and the objects that
 * it names. A workload also needs its component's objects that run no pods, and all objects of the components that
 * its component depends on.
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
