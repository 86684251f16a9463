import { uniqBy } from 'es-toolkit';
import { toWaitables } from '../../engine/waitable.js';
import type { Resource } from '../../kube/kinds.js';
import { keyOf } from '../../kube/objects.js';
import { belongsToPools, buildStack, recordEntries, type StackWithExtras } from '../../stack/build.js';
import { type Component, COMPONENTS, isUpdaterName } from '../../stack/components/registry.js';
import { layersOf, mergeLayers } from '../../stack/config/load.js';
import { type Extra, type Spec, splitConfig } from '../../stack/config/spec.js';
import { scopeExtras } from '../../stack/customise/extras.js';
import type { Facts } from '../../stack/platform/facts.js';
import { dependenciesOf } from '../../stack/selection.js';
import { type InstalledUpdaters, poolChangeOf, recordOf } from '../../stack/updaters/pool-changes.js';
import type { Part } from '../revisions/format.js';
import type { RollbackDestination } from '../revisions/installed.js';
import { declaredBy, partOfRun, withoutPools } from '../revisions/parts.js';
import type { Records } from './observe/records.js';
import type { ChangeRequest } from './request.js';
import type { Scope } from './scope.js';
import { poolsFoundIn } from './installed-updaters.js';

// What a run wants: the objects to apply, and for each component the part to record. Nothing here reads or writes.

/**
 * The objects that a removal wants. There are none, with one exception. tasd 0.2.0 noted the pools in each updater's
 * inventory. If a removal deletes an inventory with such notes and leaves the `api` component, it first writes the
 * pools to the record of the pools.
 */
export function fromRemoval({ spec, options, named }: ChangeRequest, records: Records): StackWithExtras {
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

/** Builds the wanted objects from a spec. `served` holds the API resources of the extras. */
export function fromSpec(
  { spec, pools }: ChangeRequest,
  components: readonly Component[],
  {
    facts,
    extras,
    served,
    installedUpdaters,
  }: {
    facts: Facts;
    extras: readonly Required<Extra>[];
    served: readonly Resource[];
    installedUpdaters: InstalledUpdaters;
  },
  warn: (message: string) => void,
): StackWithExtras {
  const stack = buildStack(spec, components, facts, scopeExtras(extras, spec, served), warn, {
    installedUpdaters,
  });
  return {
    ...stack,
    waitables: stack.waitables.filter(({ object }) => belongsToPools(pools, object)),
    extras,
  };
}

/**
 * Takes the wanted objects from a revision's stored parts, so that a rollback gives the same images with any version of
 * tasd. The record of the pools is not stored, and is derived from these objects.
 */
export function fromRevision(
  spec: Spec,
  components: readonly Component[],
  parts: ReadonlyMap<string, Part>,
  installedUpdaters: InstalledUpdaters,
): StackWithExtras {
  const stored = components.flatMap(({ name }) => parts.get(name)?.objects ?? []);
  const entries = [
    ...stored,
    ...recordEntries(poolChangeOf(spec, stored, installedUpdaters).record, components),
  ];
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

/** Builds the request that restores a revision's objects. */
export function rollbackRequest(
  { options, fleetRun }: Pick<ChangeRequest, 'options' | 'fleetRun'>,
  { current, chosen, target, parts, installed }: RollbackDestination,
): ChangeRequest {
  // A component that the revision lists as unrecorded is not removed. If that is an updater, no updater is removed.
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

/** The part that a deploy or a rollback declares for each of its components. */
export function declaredParts(
  { spec, pools, restoring }: ChangeRequest,
  components: readonly Component[],
  stack: StackWithExtras,
  { implied }: Scope,
): Map<string, Part> {
  const partOf = (component: Component): Part => {
    const part = partOfRun(component, spec, stack, implied.includes(component.name), pools);
    return { ...part, settings: restoring?.parts.get(component.name)?.settings ?? part.settings };
  };
  return new Map(components.map((component) => [component.name, partOf(component)]));
}

/** The stored parts of the updaters that outlast a removal of pools, without the removed pools. */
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
