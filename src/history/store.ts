import { range, uniqBy } from 'es-toolkit';
import * as z from 'zod/mini';
import { parseJson } from '../base/data.js';
import { all, failure } from '../base/errors.js';
import { VERSION } from '../base/version.js';
import {
  describeOwner,
  HISTORY_COMPONENT,
  HOME,
  NAME_LABEL,
  recommendedLabels,
} from '../engine/state/ownership.js';
import { type Api, FIELD_MANAGER } from '../kube/client/api.js';
import { retryOnConflict, when } from '../kube/client/errors.js';
import { CONFIG_MAP, is, SECRET } from '../kube/kinds.js';
import { describe, keyOf, type Kind, type KubeObject, managersOf, type Ref, refOf } from '../kube/objects.js';
import type { ConfigMap } from '../kube/types.js';
import {
  currentOf,
  HISTORY_FORMAT,
  type Part,
  type PartRef,
  type Revision,
  revisionsSchema,
} from './format.js';

/** The revisions, oldest first, and the ConfigMap that lists them. */
export interface History {
  readonly revisions: readonly Revision[];
  readonly live?: ConfigMap;
}

const INDEX: Ref = refOf({ ...CONFIG_MAP, namespace: HOME, name: 'tasd-history' });
const LABELS = recommendedLabels('tasd-history', HISTORY_COMPONENT);
const PART_LABEL = 'tasd/part';
/** A ConfigMap or Secret holds 1 MiB. */
const CHUNK_BYTES = 900_000;

function isStore(live: KubeObject): boolean {
  return (
    live.metadata.labels?.[NAME_LABEL] === LABELS[NAME_LABEL] && managersOf(live).includes(FIELD_MANAGER)
  );
}

function requireOwn<T extends KubeObject>(live: T | undefined): T | undefined {
  if (!live || isStore(live)) return live;
  const message = `${describe(live)}, where tasd keeps its revisions, belongs to ${describeOwner(live)}.`;
  throw failure('NotOwned', message, 'Have its owner rename or remove it.');
}

async function readIndex(api: Api): Promise<History> {
  const live = requireOwn(await api.get<ConfigMap>(INDEX));
  if (!live) return { revisions: [] };
  const { format = '', revisions: text = '' } = live.data ?? {};
  if (Number(format) > HISTORY_FORMAT) {
    const message = `${describe(live)} has format ${format}; this tasd (${VERSION}) reads format ${HISTORY_FORMAT}.`;
    throw failure('NewerFormat', message, 'Upgrade tasd.');
  }
  const revisions = Number(format) === HISTORY_FORMAT && z.safeParse(revisionsSchema, parseJson(text)).data;
  if (revisions) return { revisions, live };
  throw failure(
    'DamagedHistory',
    `${describe(live)} is damaged.`,
    'Delete it. The next deploy starts a new history.',
  );
}

/** A run that was killed before it had stored its parts has changed nothing, so it counts with those before it. */
export async function readHistory(api: Api): Promise<History> {
  const { revisions, live } = await readIndex(api);
  const last = revisions.at(-1);
  if (last?.outcome !== 'pending') return { revisions, live };
  const own = Object.entries(last.parts).filter(([, { revision }]) => revision === last.revision);
  const chunks = await all(
    own.flatMap(([name, ref]) => chunksOf(CONFIG_MAP, name, ref)).map((ref) => api.get(ref)),
  );
  if (chunks.every(Boolean)) return { revisions, live };
  const earlier = revisions.slice(0, -1);
  const { parts = {}, unrecorded = [] } = currentOf(earlier) ?? {};
  return { revisions: [...earlier, { ...last, parts, unrecorded }], live };
}

/** Stores `change` of the revisions, or deletes the index if none are left. */
export function writeHistory(
  api: Api,
  read: History,
  change: (revisions: readonly Revision[]) => Revision[],
): Promise<History> {
  return retryOnConflict(async (attempt) => {
    const { live, revisions: old } = attempt === 1 ? read : await readHistory(api);
    const revisions = change(old);
    const data = { format: String(HISTORY_FORMAT), revisions: JSON.stringify(revisions) };
    if (revisions.length === 0 && live) await api.delete(live, { unchanged: true });
    if (revisions.length === 0) return { revisions };
    if (data.revisions === live?.data?.revisions) return { revisions, live };
    const index = { ...objectOf(INDEX, LABELS), data };
    return { revisions, live: await api.apply(index, { over: live ?? null, force: true }) };
  });
}

