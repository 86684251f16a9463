import { mapValues, uniqBy } from 'es-toolkit';
import { all } from '../../base/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { findPart, listChunks, pack, writeChunks } from './chunks.js';
import { keepOf, type PartRef, type Revision } from './format.js';
import { type History, writeIndex } from './store.js';

const idOf = (name: string, { revision }: PartRef) => `${name} ${revision}`;

/** Whether any part is still in ConfigMaps, as format 1 stored it. */
export function needsMigration({ revisions }: History): boolean {
  return revisions.some(({ parts }) => Object.values(parts).some(({ chunks }) => chunks > 0));
}

/**
 * Copies the parts that format 1 stored in ConfigMaps into Secrets, and then points the index to the Secrets. The
 * ConfigMaps are not deleted here. The caller deletes them along with the other unused chunks.
 */
export async function migrate(api: Writer, history: History): Promise<History> {
  if (!needsMigration(history)) return history;
  const refs = history.revisions.flatMap(({ parts }) => Object.entries(parts));
  const old = uniqBy(
    refs.filter(([, { chunks }]) => chunks > 0),
    ([name, ref]) => idOf(name, ref),
  );
  const copy = async ([name, ref]: [string, PartRef]) => {
    const part = await findPart(api, name, ref);
    const chunks = part ? pack(part) : [];
    await writeChunks(api, name, ref.revision, chunks);
    return [idOf(name, ref), { chunks: 0, secretChunks: chunks.length, keep: part && keepOf(part) }] as const;
  };
  const counts = new Map(await all(old.map(copy)));
  const moved = (each: Revision): Revision => ({
    ...each,
    parts: mapValues(each.parts, (ref, name) => ({ ...ref, ...counts.get(idOf(name, ref)) })),
  });
  const index = await writeIndex(api, history, (revisions) => revisions.map(moved));
  return { ...index, chunks: await listChunks(api) };
}
