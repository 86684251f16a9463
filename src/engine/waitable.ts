// A waitable object is a manifest that tasd wants in the cluster, with its component and the objects that must be
// applied before it. It is the engine's input, and its kind decides how tasd waits for it.
//
// stack/build.ts makes the waitables from the config. In this folder, plan/comparison.ts compares each with the live
// object, and plan/deploy.ts turns the changes into steps. execute/apply.ts applies the object, and wait/ready.ts waits
// until it is ready.

import { uniq } from 'es-toolkit';
import { isWebhookConfiguration, runsPods } from '../kube/kinds.js';
import { keyOf, type KubeObject } from '../kube/objects.js';
import { extensionsIn, interceptsWrite } from './plan/extensions.js';
import { byTier } from './plan/order.js';
import { foundationFinder, prerequisiteFinder } from './plan/prerequisites.js';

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
 * Sorts objects into apply order, and works out what each object needs (plan/prerequisites.ts). A workload also needs
 * tasd's own objects of the components that its component depends on. A webhook is registered after the objects that
 * it intercepts and that its own server needs, since they could not be written afterwards.
 */
export function toWaitables<T extends Omit<Waitable, 'needs'>>(
  entries: readonly T[],
  dependencies: ReadonlyMap<string, readonly string[]>,
): (T & Waitable)[] {
  const sorted = entries.toSorted((a, b) => byTier(a.object, b.object));
  const objects = sorted.map(({ object }) => object);
  const extensions = extensionsIn(objects);
  const [prerequisitesOf, foundationOf] = [
    prerequisiteFinder(objects),
    foundationFinder(objects, extensions),
  ];
  const builtIn = sorted.filter(({ custom, object }) => !custom && !runsPods(object));
  const ofDependencies = (component: string) =>
    builtIn
      .filter((each) => dependencies.get(component)?.includes(each.component))
      .map(({ object }) => object);
  const interceptedBy = (configuration: KubeObject) =>
    extensions
      .filter(({ registration }) => registration === configuration)
      .flatMap((extension) =>
        [...foundationOf(extension)].filter((each) => interceptsWrite(extension, each)),
      );
  return sorted.map((entry) => {
    const { component, object } = entry;
    const needs = [
      ...prerequisitesOf(object),
      ...(runsPods(object) ? ofDependencies(component) : []),
      ...(isWebhookConfiguration(object) ? interceptedBy(object) : []),
    ];
    return { ...entry, needs: uniq(needs).map(keyOf) };
  });
}
