import { pickBy, uniqBy } from 'es-toolkit';
import { all, findingsOf } from '../base/errors.js';
import { count } from '../base/text.js';
import { COMPONENT_NAMES } from '../components/registry.js';
import { poolOfSetting } from '../config/pools.js';
import type { ChangeSet } from '../engine/plan/change-set.js';
import { writes } from '../engine/plan/change.js';
import { stageOf } from '../engine/plan/order.js';
import { appliedPart } from '../engine/state/managed-fields.js';
import { asWritten } from '../engine/state/ownership.js';
import type { Api } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import { is, SECRET } from '../kube/kinds.js';
import { describe, keyOf } from '../kube/objects.js';
import { currentOf, type Part, type Revision } from './format.js';
import type { Provenance } from './guards.js';
import { listInstalled } from './installed.js';
import { differInSecrets } from './masking.js';
import { describeChanges, digestOf, fewOf, gave, OF_THE_INSTALL, withoutPools } from './parts.js';
import { type History, readPart } from './store.js';

/** A component's part in the run, beside the one that it replaces. */
interface Entry {
  readonly part: Part;
  readonly implied: boolean;
  /** The run is about these of its pools alone. */
  readonly pools?: readonly string[];
  /** Read only where it differs, or has Secrets. */
  readonly old?: Part;
}

/** What a run knows of the history while it is being planned. */
export interface Past {
  /** Absent if the user may not read it. */
  readonly history?: History;
  readonly entries: ReadonlyMap<string, Entry>;
  /** The parts of the components that the run removes. */
  readonly retired: ReadonlyMap<string, Part>;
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
    if (!ref || (part && !ref.secretChunks && ref.digest === digestOf(part))) return undefined;
    return readPart(api, name, ref, part !== undefined).catch((error: unknown) => {
      if (findingsOf(error)[0]?.reason !== 'DamagedHistory') throw error;
      return undefined;
    });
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
    retired: new Map(retired.flatMap(([name, part]) => (part ? [[name, part]] : []))),
  };
}

/** The part with what stays although the run does not declare it: spared volumes, other pools, and an implied component's extras. */
export function withRemains(name: string, { part, old, implied, pools }: Entry, { prune }: ChangeSet): Part {
  const volumes = prune.targets
    .filter(({ component, keep }) => component === name && keep)
    .map(({ live }) => asWritten(appliedPart(live)));
  // An extra that leaves its namespace open stands for the volume only while the component stays where it is.
  const stays = old?.settings[`${name}.namespace`] === part.settings[`${name}.namespace`];
  const declared = volumes.map(
    (volume) =>
      old?.extras.find((extra) => keyOf(extra) === keyOf(volume)) ??
      old?.extras.find((extra) => stays && gave(extra, volume)) ??
      volume,
  );
  const earlier = old && pools ? withoutPools(old, pools) : implied ? old : undefined;
  return {
    settings: {
      ...pickBy(
        earlier?.settings ?? {},
        (_value, path) => (implied && OF_THE_INSTALL.test(path)) || (!!pools && !!poolOfSetting(path)),
      ),
      ...part.settings,
    },
    extras: uniqBy([...part.extras, ...(earlier?.extras ?? []), ...declared], keyOf),
    objects: uniqBy(
      [
        ...part.objects,
        ...(earlier?.objects ?? []),
        ...volumes.map((object) => ({ component: name, object })),
      ],
      ({ object }) => keyOf(object),
    ),
  };
}

export function draftRevision(past: Past, changeSet: ChangeSet, { fromFile, basedOn }: Provenance): Draft {
  const current = currentOf(past.history?.revisions ?? []);
  const stored = Object.entries(current?.parts ?? {});
  const carried = stored.filter(([name]) => past.others.includes(name) || past.entries.has(name));
  const parts = Object.fromEntries(carried);
  const fresh = new Map<string, { part: Part; fromFile: boolean }>();
  const written = changeSet.changes.filter(writes);
  const changes = changeSet.prune.ending.map(({ component }) => `${component} removed`);
  for (const [name, entry] of past.entries) {
    const [part, ref] = [withRemains(name, entry, changeSet), parts[name]];
    const own = written.filter(({ waitable }) => waitable.component === name);
    const keys = new Set(part.objects.map(({ object }) => keyOf(object)));
    const members = changeSet.inventories.find(({ component }) => component === name)?.content.members ?? [];
    // Of a component that only comes along, the run may not know all.
    if (entry.implied && (ref ? own.length === 0 : !members.every((member) => keys.has(keyOf(member)))))
      continue;
    const sparesVolumes = changeSet.prune.targets.some(({ component, keep }) => component === name && keep);
    const filed = fromFile || sparesVolumes || (basedOn !== undefined && !!ref?.fromFile);
    // The digest leaves the Secrets' values out, and a user may not be able to read the stored ones.
    const secrets = own.filter(({ manifest }) => is(manifest, SECRET));
    const sameSecrets =
      secrets.length === 0 &&
      !(entry.old && differInSecrets(entry.old, part)) &&
      (current?.outcome === 'deployed' || !ref?.secretChunks);
    if (ref?.digest === digestOf(part) && sameSecrets) {
      parts[name] = { ...ref, fromFile: filed || ref.fromFile };
      if (filed && !ref.fromFile) changes.push(`${name} declared in a file`);
      continue;
    }
    fresh.set(name, { part, fromFile: filed });
    const found = [
      ...(ref && !entry.old ? [] : describeChanges(name, entry.old, part)),
      ...secrets.flatMap(({ live }) => (ref && live ? `${describe(live)} changed` : [])),
    ];
    changes.push(...(found.length > 0 ? found : [`${name}'s objects changed`]));
  }
  const changed =
    written.length +
    changeSet.prune.targets.filter(({ keep, live }) => !keep && stageOf(live) !== 'container').length;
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
