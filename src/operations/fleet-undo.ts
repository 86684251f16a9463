import { command } from '../base/command.js';
import { failure } from '../base/errors.js';
import { type Fact, known, valueOr } from '../base/fact.js';
import { DEFAULT_CONFIG } from '../config/config.js';
import { accessIn } from '../config/load.js';
import { lastFleetRun } from '../history/fleet-runs.js';
import type { FleetRun, Revision } from '../history/format.js';
import { listingHistoryRights } from '../history/installed.js';
import { readIndex } from '../history/store.js';
import type { FleetMember } from './fleet-members.js';
import { requestOf } from './request.js';
import { readOrThrow } from './session.js';

type Revisions = Fact<readonly Revision[]>;

/** A failure is kept for the cluster's own plan to report. */
export function readRevisions({ layers, connection }: FleetMember, signal?: AbortSignal): Promise<Revisions> {
  const { cluster, wait } = accessIn(layers);
  const request = requestOf({ ...DEFAULT_CONFIG, cluster, wait }, { connection, signal });
  return readOrThrow(request, ({ api }) => readIndex(api).catch(listingHistoryRights(api))).then(
    ({ revisions }) => known(revisions),
    (cause: unknown) => ({ known: false, cause: cause as Error }),
  );
}

/**
 * The run that each cluster is to undo. A cluster whose history could not be read fails its plan,
 * which stops the fleet, since that history might show a later run.
 */
export function runsToUndo(histories: readonly Revisions[]): Fact<FleetRun>[] {
  const last = lastFleetRun(histories.map((each) => valueOr(each, [])));
  const cause = failure(
    'NoFleetRun',
    'No revision of these clusters comes from a run on a fleet.',
    `Roll back one cluster at a time, with "${command`tasd rollback --context NAME`}".`,
  );
  return histories.map((each) => (!each.known ? each : last ? known(last) : { known: false, cause }));
}
