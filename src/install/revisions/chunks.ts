import { range, uniq } from 'es-toolkit';
import { command } from '../../base/command.js';
import { all, failure } from '../../base/errors.js';
import { parseJson, toJson } from '../../base/json.js';
import {
  describeOwner,
  HISTORY_COMPONENT,
  isRecordOf,
  RECORDS_NAMESPACE,
} from '../../engine/state/ownership.js';
import { toDeleteRecord, toWriteRecord } from '../../engine/state/warrants.js';
import { type Api, FIELD_MANAGER } from '../../kube/client/api.js';
import { retryOnConflict, when } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { CONFIG_MAP, SECRET } from '../../kube/kinds.js';
import { recommendedLabels } from '../../kube/labels.js';
import {
  describe,
  keyOf,
  type Kind,
  type KubeObject,
  managersOf,
  type Ref,
  refOf,
} from '../../kube/objects.js';
import type { ConfigMap } from '../../kube/types.js';
import type { Part, PartRef, Revision } from './format.js';

// A part is one component's share of a revision. It is stored in chunks, each in a Secret, since any setting may hold a
// credential. Format 1 of the history stored the chunks in ConfigMaps.

const APP_NAME = 'tasd-history';
export const HISTORY_LABELS = recommendedLabels(APP_NAME, HISTORY_COMPONENT);
const PART_LABEL = 'tasd/part';
/** A Secret holds 1 MiB. */
const CHUNK_BYTES = 900_000;

/** Whether an object is a chunk. A copy has the labels too, so the name must be one that tasd gives to a chunk. */
export function isChunk(live: KubeObject): boolean {
  const { name, labels } = live.metadata;
  const component = /^tasd-revision-\d+-(.+)-\d+$/.exec(name)?.[1];
  return isRecordOf(APP_NAME, live) && component !== undefined && component === labels?.[PART_LABEL];
}

export function requireOwn<T extends KubeObject>(live: T | undefined): T | undefined {
  if (!live || isRecordOf(APP_NAME, live)) return live;
  const message = `${describe(live)}, where tasd keeps its revisions, belongs to ${describeOwner(live)}.`;
  throw failure('NotOwned', message, 'Have its owner rename or remove it.');
}

function refsOf(kind: Kind, component: string, revision: number, count: number): Ref[] {
  return range(count).map((index) =>
    refOf({ ...kind, namespace: RECORDS_NAMESPACE, name: `tasd-revision-${revision}-${component}-${index}` }),
  );
}

/** The chunks of each stored copy of a part. The copy in Secrets comes first, since the copy in ConfigMaps is masked. */
function copiesOf(component: string, { revision, chunks, secretChunks }: PartRef): Ref[][] {
  return [
    refsOf(SECRET, component, revision, secretChunks),
    refsOf(CONFIG_MAP, component, revision, chunks),
  ].filter((copy) => copy.length > 0);
}

/** Lists the metadata of every chunk in the cluster, including the chunks that no revision points to. */
export async function listChunks(api: Api): Promise<KubeObject[]> {
  const query = { namespace: RECORDS_NAMESPACE, labels: PART_LABEL, metadataOnly: true, matching: isChunk };
  return (await all([SECRET, CONFIG_MAP].map((kind) => api.list(kind, query)))).flat();
}

export function isStored(chunks: readonly KubeObject[], component: string, ref: PartRef): boolean {
  const present = new Set(chunks.map(keyOf));
  return copiesOf(component, ref).some((copy) => copy.every((chunk) => present.has(keyOf(chunk))));
}

/** Whether a part is stored and only tasd has written to its chunks. If so, its digest can be trusted without a read. */
export function isUntouched(chunks: readonly KubeObject[], component: string, ref: PartRef): boolean {
  const untouched = chunks.filter((chunk) => uniq(managersOf(chunk)).join() === FIELD_MANAGER);
  return isStored(untouched, component, ref);
}

/** Compresses a part, and splits it into base64 chunks that each fit into a Secret. */
export function pack(part: Part): string[] {
  const bytes = process.getBuiltinModule('node:zlib').gzipSync(toJson(part));
  return range(0, bytes.length, CHUNK_BYTES).map((start) =>
    bytes.toString('base64', start, start + CHUNK_BYTES),
  );
}

function unpack(chunks: readonly (string | undefined)[]): Part | undefined {
  try {
    const bytes = Buffer.concat(chunks.map((chunk = '') => Buffer.from(chunk, 'base64')));
    return parseJson(process.getBuiltinModule('node:zlib').gunzipSync(bytes).toString()) as Part | undefined;
  } catch {
    return undefined;
  }
}

/**
 * Stores a part's chunks. A killed run may have left a chunk under the same name. Such a chunk is overwritten only once
 * `claimed` resolves, which shows that this run has got the revision number.
 */
export async function writeChunks(
  api: Writer,
  component: string,
  revision: number,
  chunks: readonly string[],
  claimed?: Promise<unknown>,
): Promise<void> {
  const labels = { ...HISTORY_LABELS, [PART_LABEL]: component };
  const write = ({ apiVersion, kind, ...metadata }: Ref, index: number) =>
    retryOnConflict(async (attempt) => {
      const secret = { apiVersion, kind, metadata: { ...metadata, labels }, data: { part: chunks[index] } };
      if (attempt > 1) await claimed;
      const over = attempt === 1 ? undefined : requireOwn(await api.get(refOf(secret)));
      await api.apply(toWriteRecord(secret, over), secret, { force: true });
    });
  await all(refsOf(SECRET, component, revision, chunks.length).map(write));
}

/** Reads a part, with the values of its Secrets. Returns undefined if the part is missing or damaged. */
export async function findPart(api: Api, component: string, ref: PartRef): Promise<Part | undefined> {
  for (const copy of copiesOf(component, ref)) {
    const objects = await all(copy.map(async (chunk) => requireOwn(await api.get<ConfigMap>(chunk))));
    const part = unpack(objects.map((object) => (object?.binaryData ?? object?.data)?.part));
    if (part) return part;
  }
  return undefined;
}

export async function readPart(api: Api, component: string, ref: PartRef): Promise<Part> {
  const part = await findPart(api, component, ref);
  if (part) return part;
  const message = `What revision ${ref.revision} stored for ${component} is missing or damaged.`;
  const hint = `That revision cannot be read or rolled back to. Run "${command`tasd deploy ${component} -f FILE`}" with its config file, which stores it as a new one.`;
  throw failure('DamagedHistory', message, hint);
}

/** The chunks that none of the revisions points to. */
export function unusedChunks(chunks: readonly KubeObject[], revisions: readonly Revision[]): KubeObject[] {
  const refs = revisions.flatMap(({ parts }) => Object.entries(parts));
  const used = new Set(refs.flatMap(([name, ref]) => copiesOf(name, ref).flat().map(keyOf)));
  return chunks.filter((chunk) => !used.has(keyOf(chunk)));
}

/** Deletes the chunks. A chunk that was rewritten since it was listed belongs to a later revision, and stays. */
export async function deleteChunks(api: Writer, chunks: readonly KubeObject[]): Promise<void> {
  await all(
    chunks.map((chunk) =>
      api.delete(toDeleteRecord(chunk), { unchanged: true }).catch(when([409], undefined)),
    ),
  );
}
