import { uniqBy } from 'es-toolkit';
import { poolOf } from '../components/parts/pool.js';
import { withTargets } from '../components/parts/updater.js';
import { type Component, COMPONENTS, isUpdaterName } from '../components/registry.js';
import { layersOf, mergeLayers } from '../config/load.js';
import { poolsLeftAlone, type Site, sitesOf } from '../config/pools.js';
import { type Extra, type Spec, splitConfig } from '../config/spec.js';
import { arrange } from '../engine/plan/order.js';
import type { Part } from '../history/format.js';
import { declaredBy, partOfRun, withoutPools } from '../history/parts.js';
import type { Resource } from '../kube/kinds.js';
import { keyOf } from '../kube/objects.js';
import type { Facts } from '../platform/facts.js';
import { buildStack, isFor, type ReadStack } from '../stack/build.js';
import { scopeExtras } from '../stack/customise/extras.js';
import { dependenciesOf } from '../stack/selection.js';
import { isUpdater } from '../stack/updaters/recognise.js';
import type { RollbackBasis } from './observe/basis.js';
import type { ChangeRequest } from './request.js';
import type { Scope } from './scope.js';

// What a run wants: the objects to apply, and for each component the part to record. Nothing here reads or writes.

/** What a removal wants. */
export const NOTHING: ReadStack = { waitables: [], assumptions: [], extras: [] };

/** The pools, or the whole updaters, that must be told their kubelets' policy. */
export function sitesNeedingPolicy(
  { spec, pools, restoring }: ChangeRequest,
  { components, facts }: { components: readonly Component[]; facts: Facts },
): Site[] {
  return restoring
    ? []
    : components.flatMap((each) =>
        sitesOf(spec, each, pools).filter((site) => each.asksKubelets?.({ ...site, facts })),
      );
}

/** The objects that a spec gives. `served` are the API resources of the extras. */
export function fromSpec(
  { spec, pools }: ChangeRequest,
  components: readonly Component[],
  {
    facts,
    extras,
    served,
  }: { facts: Facts; extras: readonly Required<Extra>[]; served: readonly Resource[] },
  warn: (message: string) => void,
): ReadStack {
  const stack = buildStack(spec, components, facts, scopeExtras(extras, spec, served), warn);
  return { ...stack, waitables: stack.waitables.filter(({ object }) => isFor(pools, object)), extras };
}

/**
 * A part's objects, with the target policies noted on the updater's DaemonSets, where `maintain` reads them.
 * A revision of tasd 0.1.0 has them only in its settings.
 */
function objectsWithTargets(spec: Spec, component: Component, objects: Part['objects']): Part['objects'] {
  if (!component.updater) return objects;
  const [sites, leftAlone] = [sitesOf(spec, component), poolsLeftAlone(spec)];
  return objects.map(({ object, ...rest }) => {
    const site = isUpdater(object) && sites.find(({ pool }) => pool?.name === poolOf(object));
    const metadata = site ? withTargets(object.metadata, site.shared, leftAlone) : object.metadata;
    return { ...rest, object: { ...object, metadata } };
  });
}

/** A revision's own objects, so that a rollback gives the same images whichever tasd runs it. */
export function fromRevision(
  spec: Spec,
  components: readonly Component[],
  parts: ReadonlyMap<string, Part>,
): ReadStack {
  const entries = components.flatMap((each) =>
    objectsWithTargets(spec, each, parts.get(each.name)?.objects ?? []),
  );
  const extras = components.flatMap(({ name }) =>
    (parts.get(name)?.extras ?? []).map((object) => ({ component: name, object })),
  );
  const dependencies = new Map(components.map((each) => [each.name as string, dependenciesOf(each, spec)]));
  return {
    waitables: arrange(
      uniqBy(entries, ({ object }) => keyOf(object)),
      dependencies,
    ),
    assumptions: [],
    extras,
  };
}

/** The request that gives a revision's objects again. */
export function rollbackRequest(
  { options, fleetRun }: Pick<ChangeRequest, 'options' | 'fleetRun'>,
  { current, chosen, target, parts, installed }: RollbackBasis,
): ChangeRequest {
  // Where the revision's own updater is unknown, the present one must not go.
  const isUnknown = (name: string) =>
    target.unrecorded.some((each) => each === name || (isUpdaterName(each) && isUpdaterName(name)));
  const retiring = installed.filter((name) => name !== 'api' && !parts.has(name) && !isUnknown(name));
  return {
    spec: splitConfig(mergeLayers(layersOf(), declaredBy(parts).settings)).spec,
    options,
    fleetRun,
    named: COMPONENTS.filter(({ name }) => parts.has(name)),
    provenance: { fromFile: false, paths: [], basedOn: current ? [current, chosen] : undefined },
    restoring: { target, parts, retiring },
  };
}

/** What a deploy or a rollback declares for each of its components. */
export function declaredParts(
  { spec, pools, restoring }: ChangeRequest,
  components: readonly Component[],
  stack: ReadStack,
  { implied }: Scope,
): Map<string, Part> {
  const partOf = (component: Component): Part => {
    const part = partOfRun(component, spec, stack, implied.includes(component.name), pools);
    return { ...part, settings: restoring?.parts.get(component.name)?.settings ?? part.settings };
  };
  return new Map(components.map((component) => [component.name, partOf(component)]));
}

/** What a removal of pools leaves of the stored parts of the updaters that stay. */
export function remainingParts(
  { named, pools = [] }: Scope,
  stored: ReadonlyMap<string, Part | undefined>,
): Map<string, Part> {
  return new Map(
    named.flatMap((name) => {
      const part = stored.get(name);
      return part ? [[name, withoutPools(part, pools)] as const] : [];
    }),
  );
}
