import { omit, omitBy, union } from 'es-toolkit';
import { all } from '../../base/errors.js';
import { checkPermissions, listingMissing } from '../../engine/plan/permissions.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { isUpdaterName } from '../../stack/components/registry.js';
import { DEFAULT_CONFIG } from '../../stack/config/config.js';
import { poolOfSetting } from '../../stack/config/pools.js';
import { listInstalled } from '../../stack/installed.js';
import { historyNeeds } from '../../stack/rights.js';
import { POOL_RECORD } from '../../stack/updaters/pool-record.js';
import { deleteChunks, findPart, readPart, unusedChunks } from './chunks.js';
import { currentOf, noHistory, type Part, type PartRef, type Revision } from './format.js';
import { masked } from './masking.js';
import { migrate } from './migration.js';
import { type Substitute, withGoodParts } from './outcomes.js';
import { readHistory, readIndex, writeIndex } from './store.js';

/** A revision's parts by component. Without `secrets`, the values of their Secrets are masked. */
export async function readParts(api: Api, { parts }: Revision, secrets: boolean): Promise<Map<string, Part>> {
  const read = async ([name, ref]: [string, PartRef]) => {
    const part = await readPart(api, name, ref);
    return [name, secrets ? part : masked(part)] as const;
  };
  return withoutCopiedPools(api, new Map(await all(Object.entries(parts).map(read))));
}

/**
 * Drops the copy of the pools that tasd 0.2.0 stored in the scheduler's part, since the copy lacks the pools' targets.
 * The copy is kept only if there is neither an updater's part nor a record of the pools.
 */
async function withoutCopiedPools(api: Api, parts: Map<string, Part>): Promise<Map<string, Part>> {
  const scheduler = parts.get('scheduler');
  if (!scheduler || !Object.keys(scheduler.settings).some(poolOfSetting)) return parts;
  if (![...parts.keys()].some(isUpdaterName) && !(await api.get(POOL_RECORD))) return parts;
  const settings = omitBy(scheduler.settings, (_value, path) => !!poolOfSetting(path));
  return new Map([...parts, ['scheduler', { ...scheduler, settings }]]);
}

/** A `.catch` handler for a read of the history. It replaces a 403 by a list of the missing rights for the history. */
export function listingHistoryRights(api: Api, verbs?: string): (error: unknown) => Promise<never> {
  return listingMissing(() => checkPermissions(api, historyNeeds(verbs)));
}

/** Reads the installed scheduler's profile name from its stored part. It falls back to the default name. */
export async function readProfileName(api: Api): Promise<string> {
  const ref = currentOf((await readIndex(api)).revisions)?.parts.scheduler;
  const name =
    ref &&
    (await findPart(api, 'scheduler', ref).catch(when([403], undefined)))?.settings['scheduler.profileName'];
  return typeof name === 'string' ? name : DEFAULT_CONFIG.scheduler.profileName;
}

/** The config that the cluster was last given. */
export interface CurrentConfig {
  readonly revision?: Revision;
  readonly parts: ReadonlyMap<string, Part>;
  /** The components that are installed, but whose config no revision records. */
  readonly unrecorded: readonly string[];
}

/** Reads the current revision and its parts. A component's part counts even if someone deleted its inventory. */
export async function readCurrent(api: Api, secrets: boolean): Promise<CurrentConfig> {
  const [{ revisions }, installed] = await all([readHistory(api), listInstalled(api)]);
  const revision = currentOf(revisions);
  const parts = revision ? await readParts(api, revision, secrets) : new Map<string, Part>();
  // A revision drops an updater's part before the run deletes the updater, and that run may have failed. Such an updater
  // is still installed, but does not count as unrecorded.
  const wasDropped = (name: string) =>
    !revision?.unrecorded.includes(name) && revisions.some((each) => name in each.parts);
  return { revision, parts, unrecorded: installed.filter((name) => !parts.has(name) && !wasDropped(name)) };
}

/**
 * The installed config, for --reuse-config. Without `secrets`, the values of its Secrets are masked.
 * It is read before the lock, so the run must prove it unchanged once it holds the lock.
 */
export async function readInstalledConfig(api: Api, secrets: boolean): Promise<Required<CurrentConfig>> {
  const { revision, ...rest } = await readCurrent(api, secrets).catch(listingHistoryRights(api, 'get list'));
  if (!revision) throw noHistory();
  return { ...rest, revision };
}

/** The revision that a rollback returns to, with what is installed now. */
export interface RollbackDestination {
  readonly current?: Revision;
  /** The revision as it is stored. */
  readonly chosen: Revision;
  /** The chosen revision, with the last good parts in place of its unproven parts. */
  readonly target: Revision;
  readonly substitutes: readonly Substitute[];
  /** The target's parts. */
  readonly parts: ReadonlyMap<string, Part>;
  readonly installed: readonly string[];
}

/**
 * Reads the revision that a rollback returns to. `choose` picks it, or returns undefined if there is nothing to do. The
 * revision is read before the lock, so the run must prove it unchanged once it holds the lock.
 */
export function readRollbackDestination(
  api: Api,
  choose: (revisions: readonly Revision[]) => Revision | undefined,
): Promise<RollbackDestination | undefined> {
  const read = async () => {
    const [{ revisions }, installed] = await all([readHistory(api), listInstalled(api)]);
    const chosen = choose(revisions);
    if (!chosen) return undefined;
    const { restored: target, substitutes } = withGoodParts(revisions, chosen);
    const parts = await readParts(api, target, true);
    if (parts.size === 0) throw noHistory(`the components of revision ${target.revision}`);
    return { current: currentOf(revisions), chosen, target, substitutes, parts, installed };
  };
  return read().catch(listingHistoryRights(api));
}

/**
 * Deletes the stored parts of the given components, if they are gone. It deletes the whole history if no component is
 * left.
 */
export async function deleteHistoryOf(api: Writer, components: readonly string[]): Promise<void> {
  const [read, installed] = await all([readHistory(api), listInstalled(api)]);
  const gone = components.filter((name) => !installed.includes(name));
  const current = currentOf(read.revisions);
  const removed = gone.filter((name) => current?.parts[name]);
  const without = (each: Revision): Revision => ({
    ...each,
    ...(each.revision === current?.revision &&
      removed.length > 0 && { removedSince: union(each.removedSince ?? [], removed) }),
    outcome: each.outcome === 'pending' ? 'failed' : each.outcome,
    parts: omit(each.parts, gone),
    unrecorded: [...each.unrecorded, ...gone.filter((name) => name in each.parts)],
  });
  // A component with a part still counts as installed, since someone may have deleted only its inventory. The `api` part
  // does not count, since it may stand for someone else's CRD.
  const recorded = Object.keys(current?.parts ?? {});
  const goesOn = installed.length > 0 || recorded.some((name) => name !== 'api' && !gone.includes(name));
  const history = goesOn ? await migrate(api, read) : read;
  const left = await writeIndex(api, history, (revisions) => (goesOn ? revisions.map(without) : []));
  await deleteChunks(api, unusedChunks(history.chunks, left.revisions));
}
