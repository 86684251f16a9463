// Revision numbers differ between clusters. So each revision that a fleet run makes records that run in `fleetRun`.

import { compact, mapValues, sortBy } from 'es-toolkit';
import { randomBytes } from 'node:crypto';
import { command } from '../../base/command.js';
import { canonical } from '../../base/data.js';
import { failure, type Failure } from '../../base/errors.js';
import type { FleetRun } from '../../stack/command/fleet-run.js';
import { currentOf, latestOf, type Revision, rollbackTarget } from './format.js';

/** The revisions of each cluster, by its name. */
export type Histories = ReadonlyMap<string, readonly Revision[]>;

const LEAVE_IT_OUT = 'To undo the run on the other clusters only, name those with --cluster or --contexts.';

const configOf = ({ parts }: Revision) => canonical(mapValues(parts, ({ revision }) => revision));
const madeBy = (run: FleetRun, revisions: readonly Revision[] = []) =>
  revisions.filter(({ fleetRun }) => fleetRun?.id === run.id);

/**
 * The fleet runs in a history, oldest first. A run that only corrected drift is left out, so that it does not hide the
 * change before it.
 */
function runsIn(revisions: readonly Revision[]): FleetRun[] {
  const changes = (each: Revision, index: number) => {
    const before = currentOf(revisions.slice(0, index));
    return !before || configOf(before) !== configOf(each);
  };
  return compact(revisions.filter(changes).map(({ fleetRun }) => fleetRun));
}

/**
 * The last fleet run that any of these histories records. A run's start time comes from the clock of the machine that
 * ran it. So the time decides only between runs that no history puts in order.
 */
export function lastFleetRun(histories: Histories): FleetRun | undefined {
  const runs = [...histories.values()].map(runsIn);
  const isLastEverywhere = ({ id }: FleetRun) =>
    runs.every((each) => each.at(-1)?.id === id || each.every((run) => run.id !== id));
  const newest = compact(runs.map((each) => each.at(-1)));
  return sortBy(newest, [(run) => Number(isLastEverywhere(run)), 'started']).at(-1);
}

/**
 * The `FleetRun` to record for a run that is to change these clusters. A rerun that only finishes the last fleet run
 * counts as part of that run, and gets its ID.
 */
export function markOfRun(histories: Histories, clusters: readonly string[]): FleetRun {
  const last = lastFleetRun(histories);
  if (last && clusters.length > 0) {
    const isUndone = madeBy(last, [...histories.values()].flat()).some(
      ({ rollbackTo }) => rollbackTo !== undefined,
    );
    const isLeft = (name: string) =>
      last.clusters.includes(name) &&
      madeBy(last, histories.get(name)).every(({ outcome }) => outcome !== 'deployed');
    if (!isUndone && clusters.every(isLeft)) return last;
  }
  return { id: randomBytes(4).toString('hex'), started: new Date().toISOString(), clusters: [...clusters] };
}

/** The error for a cluster that a fleet run was to change, but that has no history. */
export function historyIsGone({ id }: FleetRun): Failure {
  return failure(
    'NoHistory',
    `The fleet run ${id} was to change this cluster, but it has no history. Its stack may have been removed since.`,
    `A rollback cannot bring that back, so deploy the config that you want. ${LEAVE_IT_OUT}`,
  );
}

function noEarlierRevision(run: FleetRun, { revision }: Revision): Failure {
  const hint =
    revision === 1
      ? `That was the first install. To undo it, run "${command`tasd remove`}".`
      : 'Deploy the old config. To keep more revisions, raise history.keep.';
  const message = `The fleet run ${run.id} made revision ${revision}, and the history has no good revision before it.`;
  return failure('NoSuchRevision', message, `${hint} ${LEAVE_IT_OUT}`);
}

/** Throws if a rollback to `target` would also reverse a change or a removal that came after the fleet run. */
function refuseLaterChange(
  revisions: readonly Revision[],
  run: FleetRun,
  made: Revision,
  target: Revision,
): void {
  const current = latestOf(revisions) ?? made;
  if (current.rollbackTo === target.revision) return;
  const removed = revisions.flatMap((each) => (each.revision >= made.revision && each.removedSince) || []);
  const rollback = `To undo the run here all the same, run "${command`tasd rollback ${target.revision}`}" first.`;
  if (removed.length > 0)
    throw failure(
      'ChangedSince',
      `${removed.join(' and ')} was removed after the fleet run ${run.id}, and no rollback undoes a removal.`,
      `To get it back, deploy it again. ${rollback}`,
    );
  if (configOf(current) !== configOf(made))
    throw failure(
      'ChangedSince',
      `The fleet run ${run.id} made revision ${made.revision}, but ${current.user} made revision ${current.revision} after that.`,
      `${rollback} ${LEAVE_IT_OUT}`,
    );
}

/**
 * The revision that a cluster returns to in the rollback of a fleet run. Returns undefined if the cluster is to stay as
 * it is. It throws if the run cannot be rolled back on this cluster.
 */
export function undoTarget(revisions: readonly Revision[], run: FleetRun): Revision | undefined {
  const own = madeBy(run, revisions);
  const last = latestOf(own);
  if (!last) return undefined;
  // The fleet run was rolled back here before. A rerun finishes that rollback, and leaves any later change alone.
  if (last.rollbackTo !== undefined)
    return last === latestOf(revisions) ? rollbackTarget(revisions) : undefined;
  const target = revisions.findLast(
    (each) => each.outcome === 'deployed' && each.revision < last.revision && !own.includes(each),
  );
  if (!target) throw noEarlierRevision(run, last);
  refuseLaterChange(revisions, run, last, target);
  return target;
}

/** Whether the run failed on this cluster, and undid itself. */
export function undidItself(revisions: readonly Revision[], run: FleetRun): boolean {
  const own = madeBy(run, revisions);
  return own.length > 0 && !latestOf(own);
}
