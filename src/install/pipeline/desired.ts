import { uniqBy } from 'es-toolkit';
import { toWaitables } from '../../engine/waitable.js';
import type { Resource } from '../../kube/kinds.js';
import { keyOf } from '../../kube/objects.js';
import { buildStack, isFor, type ReadStack, recordEntries } from '../../stack/build.js';
import { type Component, COMPONENTS, isUpdaterName } from '../../stack/components/registry.js';
import { layersOf, mergeLayers } from '../../stack/config/load.js';
import { type Extra, type Spec, splitConfig } from '../../stack/config/spec.js';
import { scopeExtras } from '../../stack/customise/extras.js';
import type { Facts } from '../../stack/platform/facts.js';
import { dependenciesOf } from '../../stack/selection.js';
import { poolChangeOf, recordOf, type Surroundings } from '../../stack/updaters/pool-changes.js';
import type { Part } from '../revisions/format.js';
import type { RollbackDestination } from '../revisions/installed.js';
import { declaredBy, partOfRun, withoutPools } from '../revisions/parts.js';
import type { Records } from './observe/records.js';
import type { ChangeRequest } from './request.js';
import type { Scope } from './scope.js';
import { poolsFoundIn } from './surroundings.js';

// What a run wants: the objects to apply, and for each component the part to record. Nothing here reads or writes.

/**
 * A removal wants no object, with one exception. tasd 0.2.0 noted the pools in each updater's inventory.
 * A removal that deletes such an inventory, and leaves the API, first moves the pools into their record.
 */
export function fromRemoval({ spec, options, named }: ChangeRequest, records: Records): ReadStack {
  const { poolRecord, inventories } = records;
  const deletesNotes = !options.orphan && named.some(({ name }) => inventories.get(name)?.content.notes);
  const movesPools = !poolRecord && deletesNotes && !named.some(({ name }) => name === 'api');
  const record = movesPools ? recordOf(poolsFoundIn(records), spec) : undefined;
  return {
    waitables: toWaitables(recordEntries(record, COMPONENTS), new Map()),
    assumptions: [],
    extras: [],
  };
}

/** The objects that a spec gives. `served` are the API resources of the extras. */
export function fromSpec(
  { spec, pools }: ChangeRequest,
  components: readonly Component[],
  {
    facts,
    extras,
    served,
    surroundings,
  }: {
    facts: Facts;
    extras: readonly Required<Extra>[];
    served: readonly Resource[];
    surroundings: Surroundings;
  },
  warn: (message: string) => void,
): ReadStack {
  const stack = buildStack(spec, components, facts, scopeExtras(extras, spec, served), warn, {
    surroundings,
  });
  return { ...stack, waitables: stack.waitables.filter(({ object }) => isFor(pools, object)), extras };
}

/** A revision's own objects, so that a rollback gives the same images whichever tasd runs it. The record of the pools follows from them. */
export function fromRevision(
  spec: Spec,
  components: readonly Component[],
  parts: ReadonlyMap<string, Part>,
  surroundings: Surroundings,
): ReadStack {
  const stored = components.flatMap(({ name }) => parts.get(name)?.objects ?? []);
  const entries = [...stored, ...recordEntries(poolChangeOf(spec, stored, surroundings).record, components)];
  const extras = components.flatMap(({ name }) =>
    (parts.get(name)?.extras ?? []).map((object) => ({ component: name, object })),
  );
  const dependencies = new Map(components.map((each) => [each.name as string, dependenciesOf(each, spec)]));
  return {
    waitables: toWaitables(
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
  { current, chosen, target, parts, installed }: RollbackDestination,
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
