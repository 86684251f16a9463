// Revision numbers differ between clusters, so the revisions of one run on a fleet are known by a common mark.

import { compact, mapValues, sortBy } from 'es-toolkit';
import { randomBytes } from 'node:crypto';
import { command } from '../base/command.js';
import { canonical } from '../base/data.js';
import { failure } from '../base/errors.js';
import { currentOf, type FleetRun, type Revision, rollbackTarget } from './format.js';

export function newFleetRun(): FleetRun {
  return { id: randomBytes(4).toString('hex'), started: new Date().toISOString() };
}

/**
 * The last run that any of these histories records. Each run is timed by its own machine's clock,
 * so the time decides only between runs that no history puts in order.
 */
export function lastFleetRun(histories: readonly (readonly Revision[])[]): FleetRun | undefined {
  const runs = histories.map((revisions) => compact(revisions.map(({ fleetRun }) => fleetRun)));
  const isLastEverywhere = ({ id }: FleetRun) =>
    runs.every((each) => each.at(-1)?.id === id || each.every((run) => run.id !== id));
  const newest = compact(runs.map((each) => each.at(-1)));
  return sortBy(newest, [(run) => Number(isLastEverywhere(run)), 'started']).at(-1);
}

/** What has happened to a cluster since it was given a revision. A run that only put drift right does not count. */
function changeSince(revisions: readonly Revision[], made: Revision): string | undefined {
  const current = currentOf(revisions) ?? made;
  const removed = revisions.flatMap((each) => (each.revision >= made.revision && each.removedSince) || []);
  if (removed.length > 0) return `${removed.join(' and ')} was removed`;
  const configOf = ({ parts }: Revision) => canonical(mapValues(parts, ({ revision }) => revision));
  return configOf(current) === configOf(made)
    ? undefined
    : `${current.user} made revision ${current.revision}`;
}

/**
 * The revision that a cluster returns to when a fleet's run is undone, or none if the cluster is to stay as it is.
 * It throws if the run cannot be undone there without losing a later change.
 */
export function undoTarget(revisions: readonly Revision[], run: FleetRun): Revision | undefined {
  const current = currentOf(revisions);
  const last = currentOf(revisions.filter(({ fleetRun }) => fleetRun?.id === run.id));
  if (!last) return undefined;
  // The run was undone here before. A rerun finishes that, and leaves any later change alone.
  if (last.rollbackTo !== undefined) return last === current ? rollbackTarget(revisions) : undefined;

  const others = 'To undo the run on the other clusters only, name those with --cluster or --contexts.';
  const target = revisions.findLast(
    ({ revision, outcome }) => outcome === 'deployed' && revision < last.revision,
  );
  if (!target)
    throw failure(
      'NoSuchRevision',
      `The fleet's last run made revision ${last.revision}, and the history has no good revision before it.`,
      `Deploy the old config, or undo a first install with "${command`tasd remove`}". ${others}`,
    );
  const change = current?.rollbackTo === target.revision ? undefined : changeSince(revisions, last);
  if (change)
    throw failure(
      'ChangedSince',
      `The fleet's last run made revision ${last.revision}, but ${change} after that.`,
      `To go back all the same, run "${command`tasd rollback ${target.revision}`}" first. ${others}`,
    );
  return target;
}
