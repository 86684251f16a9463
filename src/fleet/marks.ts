import { command } from '../base/command.js';
import { failure } from '../base/errors.js';
import { type Fact, known, UNKNOWN, valueOr } from '../base/fact.js';
import { type Histories, historyIsGone, lastFleetRun } from '../install/revisions/fleet-runs.js';
import type { Revision } from '../install/revisions/format.js';
import { listingHistoryRights } from '../install/revisions/installed.js';
import { readIndex } from '../install/revisions/store.js';
import type { Api } from '../kube/client/api.js';
import type { FleetRun } from '../stack/command/fleet-run.js';

type Revisions = Fact<readonly Revision[]>;
/** What could be read of each cluster's history, by its name. */
export type Survey = ReadonlyMap<string, Revisions>;

/** A failure is kept for the cluster's own plan to report. */
export function readRevisions(api: Api): Promise<Revisions> {
  return readIndex(api)
    .catch(listingHistoryRights(api))
    .then(
      ({ revisions }) => known(revisions),
      (cause: unknown) => ({ known: false, cause: cause as Error }),
    );
}

export function historiesIn(survey: Survey): Histories {
  return new Map([...survey].map(([name, revisions]) => [name, valueOr(revisions, [])]));
}

/**
 * The run that a cluster is to undo. A cluster whose history could not be read fails its plan,
 * which stops the fleet, since that history might show a later run.
 */
export function runToUndo(survey: Survey): (cluster: string) => Fact<FleetRun> {
  const last = lastFleetRun(historiesIn(survey));
  const noRun = failure(
    'NoFleetRun',
    'No revision of these clusters comes from a run on a fleet.',
    `Roll back one cluster at a time, with "${command`tasd rollback --context NAME`}".`,
  );
  return (cluster) => {
    const revisions = survey.get(cluster) ?? UNKNOWN;
    if (!revisions.known) return revisions;
    if (!last) return { known: false, cause: noRun };
    const isGone = revisions.value.length === 0 && last.clusters.includes(cluster);
    return isGone ? { known: false, cause: historyIsGone(last) } : known(last);
  };
}
