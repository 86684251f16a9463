import { differenceBy, intersectionBy, pick, sortBy, uniqBy } from 'es-toolkit';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod/mini';
import { failure, isExpected } from '../../base/errors.js';
import { parseJson, toJson } from '../../base/json.js';
import { VERSION } from '../../base/version.js';
import type { Api } from '../../kube/client/api.js';
import { ApiError, retryOnConflict, when } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { knownResource } from '../../kube/kinds.js';
import { recommendedLabels } from '../../kube/labels.js';
import { describe, groupKind, keyOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import type { ConfigMap } from '../../kube/types.js';
import { deleteBackup } from './canary-backup.js';
import { appliedPart } from './managed-fields.js';
import { describeOwner, ID_LABEL, inventoryName, RECORDS_NAMESPACE, setIdOf } from './ownership.js';
import { toDeleteRecord, toWriteRecord } from './warrants.js';

const FORMAT = 1;
const TOOLING = 'applyset.kubernetes.io/tooling';

const refSchema = z.object({
  apiVersion: z.string().check(z.regex(/^([a-z\d][-a-z\d.]*\/)?[a-z][-a-z\d]*$/)),
  kind: z.string(),
  namespace: z.optional(z.string().check(z.regex(/^[^/%.]*$/))),
  name: z.string().check(z.regex(/^(?!\.\.?$)[^/%]+$/)),
});
const changeSchema = z.object({
  component: z.string(),
  ref: refSchema,
  before: z.optional(z.custom<KubeObject>()),
});
const contentSchema = z.object({
  members: z.array(refSchema),
  /**
   * The members that a run has set out to prune, and may have deleted. They stay among the members, so that a rerun by
   * any release prunes the rest.
   */
  unwanted: z.optional(z.array(refSchema)),
  /** Objects that are no longer wanted, but were not deleted since no revision could restore them. They stay tasd's. */
  kept: z.optional(z.array(refSchema)),
  /** The Jobs with a TTL that have been run, each with a digest of its spec. */
  jobs: z.optional(z.record(z.string(), z.string())),
  /** The keys in `jobs` of the Jobs that no run saw complete. */
  unconfirmedJobs: z.optional(z.array(z.string())),
  /**
   * What tasd 0.2.0 stored about an updater's pools. A deploy of that updater writes the pool record and drops this.
   */
  notes: z.optional(z.record(z.string(), z.unknown())),
  /** A removal began and has not ended. */
  removing: z.optional(z.boolean()),
  /**
   * A canary began and was neither promoted nor undone. `unsaved` lists the changed objects whose old state is not in
   * `changes`. It is in the backup Secret (canary-backup.ts), if that exists.
   */
  canary: z.optional(
    z.object({
      nodes: z.array(z.string()),
      changes: z.array(changeSchema),
      unsaved: z.optional(z.array(refSchema)),
    }),
  ),
});

export type Content = z.output<typeof contentSchema>;

/** One object that a run wrote or deleted, and what it was before. */
export type JournalEntry = z.output<typeof changeSchema>;

/** The record of what tasd applied for one component: the parent of an ApplySet, which also lists its members. */
export interface Inventory {
  readonly component: string;
  readonly content: Content;
  /** The ConfigMap. It is absent if the component has no inventory, or if the inventory is `lost`. */
  readonly live?: ConfigMap;
  /** Someone deleted the ConfigMap, and `content` was rebuilt from the ownership marks on live objects. */
  readonly lost?: boolean;
}

/** Every object that an inventory lists, whether it is wanted or only kept. */
export function listedIn({ members, kept = [] }: Content): Ref[] {
  return [...members, ...kept];
}

/** The members that must exist. */
export function wantedMembers({ members, unwanted = [] }: Content): Ref[] {
  return differenceBy(members, unwanted, keyOf);
}

/** Whether a canary is still on trial. Once it has passed, its record has nothing left to undo. */
export function hasUnfinishedCanary({ content: { canary } }: Inventory): boolean {
  return !!canary && canary.changes.length + (canary.unsaved?.length ?? 0) > 0;
}

/** A stub of the inventory's ConfigMap, with only its kind, namespace and name. */
export function inventoryObject(component: string): KubeObject {
  return {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: inventoryName(component), namespace: RECORDS_NAMESPACE },
  };
}

function isInventory({ metadata: { labels, annotations } }: ConfigMap, component: string): boolean {
  return labels?.[ID_LABEL] === setIdOf(component) && !!annotations?.[TOOLING]?.startsWith('tasd/');
}

function decode(component: string, live: ConfigMap): Content {
  const { format = '', inventory = '' } = live.data ?? {};
  const subject = 'inventory';
  if (!isInventory(live, component)) {
    const message = `${describe(live)}, where tasd keeps its inventory, belongs to ${describeOwner(live)}.`;
    throw failure('NotOwned', message, 'Have its owner rename or remove it.', { subject });
  }
  if (Number(format) > FORMAT) {
    const message = `${describe(live)} was written by ${live.metadata.annotations?.[TOOLING] ?? ''} in format ${format}; this tasd (${VERSION}) reads format ${FORMAT}.`;
    throw failure('NewerFormat', message, 'Upgrade tasd.', { subject });
  }
  const content = Number(format) === FORMAT && z.safeParse(contentSchema, parseJson(inventory)).data;
  if (content) return content;
  const hint = 'Delete it and deploy again with the same config; tasd recognises its objects by their marks.';
  throw failure('DamagedInventory', `The inventory ${describe(live)} is damaged.`, hint, { subject });
}