function objectOf({ apiVersion, kind, namespace, name }: Ref, labels: Record<string, string>): KubeObject {
  return { apiVersion, kind, metadata: { name, namespace, labels } };
}

function chunksOf(kind: Kind, component: string, ref: PartRef): Ref[] {
  return Array.from({ length: is(kind, SECRET) ? ref.secretChunks : ref.chunks }, (_item, index) =>
    refOf({ ...kind, namespace: HOME, name: `tasd-revision-${ref.revision}-${component}-${index}` }),
  );
}

/** The ConfigMaps and Secrets that hold the parts of these revisions. */
export function chunksIn(revisions: readonly Revision[]): Ref[] {
  const parts = revisions.flatMap((each) => Object.entries(each.parts));
  return uniqBy(
    parts.flatMap(([name, ref]) => [CONFIG_MAP, SECRET].flatMap((kind) => chunksOf(kind, name, ref))),
    keyOf,
  );
}

/** Compressed, cut to the size of an object, and in base64. */
export function pack(part: Part): string[] {
  const bytes = process.getBuiltinModule('node:zlib').gzipSync(JSON.stringify(part));
  return range(0, bytes.length, CHUNK_BYTES).map((start) =>
    bytes.toString('base64', start, start + CHUNK_BYTES),
  );
}

/** A killed run may have left a chunk under the same name, which is overwritten. */
export async function writeChunks(
  api: Api,
  kind: Kind,
  component: string,
  ref: PartRef,
  chunks: readonly string[],
): Promise<void> {
  const write = (at: Ref, index: number) =>
    retryOnConflict(async (attempt) => {
      const over = attempt === 1 ? null : (requireOwn(await api.get(at)) ?? null);
      const content = { [is(kind, SECRET) ? 'data' : 'binaryData']: { part: chunks[index] } };
      await api.apply(
        { ...objectOf(at, { ...LABELS, [PART_LABEL]: component }), ...content },
        { over, force: true },
      );
    });
  await all(chunksOf(kind, component, ref).map(write));
}

async function readChunks(api: Api, refs: readonly Ref[]): Promise<Part | undefined> {
  const objects = await all(refs.map(async (ref) => requireOwn(await api.get<ConfigMap>(ref))));
  const chunks = objects.map((object) => (object?.binaryData ?? object?.data)?.part);
  if (refs.length === 0 || !chunks.every((chunk) => chunk !== undefined)) return undefined;
  try {
    const bytes = Buffer.concat(chunks.map((chunk) => Buffer.from(chunk, 'base64')));
    return JSON.parse(process.getBuiltinModule('node:zlib').gunzipSync(bytes).toString()) as Part;
  } catch {
    return undefined;
  }
}

/** With `secrets`, the part has its Secret values, where they were stored and the user may read them. */
export async function readPart(api: Api, component: string, ref: PartRef, secrets = false): Promise<Part> {
  const whole =
    secrets && (await readChunks(api, chunksOf(SECRET, component, ref)).catch(when([403], undefined)));
  const part = whole || (await readChunks(api, chunksOf(CONFIG_MAP, component, ref)));
  if (part) return part;
  const message = `What revision ${ref.revision} stored for ${component} is missing or damaged.`;
  throw failure('DamagedHistory', message, `Deploy ${component} with its config file, which stores it anew.`);
}

/** Deletes those of the chunks that none of the `staying` revisions points to. */
export async function deleteChunks(
  api: Api,
  refs: readonly Ref[],
  staying: readonly Revision[],
): Promise<void> {
  const kept = new Set(chunksIn(staying).map(keyOf));
  const remove = async (ref: Ref) => {
    const live = await api.get(ref);
    if (live && isStore(live)) await api.delete(live);
  };
  await all(refs.filter((ref) => !kept.has(keyOf(ref))).map(remove));
}

/** Every chunk of these components that can be listed, those of a killed run included. */
export async function listChunks(api: Api, components: readonly string[]): Promise<Ref[]> {
  const query = { namespace: HOME, labels: `${PART_LABEL} in (${components.join()})`, metadataOnly: true };
  const lists = await all([CONFIG_MAP, SECRET].map((kind) => api.list(kind, query).catch(when([403], []))));
  return lists.flat().map(refOf);
}
