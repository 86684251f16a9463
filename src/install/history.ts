import { pick } from 'es-toolkit';
import { all } from '../base/errors.js';
import type { Run } from '../kube/recorder.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { type Options, SHARED } from '../stack/command/options.js';
import { requestOf } from '../stack/command/request.js';
import { inCluster, type Report } from '../stack/command/session.js';
import { listInstalled } from '../stack/installed.js';
import { currentOf, noHistory } from './revisions/format.js';
import { readIndex } from './revisions/store.js';

export interface RevisionSummary {
  readonly revision: number;
  readonly time: string;
  readonly user: string;
  readonly tasdVersion: string;
  readonly outcome: 'deployed' | 'failed' | 'rolled back' | 'pending';
  readonly changes: readonly string[];
  /** The ID of the fleet run that made the revision. A rollback has the ID of the fleet run that it reversed. */
  readonly fleetRun?: string;
}

export interface HistoryReport extends Report {
  /** Oldest first. */
  readonly revisions: readonly RevisionSummary[];
}

export const HISTORY_OPTIONS = optionsSchema<Options>('history')(SHARED);

/** Warns that no revision records the config of these installed components. */
export function warnOfUnrecorded({ recorder }: Run, names: readonly string[]): void {
  for (const { message, hint } of names.length > 0 ? noHistory(names.join(', ')).problems : [])
    recorder.warn(`${message} ${hint}`);
}

/** Lists the revisions. */
export async function history(options: Options = {}): Promise<HistoryReport> {
  options = checkOptions(HISTORY_OPTIONS, options);
  let revisions: RevisionSummary[] = [];
  const report = await inCluster(requestOf(options), async (session) => {
    const [index, installed] = await all([readIndex(session.api), listInstalled(session.api)]);
    revisions = index.revisions.map((each) => ({
      ...pick(each, ['revision', 'time', 'user', 'tasdVersion', 'outcome', 'changes']),
      ...(each.fleetRun && { fleetRun: each.fleetRun.id }),
    }));
    warnOfUnrecorded(
      session,
      installed.filter((name) => !currentOf(index.revisions)?.parts[name]),
    );
  });
  return { ...report, revisions };
}
