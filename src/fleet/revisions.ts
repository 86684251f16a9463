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
/** Each cluster's revisions, or why they could not be read, by the cluster's name. */
export type RevisionsByCluster = ReadonlyMap<string, Revisions>;

/** Reads a cluster's revisions. An error is returned as an unknown fact, for the cluster's own plan to report. */
export function readRevisions(api: Api): Promise<Revisions> {
  return readIndex(api)
    .catch(listingHistoryRights(api))
    .then(
      ({ revisions }) => known(revisions),
      (cause: unknown) => ({ known: false, cause: cause as Error }),
    );
}

export function historiesIn(byCluster: RevisionsByCluster): Histories {
  return new Map([...byCluster].map(([name, revisions]) => [name, valueOr(revisions, [])]));
}

/**
 * Returns a function that gives the fleet run which a cluster is to roll back. A cluster whose history could not be
 * read fails its plan. That stops the whole fleet, since the unread history might show a later run.
 */
export function runToRollBack(byCluster: RevisionsByCluster): (cluster: string) => Fact<FleetRun> {
  const last = lastFleetRun(historiesIn(byCluster));
  const noRun = failure(
    'NoFleetRun',
    'No revision of these clusters comes from a run on a fleet.',
    `Roll back one cluster at a time, with "${command`tasd rollback --context NAME`}".`,
  );
  return (cluster) => {
    const revisions = byCluster.get(cluster) ?? UNKNOWN;
    if (!revisions.known) return revisions;
    if (!last) return { known: false, cause: noRun };
    const isGone = revisions.value.length === 0 && last.clusters.includes(cluster);
    return isGone ? { known: false, cause: historyIsGone(last) } : known(last);
  };
}
