import { mapValues, uniqBy } from 'es-toolkit';
import { all } from '../base/errors.js';
import type { Api } from '../kube/client/api.js';
import { findPart, listChunks, pack, writeChunks } from './chunks.js';
import { keepOf, type PartRef, type Revision } from './format.js';
import { type History, writeIndex } from './store.js';

const idOf = (name: string, { revision }: PartRef) => `${name} ${revision}`;

/**
 * Copies the parts that format 1 stored in ConfigMaps into Secrets, and then points the index to those.
 * That leaves the ConfigMaps unused, and whoever changes the history deletes what is unused.
 */
export async function migrate(api: Api, history: History): Promise<History> {
  const refs = history.revisions.flatMap(({ parts }) => Object.entries(parts));
  const old = uniqBy(
    refs.filter(([, { chunks }]) => chunks > 0),
    ([name, ref]) => idOf(name, ref),
  );
  if (old.length === 0) return history;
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