function encode(component: string, content: Content): ConfigMap {
  const sorted = (refs: readonly Ref[]) => sortBy(uniqBy(refs.map(refOf), keyOf), [keyOf]);
  const members = sorted(content.members);
  const kept = sorted(differenceBy(content.kept ?? [], members, keyOf));
  const unwanted = intersectionBy(members, content.unwanted ?? [], keyOf);
  const listed = [...members, ...kept];
  const jobs = pick(content.jobs ?? {}, members.map(keyOf));
  const unconfirmedJobs = Object.keys(jobs).filter((key) => content.unconfirmedJobs?.includes(key));
  const notes = pick(content.notes ?? {}, members.map(keyOf));
  const joined = (values: string[]) => [...new Set(values)].sort().join(',');
  const namespaces = listed.flatMap(({ namespace }) =>
    namespace && namespace !== RECORDS_NAMESPACE ? [namespace] : [],
  );
  return {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: {
      name: inventoryName(component),
      namespace: RECORDS_NAMESPACE,
      labels: { ...recommendedLabels('tasd-inventory', component), [ID_LABEL]: setIdOf(component) },
      annotations: {
        [TOOLING]: `tasd/v${VERSION}`,
        'applyset.kubernetes.io/contains-group-kinds': joined(listed.map(groupKind)),
        'applyset.kubernetes.io/additional-namespaces': joined(namespaces),
      },
    },
    data: {
      format: String(FORMAT),
      inventory: toJson({
        members,
        unwanted: unwanted.length > 0 ? unwanted : undefined,
        kept: kept.length > 0 ? kept : undefined,
        jobs: Object.keys(jobs).length > 0 ? jobs : undefined,
        unconfirmedJobs: unconfirmedJobs.length > 0 ? unconfirmedJobs : undefined,
        notes: Object.keys(notes).length > 0 ? notes : undefined,
        removing: members.length > 0 ? content.removing : undefined,
        canary: content.canary,
      }),
    },
  };
}

/** With `ignoreForeign`, someone else's ConfigMap of that name counts as no inventory. */
export async function readInventory(api: Api, component: string, ignoreForeign = false): Promise<Inventory> {
  const live = await api.get<ConfigMap>(refOf(inventoryObject(component)));
  if (!live || (ignoreForeign && !isInventory(live, component)))
    return { component, content: { members: [] } };
  return { component, content: decode(component, live), live };
}

/** Stores `content` unless it is stored already. An inventory that would list nothing is deleted. */
export function writeInventory(api: Writer, inventory: Inventory, content: Content): Promise<Inventory> {
  const { component } = inventory;
  const wanted = encode(component, content);
  return retryOnConflict(async (attempt) => {
    // A conflict means a lost reply or another writer. Reading again shows which, and refuses someone else's
    // ConfigMap.
    const { live } = attempt === 1 ? inventory : await readInventory(api, component);
    if (live && decode(component, live).canary?.unsaved && !content.canary?.unsaved)
      await deleteBackup(api, component);
    if (listedIn(content).length === 0) {
      if (live) await api.delete(toDeleteRecord(live));
      return { component, content };
    }
    if (live && isDeepStrictEqual(appliedPart(live), wanted)) return { component, content, live };
    return {
      component,
      content,
      live: await api.apply(toWriteRecord(wanted, live), wanted, { force: true }),
    };
  });
}

/**
 * Reads an object. If the cluster does not serve the API version that `member` names, or cannot convert to it, it uses
 * another version. The version in which the object is stored needs no conversion. With `mustConvert`, a failed
 * conversion is an error.
 */
export async function readMember(
  api: Api,
  member: Ref,
  mustConvert = false,
): Promise<KubeObject | undefined> {
  let failedConversion: ApiError | undefined;
  const unlessConverted = (error: unknown) => {
    if (mustConvert || !(error instanceof ApiError && error.isConversionFailure)) throw error;
    failedConversion = error;
    return undefined;
  };
  const live = (await api.discovery.find(api, member)) && (await api.get(member).catch(unlessConverted));
  if (live || knownResource(member)) return live;
  const versions = await api.discovery.findServed(api, member);
  for (const served of failedConversion ? versions : versions.slice(0, 1)) {
    if (served.apiVersion === member.apiVersion) continue;
    const path = await api.pathOf(served, member.namespace, member.name);
    const read = api.read<KubeObject>(path, `read ${describe(member)}`);
    const other = await read.catch(when([404], undefined)).catch(unlessConverted);
    if (other) return other;
  }
  if (failedConversion) throw failedConversion;
  return undefined;
}

/**
 * Reads the live object that has a wanted object's name. Throws if neither the cluster nor the run defines its kind.
 */
export async function readWanted(api: Api, object: KubeObject): Promise<KubeObject | undefined> {
  await api.discovery.require(api, object);
  return readMember(api, refOf(object));
}

/**
 * Reads an inventory, or returns undefined if it is damaged or may not be read. Someone else's ConfigMap counts as an
 * empty inventory.
 */
export function readInventoryIfAble(api: Api, component: string): Promise<Inventory | undefined> {
  return readInventory(api, component, true).catch((error: unknown) => {
    if (isExpected(error)) return undefined;
    throw error;
  });
}
