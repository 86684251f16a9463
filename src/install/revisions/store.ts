import { compact, takeRightWhile } from 'es-toolkit';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod/mini';
import { all, failure } from '../../base/errors.js';
import { parseJson } from '../../base/json.js';
import { VERSION } from '../../base/version.js';
import { hasUnfinishedCanary, readInventoryIfAble } from '../../engine/state/inventory.js';
import { HOME } from '../../engine/state/ownership.js';
import { toDeleteRecord, toWriteRecord } from '../../engine/state/warrants.js';
import type { Api } from '../../kube/client/api.js';
import { retryOnConflict } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { describe, type KubeObject, refOf } from '../../kube/objects.js';
import type { ConfigMap } from '../../kube/types.js';
import { UPDATERS } from '../../stack/components/registry.js';
import { HISTORY_LABELS, isStored, listChunks, requireOwn } from './chunks.js';
import { currentOf, HISTORY_FORMAT, type Revision, revisionsSchema } from './format.js';
import { unprovenIn } from './outcomes.js';
import { FREE_TEXT } from './parts.js';

/** The revisions, oldest first, and the ConfigMap that lists them. It holds nothing secret. */
export interface Index {
  readonly revisions: readonly Revision[];
  readonly live?: ConfigMap;
}

export interface History extends Index {
  /** The metadata of the objects that hold the parts. */
  readonly chunks: readonly KubeObject[];
}

const INDEX = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'tasd-history', namespace: HOME, labels: HISTORY_LABELS },
};

/** Format 1 quoted any short value in a revision's changes, as in "rte.config=token: abc". */
function withoutFreeText(change: string): string {
  const [path = ''] = change.split('=');
  return FREE_TEXT.test(path) ? path : change;
}

export async function readIndex(api: Api): Promise<Index> {
  const live = requireOwn(await api.get<ConfigMap>(refOf(INDEX)));
  if (!live) return { revisions: [] };
  const { format = '', revisions: text = '' } = live.data ?? {};
  if (Number(format) > HISTORY_FORMAT) {
    const message = `${describe(live)} has format ${format}; this tasd (${VERSION}) reads format ${HISTORY_FORMAT}.`;
    throw failure('NewerFormat', message, 'Upgrade tasd.');
  }
  const revisions = Number(format) >= 1 && z.safeParse(revisionsSchema, parseJson(text)).data;
  if (revisions)
    return {
      revisions: revisions.map((each) => ({ ...each, changes: each.changes.map(withoutFreeText) })),
      live,
    };
  const hint = 'Delete it. The next deploy starts a new history.';
  throw failure('DamagedHistory', `${describe(live)} is damaged.`, hint);
}

/** A run that was killed before it had stored its parts has changed nothing, so it counts with those before it. */
function withoutUnstored(revisions: readonly Revision[], chunks: readonly KubeObject[]): readonly Revision[] {
  const [last, earlier] = [revisions.at(-1), revisions.slice(0, -1)];
  if (last?.outcome !== 'pending') return revisions;
  const own = Object.entries(last.parts).filter(([, { revision }]) => revision === last.revision);
  if (own.every(([name, ref]) => isStored(chunks, name, ref))) return revisions;
  const base = currentOf(earlier);
  const { parts = {}, unrecorded = [] } = base ?? {};
  return [...earlier, { ...last, parts, unrecorded, unproven: unprovenIn(earlier, base) }];
}

/** tasd 0.2.0 did not mark the revision of a canary. If such a run was killed, only an updater's inventory tells. */
async function withTrialsMarked(api: Api, revisions: readonly Revision[]): Promise<readonly Revision[]> {
  const killed = takeRightWhile(revisions, ({ outcome, unproven }) => outcome === 'pending' && !unproven);
  // A canary needs an updater that runs. If no earlier revision has one, the killed run's config is all there is.
  if (killed.length === 0 || killed.length === revisions.length) return revisions;
  const inventories = await all(UPDATERS.map(({ name }) => readInventoryIfAble(api, name)));
  return compact(inventories).some(hasUnfinishedCanary)
    ? revisions.map((each) => (killed.includes(each) ? { ...each, onTrial: true } : each))
    : revisions;
}

export async function readHistory(api: Api): Promise<History> {
  const [{ revisions, live }, chunks] = await all([readIndex(api), listChunks(api)]);
  return { revisions: await withTrialsMarked(api, withoutUnstored(revisions, chunks)), live, chunks };
}

/** Stores `change` of the revisions, or deletes the index if none are left. */
export function writeIndex(
  api: Writer,
  read: Index,
  change: (revisions: readonly Revision[]) => Revision[],
): Promise<Index> {
  return retryOnConflict(async (attempt) => {
    const { live, revisions: old } = attempt === 1 ? read : await readHistory(api);
    const revisions = change(old);
    const data = { format: String(HISTORY_FORMAT), revisions: JSON.stringify(revisions) };
    if (revisions.length === 0 && live) await api.delete(toDeleteRecord(live), { unchanged: true });
    if (revisions.length === 0) return { revisions };
    if (live && isDeepStrictEqual(parseJson(data.revisions), parseJson(live.data?.revisions ?? '')))
      return { revisions, live };
    const index = { ...INDEX, data };
    return { revisions, live: await api.apply(toWriteRecord(index, live), index, { force: true }) };
  });
}
