import { omitBy, pickBy, uniq, uniqBy } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { valueOf, valueOr } from '../../base/fact.js';
import { count } from '../../base/text.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { type Change, writes } from '../../engine/plan/change.js';
import { tierOf } from '../../engine/plan/order.js';
import { ownerOf } from '../../engine/state/ownership.js';
import { isInstalled } from '../../engine/state/recovery.js';
import { describe, keyOf } from '../../kube/objects.js';
import { isUpdaterName } from '../../stack/components/registry.js';
import { DEFAULT_CONFIG } from '../../stack/config/config.js';
import { poolOfSetting } from '../../stack/config/pools.js';
import { isPoolRecord } from '../../stack/updaters/pool-record.js';
import { currentOf, type Draft, type Part, type Revision } from '../revisions/format.js';
import { changedSecrets } from '../revisions/masking.js';
import {
  becameObject,
  describeChanges,
  digestOf,
  INSTALL_SETTINGS,
  shortenChanges,
  withoutPools,
} from '../revisions/parts.js';
import type { ClusterState } from './cluster-state.js';
import type { ChangeRequest } from './request.js';
import type { Scope } from './scope.js';

// The only code that drafts a revision, for a deploy, a rollback and a removal of pools alike.

/** All that a revision is drafted from. */
export interface RevisionInput {
  readonly request: Pick<
    ChangeRequest,
    'spec' | 'named' | 'provenance' | 'fleetRun' | 'restoring' | 'removing'
  >;
  readonly scope: Scope;
  readonly changeSet: ChangeSet;
  readonly current?: Revision;
  readonly distribution?: Revision['distribution'];
  /** The current revision's parts for the components that the run affects. */
  readonly stored: ReadonlyMap<string, Part | undefined>;
  /** What the run declares for each of its components. */
  readonly declared: ReadonlyMap<string, Part>;
  /** The components that have an inventory, or may have one, or whose updater runs. */
  readonly installed: readonly string[];
}

/** Gathers what a revision is drafted from. Returns undefined if the history or a stored part may not be read. */
export function revisionInputOf(
  request: ChangeRequest,
  state: ClusterState,
  changeSet: ChangeSet,
): RevisionInput | undefined {
  const { history, stored, inventories, updaters, scope, declared } = state;
  if (!history.known || !stored.known) return undefined;
  const running = valueOr(updaters, []).flatMap((live) => ownerOf(live) ?? []);
  const installed = [...inventories]
    .filter(([name, inventory]) => !inventory || isInstalled(inventory) || running.includes(name))
    .map(([name]) => name);
  return {
    request,
    scope,
    changeSet,
    current: currentOf(history.value.revisions),
    distribution: state.distribution,
    stored: stored.value,
    declared,
    installed,
  };
}

/**
 * A component's part after the run. It is the declared part, plus what the run keeps of the stored part: the pools
 * outside the run, or the other objects of a component that is deployed only as a dependency.
 */
export function partAfter({ scope, stored }: RevisionInput, name: string, declared: Part): Part {
  const [old, isImplied] = [stored.get(name), scope.implied.includes(name)];
  const pools = isUpdaterName(name) ? scope.pools : undefined;
  const earlier = old && pools ? withoutPools(old, pools) : isImplied ? old : undefined;
  const stays = (path: string) =>
    (isImplied && INSTALL_SETTINGS.test(path)) || (!!pools && !!poolOfSetting(path));
  // A run with --pool also declares the pools with `updater: none`, but must not change their recorded settings.
  const isRecorded = (path: string) =>
    !!pools && `pools.${poolOfSetting(path) ?? ''}.updater` in (earlier?.settings ?? {});
  return {
    settings: {
      ...pickBy(earlier?.settings ?? {}, (_value, path) => stays(path)),
      ...omitBy(declared.settings, (_value, path) => isRecorded(path)),
    },
    extras: uniqBy([...declared.extras, ...(earlier?.extras ?? [])], keyOf),
    objects: uniqBy([...declared.objects, ...(earlier?.objects ?? [])], ({ object }) => keyOf(object)),
  };
}

