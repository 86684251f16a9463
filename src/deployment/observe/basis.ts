import { all } from '../../base/errors.js';
import {
  currentOf,
  noHistory,
  type Part,
  type Revision,
  revisionNumbered,
  rollbackTarget,
} from '../../history/format.js';
import {
  type Current,
  listingHistoryRights,
  listInstalled,
  readCurrent,
  readParts,
} from '../../history/installed.js';
import { readHistory } from '../../history/store.js';
import type { Api } from '../../kube/client/api.js';

// What a request itself is made from. It is read before the lock, and proved unchanged once the lock is held.

/** The installed config, for --reuse-config. Without `secrets`, the values of its Secrets are masked. */
export async function readInstalledConfig(api: Api, secrets: boolean): Promise<Required<Current>> {
  const { revision, ...rest } = await readCurrent(api, secrets).catch(listingHistoryRights(api, 'get list'));
  if (!revision) throw noHistory();
  return { ...rest, revision };
}

export interface RollbackBasis {
  readonly current?: Revision;
  readonly target: Revision;
  /** The target's parts. */
  readonly parts: ReadonlyMap<string, Part>;
  readonly installed: readonly string[];
}

/** The revision with this number, or else the one that a plain rollback goes to. */
export function readRollbackBasis(api: Api, number: number | undefined): Promise<RollbackBasis> {
  const read = async () => {
    const [{ revisions }, installed] = await all([readHistory(api), listInstalled(api)]);
    if (revisions.length === 0) throw noHistory();
    const target = number === undefined ? rollbackTarget(revisions) : revisionNumbered(revisions, number);
    const parts = await readParts(api, target, true);
    if (parts.size === 0) throw noHistory(`the components of revision ${target.revision}`);
    return { current: currentOf(revisions), target, parts, installed };
  };
  return read().catch(listingHistoryRights(api));
}
