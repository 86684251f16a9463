import { all } from '../../../base/errors.js';
import type { Api } from '../../../kube/client/api.js';
import { listInstalled } from '../../../stack/installed.js';
import { currentOf, noHistory, type Part, type Revision } from '../../revisions/format.js';
import { type Current, listingHistoryRights, readCurrent, readParts } from '../../revisions/installed.js';
import { type Substitute, withGoodParts } from '../../revisions/outcomes.js';
import { readHistory } from '../../revisions/store.js';

// What a request itself is made from. It is read before the lock, and proved unchanged once the lock is held.

/** The installed config, for --reuse-config. Without `secrets`, the values of its Secrets are masked. */
export async function readInstalledConfig(api: Api, secrets: boolean): Promise<Required<Current>> {
  const { revision, ...rest } = await readCurrent(api, secrets).catch(listingHistoryRights(api, 'get list'));
  if (!revision) throw noHistory();
  return { ...rest, revision };
}

export interface RollbackBasis {
  readonly current?: Revision;
  /** The revision as it is stored. */
  readonly chosen: Revision;
  /** The same, with good parts in place of those that failed. */
  readonly target: Revision;
  readonly substitutes: readonly Substitute[];
  /** The target's parts. */
  readonly parts: ReadonlyMap<string, Part>;
  readonly installed: readonly string[];
}

/** `choose` picks the target, or none if there is nothing to undo. */
export function readRollbackBasis(
  api: Api,
  choose: (revisions: readonly Revision[]) => Revision | undefined,
): Promise<RollbackBasis | undefined> {
  const read = async () => {
    const [{ revisions }, installed] = await all([readHistory(api), listInstalled(api)]);
    const chosen = choose(revisions);
    if (!chosen) return undefined;
    const { restored: target, substitutes } = withGoodParts(revisions, chosen);
    const parts = await readParts(api, target, true);
    if (parts.size === 0) throw noHistory(`the components of revision ${target.revision}`);
    return { current: currentOf(revisions), chosen, target, substitutes, parts, installed };
  };
  return read().catch(listingHistoryRights(api));
}