/** Whether a component's stored part stays unchanged: it is only a dependency, and none of its objects is written. */
export function keepsStoredPart({ scope, changeSet, current }: RevisionInput, name: string): boolean {
  const isWritten = changeSet.changes.some(
    (change) => change.waitable.component === name && writes(change) && !isPoolRecord(change.manifest),
  );
  return scope.implied.includes(name) && current?.parts[name] !== undefined && !isWritten;
}

/**
 * Whether the component keeps objects that neither the run nor a stored part describes. Its part is then not stored,
 * since a later --reuse-config would delete those objects.
 */
function isPartial({ scope, changeSet, stored }: RevisionInput, name: string, part: Part): boolean {
  const listed = changeSet.inventories.find(({ component }) => component === name)?.content.members ?? [];
  const members = listed.filter((ref) => !isPoolRecord(ref));
  const outOfScope = new Set(changeSet.outOfScope.map(({ ref }) => keyOf(ref)));
  const described = new Set(part.objects.map(({ object }) => keyOf(object)));
  const stays = (key: string) => scope.implied.includes(name) || outOfScope.has(key);
  return !stored.get(name) && members.map(keyOf).some((key) => stays(key) && !described.has(key));
}

/**
 * Whether a component's config counts as coming from a file. Once it does, it goes on doing so until --reset-config,
 * even if a later run repeats the file's settings as flags.
 */
function isFromFile(
  { request: { provenance, restoring }, current, stored }: RevisionInput,
  name: string,
): boolean {
  if (restoring) return restoring.target.parts[name]?.fromFile ?? false;
  const wasProtected = !!current?.parts[name]?.fromFile && stored.get(name)?.settings.protect !== false;
  return provenance.fromFile || (wasProtected && !provenance.resets);
}

/** Describes how a part differs from the stored part. The result is empty only if they are the same. */
function differences({ current, stored }: RevisionInput, name: string, part: Part): string[] {
  const [ref, old] = [current?.parts[name], stored.get(name)];
  // The digest leaves the Secrets' values out.
  const secrets = (old ? changedSecrets(old, part) : []).map((secret) => `${describe(secret)} changed`);
  if (old && ref?.digest === digestOf(part) && secrets.length === 0) return [];
  const found = [...(ref && !old ? [] : describeChanges(name, old, part)), ...secrets];
  return found.length > 0 ? found : [`${name}'s objects changed`];
}

/** The objects that the run takes over from other components, each with the component that had it. */
export function movedExtras(changes: readonly Change[]): { component: string; key: string }[] {
  return changes.flatMap(({ waitable, live }) => {
    const owner = live && ownerOf(live);
    return owner && owner !== waitable.component && !waitable.shared
      ? { component: owner, key: keyOf(live) }
      : [];
  });
}

/** A part without the objects that other components take over. */
export function partWithout(part: Part, moved: readonly { key: string }[]): Part {
  if (moved.length === 0) return part;
  const objects = part.objects.filter(({ object }) => !moved.some(({ key }) => key === keyOf(object)));
  const extras = part.extras.filter((extra) => objects.some(({ object }) => becameObject(extra, object)));
  return { ...part, objects, extras };
}

/** Takes each moved extra out of its old component's part, even if that component is outside the run. */
function withoutMoved(
  { changeSet, stored }: RevisionInput,
  { parts, fresh }: Pick<Draft, 'parts' | 'fresh'>,
): Draft['fresh'] {
  const result = new Map(fresh);
  for (const [name, moved] of groupBy(movedExtras(changeSet.changes), ({ component }) => component)) {
    const { part, fromFile } = fresh.get(name) ?? {
      part: parts[name] && stored.get(name),
      fromFile: !!parts[name]?.fromFile,
    };
    if (part) result.set(name, { part: partWithout(part, moved), fromFile });
  }
  return result;
}

