import { pickBy, uniqBy } from 'es-toolkit';
import { all } from '../base/errors.js';
import { count } from '../base/text.js';
import { COMPONENT_NAMES } from '../components/registry.js';
import { poolOfSetting } from '../config/pools.js';
import type { ChangeSet } from '../engine/plan/change-set.js';
import { writes } from '../engine/plan/change.js';
import { stageOf } from '../engine/plan/order.js';
import type { Api } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import { describe, keyOf } from '../kube/objects.js';
import { findPart, isStored } from './chunks.js';
import { currentOf, type Part, type Revision } from './format.js';
import type { Provenance } from './guards.js';
import { listInstalled } from './installed.js';
import { changedSecrets, hasSecrets } from './masking.js';
import { describeChanges, digestOf, fewOf, OF_THE_INSTALL, withoutPools } from './parts.js';
import type { History } from './store.js';

/** A component's part in the run, beside the one that it replaces. */
interface Entry {
  readonly part: Part;
  readonly implied: boolean;
  /** The run is about these of its pools alone. */
  readonly pools?: readonly string[];
  /** For a rollback: whether the part came from a config file. */
  readonly fromFile?: boolean;
  /** Read only where it differs, or has Secrets. */
  readonly old?: Part;
}

/** What a run knows of the history while it is being planned. */
export interface Past {
  /** Absent in a `diff` by a user who may not read it. */
  readonly history?: History;
  readonly entries: ReadonlyMap<string, Entry>;
  /** The parts of the components that the run removes, as far as they can be read. */
  readonly retired: ReadonlyMap<string, Part | undefined>;
  /** The installed components that the run is not about. */
  readonly others: readonly string[];
}

/** The revision that a run would record, and the parts that it must store for that. */
export interface Draft {
  readonly parts: Revision['parts'];
  readonly unrecorded: string[];
  readonly changes: string[];
  readonly fresh: ReadonlyMap<string, { readonly part: Part; readonly fromFile: boolean }>;
  /** Whether it differs from the current revision, or the run writes anything. */
  readonly isNew: boolean;
  /** Whether the run looks at every component that the current revision changed. */
  readonly coversCurrent: boolean;
}

/** A part that cannot be read is stored anew, so it only costs the comparison. */
export async function readPast(
  api: Api,
  history: History | undefined,
  parts: ReadonlyMap<string, Omit<Entry, 'old'>>,
  retiring: readonly string[],
): Promise<Past> {
  const stored = currentOf(history?.revisions ?? [])?.parts ?? {};
  const read = async (name: string, { part }: Partial<Entry> = {}) => {
    const ref = stored[name];
    if (!ref || (part && !hasSecrets(part) && ref.digest === digestOf(part))) return undefined;
    return findPart(api, name, ref);
  };
  const outside = COMPONENT_NAMES.filter((name) => !parts.has(name) && !retiring.includes(name));
  const [entries, retired, others] = await all([
    all([...parts].map(async ([name, entry]) => [name, { ...entry, old: await read(name, entry) }] as const)),
    all(retiring.map(async (name) => [name, await read(name)] as const)),
    history ? listInstalled(api, outside).catch(when([403], outside)) : [],
  ]);
  return {
    history,
    entries: new Map(entries),
    others,
    retired: new Map(retired),
  };
}

/** The part with what stays although the run does not declare it: other pools, and an implied component's extras. */
export function withRemains({ part, old, implied, pools }: Entry): Part {
  const earlier = old && pools ? withoutPools(old, pools) : implied ? old : undefined;
  const stays = (path: string) =>
    (implied && OF_THE_INSTALL.test(path)) || (!!pools && !!poolOfSetting(path));
  return {
    settings: { ...pickBy(earlier?.settings ?? {}, (_value, path) => stays(path)), ...part.settings },
    extras: uniqBy([...part.extras, ...(earlier?.extras ?? [])], keyOf),
    objects: uniqBy([...part.objects, ...(earlier?.objects ?? [])], ({ object }) => keyOf(object)),
  };
}

export function draftRevision(past: Past, changeSet: ChangeSet, { fromFile, resets }: Provenance): Draft {
  const current = currentOf(past.history?.revisions ?? []);
  const stored = Object.entries(current?.parts ?? {});
  const carried = stored.filter(([name]) => past.others.includes(name) || past.entries.has(name));
  const parts = Object.fromEntries(carried);
  const fresh = new Map<string, { part: Part; fromFile: boolean }>();
  const written = changeSet.changes.filter(writes);
  const changes = changeSet.prune.ending.map(({ component }) => `${component} removed`);
  for (const [name, entry] of past.entries) {
    const [part, ref] = [withRemains(entry), parts[name]];
    const own = written.filter(({ waitable }) => waitable.component === name);
    const keys = new Set(part.objects.map(({ object }) => keyOf(object)));
    const members = changeSet.inventories.find(({ component }) => component === name)?.content.members ?? [];
    // Of a component that only comes along, the run may not know all.
    if (entry.implied && (ref ? own.length === 0 : !members.every((member) => keys.has(keyOf(member)))))
      continue;
    // Flags that repeat what a file said do not end its protection.
    const staysFiled = !!ref?.fromFile && !resets && entry.old?.settings.protect !== false;
    const filed = entry.fromFile ?? (fromFile || staysFiled);
    // The digest leaves the Secrets' values out.
    const secrets = entry.old ? changedSecrets(entry.old, part) : [];
    const isIntact =
      ref && isStored(past.history?.chunks ?? [], name, ref) && (entry.old ?? !hasSecrets(part));
    if (isIntact && ref.digest === digestOf(part) && secrets.length === 0) {
      parts[name] = { ...ref, fromFile: filed || ref.fromFile };
      if (filed && !ref.fromFile) changes.push(`${name} declared in a file`);
      continue;
    }
    fresh.set(name, { part, fromFile: filed });
    const found = [
      ...(ref && !entry.old ? [] : describeChanges(name, entry.old, part)),
      ...secrets.map((secret) => `${describe(secret)} changed`),
    ];
    changes.push(...(found.length > 0 ? found : [`${name}'s objects changed`]));
  }
  const changed =
    written.length + changeSet.prune.targets.filter(({ live }) => stageOf(live) !== 'container').length;
  const itsOwn = stored.filter(([, { revision }]) => revision === current?.revision);
  const recorded = (name: string) => name in parts || fresh.has(name);
  return {
    parts,
    fresh,
    unrecorded: [...past.others, ...past.entries.keys()].filter((name) => !recorded(name)),
    changes: fewOf(changes.length > 0 ? changes : [`${count(changed, 'object')} put right`]),
    isNew: changed > 0 || changes.length > 0 || carried.length < stored.length,
    coversCurrent: (itsOwn.length > 0 ? itsOwn : stored).every(
      ([name]) => past.entries.has(name) && !past.entries.get(name)?.pools,
    ),
  };
}
