import { compact, takeRightWhile } from 'es-toolkit';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod/mini';
import { all, failure } from '../../base/errors.js';
import { parseJson } from '../../base/json.js';
import { VERSION } from '../../base/version.js';
import { hasUnfinishedCanary, readInventoryIfAble } from '../../engine/state/inventory.js';
import { RECORDS_NAMESPACE } from '../../engine/state/ownership.js';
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

/** The revisions, oldest first, and the ConfigMap that lists them. The index holds nothing secret. */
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
  metadata: { name: 'tasd-history', namespace: RECORDS_NAMESPACE, labels: HISTORY_LABELS },
};

/**
 * Strips a value that may hold a credential from a line of a revision's changes. Format 1 recorded any short value
 * there, as in "rte.config=token: abc".
 */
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

/**
 * Mends the last revision if its run was killed before it had stored its parts. That run has changed nothing, so its
 * revision is given the parts of the revision before it.
 */
function withoutUnstored(revisions: readonly Revision[], chunks: readonly KubeObject[]): readonly Revision[] {
  const [last, earlier] = [revisions.at(-1), revisions.slice(0, -1)];
  if (last?.outcome !== 'pending') return revisions;
  const own = Object.entries(last.parts).filter(([, { revision }]) => revision === last.revision);
  if (own.every(([name, ref]) => isStored(chunks, name, ref))) return revisions;
  const base = currentOf(earlier);
  const { parts = {}, unrecorded = [] } = base ?? {};
  return [...earlier, { ...last, parts, unrecorded, unproven: unprovenIn(earlier, base) }];
}

/**
 * Sets `onTrial` on the revisions of killed canaries of tasd 0.2.0, which did not store that field. Only an updater's
 * inventory shows that such a run was a canary.
 */
async function withTrialsMarked(api: Api, revisions: readonly Revision[]): Promise<readonly Revision[]> {
  const killed = takeRightWhile(revisions, ({ outcome, unproven }) => outcome === 'pending' && !unproven);
  // A canary needs a running updater from an earlier revision. Without an earlier revision, the killed run's config is
  // the only config, and must stay current.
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

/** Applies `change` to the revisions and stores the result. It deletes the index if no revision is left. */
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