/**
 * Whether the new revision drops a component's part. A part is dropped when its component is removed, but not when
 * someone deletes the inventory. An updater's part is also dropped if nothing of that updater is left and the run
 * deploys another updater.
 */
function isDropped({ scope, installed, declared }: RevisionInput, name: string): boolean {
  const isReplaced = isUpdaterName(name) && !scope.pools && [...declared.keys()].some(isUpdaterName);
  return scope.retiring.includes(name) || (isReplaced && !declared.has(name) && !installed.includes(name));
}

/** Whether the run includes everything that the current revision changed, and so can decide that revision's outcome. */
function coversCurrent({ current, scope: { pools }, declared }: RevisionInput): boolean {
  if (pools) return current?.pools?.every((pool) => pools.includes(pool)) ?? false;
  const parts = Object.entries(current?.parts ?? {});
  const own = parts.filter(([, { revision }]) => revision === current?.revision);
  return (own.length > 0 ? own : parts).every(([name]) => declared.has(name));
}

/**
 * The number of objects that the run writes or deletes. A namespace or CRD to delete does not count, since every run
 * may end up keeping it.
 */
function countChanged({ changes, prune }: ChangeSet): number {
  return (
    changes.filter(writes).length + prune.targets.filter(({ live }) => tierOf(live) !== 'container').length
  );
}

export function draftRevision(input: RevisionInput): Draft {
  const { request, scope, changeSet, current, declared, installed } = input;
  const before = Object.entries(current?.parts ?? {});
  const parts = Object.fromEntries(before.filter(([name]) => !isDropped(input, name)));
  const fresh = new Map<string, { part: Part; fromFile: boolean }>();
  // The inventory of a removed component stays for as long as it lists kept objects.
  const changes = changeSet.prune.removedInventories
    .filter(isInstalled)
    .map(({ component }) => `${component} removed`);
  for (const [name, own] of declared) {
    const [part, ref] = [partAfter(input, name, own), parts[name]];
    if (keepsStoredPart(input, name) || isPartial(input, name, part)) continue;
    const [found, fromFile] = [differences(input, name, part), isFromFile(input, name)];
    changes.push(...found);
    if (found.length > 0) fresh.set(name, { part, fromFile });
    else if (ref && fromFile && !ref.fromFile) {
      parts[name] = { ...ref, fromFile };
      changes.push(`${name} declared in a file`);
    }
  }
  const changed = countChanged(changeSet);
  const { keep } = request.spec.history;
  const rollbackTo = request.restoring?.target.revision;
  const summary = shortenChanges(changes.length > 0 ? changes : [`${count(changed, 'object')} put right`]);
  const present = uniq([...installed, ...declared.keys()]).filter((name) => !scope.retiring.includes(name));
  return {
    parts,
    fresh: withoutMoved(input, { parts, fresh }),
    unrecorded: present.filter((name) => !(name in parts) && !fresh.has(name)),
    changes: rollbackTo ? [`rollback to ${rollbackTo}`, ...summary] : summary,
    rollbackTo,
    fleetRun: request.fleetRun && valueOf(request.fleetRun),
    pools: scope.pools && [...scope.pools],
    distribution: input.distribution,
    isNew: changed > 0 || changes.length > 0 || Object.keys(parts).length < before.length,
    coversCurrent: coversCurrent(input),
    included: [...declared.keys()],
    written: uniq(changeSet.changes.filter(writes).map(({ waitable }) => waitable.component)),
    keep: keep === DEFAULT_CONFIG.history.keep ? undefined : keep,
  };
}

/**
 * Drafts the run's revision, if it has one. A removal of whole components has no revision. Neither has a run that
 * installs nothing and only uses someone else's CRD.
 */
export function revisionOf(input: RevisionInput): Draft | undefined {
  const { request, scope, current, installed, changeSet } = input;
  const installs = installed.length > 0 || changeSet.changes.some(({ verb }) => verb !== 'borrow');
  return (request.removing ? scope.pools && current : installs) ? draftRevision(input) : undefined;
}
