import * as z from 'zod/mini';
import { command } from '../base/command.js';
import { valueOf } from '../base/fact.js';
import { describe } from '../kube/objects.js';
import type { Recorder } from '../kube/recorder.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import type { FleetRun } from '../stack/command/fleet-run.js';
import { atLeast, CONSENTS, onOff, type Options, SHARED } from '../stack/command/options.js';
import { requestOf } from '../stack/command/request.js';
import type { Consents } from '../stack/config/spec.js';
import { rollbackRequest } from './pipeline/desired.js';
import { type ChangeReport, reportChanges } from './pipeline/report.js';
import { previewChange, runChange } from './pipeline/run.js';
import { undidItself, undoTarget } from './revisions/fleet-runs.js';
import { noHistory, type Revision, revisionNumbered, rollbackTarget } from './revisions/format.js';
import { readRollbackDestination, type RollbackDestination } from './revisions/installed.js';
import { maskedKeys } from './revisions/masking.js';

export interface RollbackOptions extends Options, Consents {
  /** The revision to return to. The default is the last good revision before the current one. */
  readonly revision?: number;
  /** Only report what would change. */
  readonly dryRun?: boolean;
}

export const ROLLBACK_OPTIONS = optionsSchema<RollbackOptions>('rollback')({
  ...SHARED,
  ...CONSENTS,
  revision: z.optional(atLeast(1)),
  dryRun: onOff,
});

/** Says where a rollback goes, and what it cannot bring back. */
function announce(
  recorder: Recorder,
  { current, chosen, target, substitutes, parts }: RollbackDestination,
  { revision }: RollbackOptions,
  run: FleetRun | undefined,
): void {
  const isDone =
    revision === undefined && current?.rollbackTo !== undefined && current.outcome === 'deployed';
  if (run)
    recorder.info(
      isDone
        ? `The fleet run ${run.id} is already undone here.`
        : `Undoing the fleet run ${run.id}, back to revision ${target.revision}.`,
    );
  else if (isDone)
    recorder.warn(
      `Revision ${current.revision} has already rolled back to revision ${current.rollbackTo}, so the cluster stays there. To go to another, name it: "${command`tasd rollback REVISION`}". "${command`tasd history`}" lists them.`,
    );
  else recorder.info(`Rolling back to revision ${target.revision}.`);
  for (const { component, from } of substitutes)
    recorder.warn(
      `No run has succeeded with the config that revision ${target.revision} has for ${component}, so ${from ? `that config is taken from revision ${from}` : `${component} stays as it is`}.`,
    );
  for (const name of chosen.unrecorded)
    recorder.warn(`Revision ${target.revision} has no record of ${name}, so that stays as it is.`);
  for (const { object } of [...parts.values()].flatMap(({ objects }) => objects))
    if (maskedKeys(object).length > 0)
      recorder.warn(`The old values of ${describe(object)} cannot be read, so it keeps its present ones.`);
}

function targetIn(revisions: readonly Revision[], { revision }: RollbackOptions): Revision {
  if (revisions.length === 0) throw noHistory();
  return revision === undefined ? rollbackTarget(revisions) : revisionNumbered(revisions, revision);
}

/**
 * The revision to return to in the rollback of a fleet run. If there is nothing to roll back here, it tells the user
 * why.
 */
function targetOnFleet(
  recorder: Recorder,
  revisions: readonly Revision[],
  run: FleetRun,
): Revision | undefined {
  const target = undoTarget(revisions, run);
  if (undidItself(revisions, run))
    recorder.warn(
      `The fleet run ${run.id} failed here and undid itself, so nothing is left to undo. To go further back on this cluster, run "${command`tasd rollback`}".`,
    );
  else if (!target) recorder.info(`The fleet run ${run.id} left nothing to undo here.`);
  return target;
}

/**
 * Returns to a revision, through the plan, guards and waits of a deploy. On a fleet, it rolls back the last fleet run.
 */
export async function rollback(options: RollbackOptions = {}): Promise<ChangeReport> {
  options = checkOptions(ROLLBACK_OPTIONS, options);
  const given = requestOf(options);
  return reportChanges(given, async (session) => {
    const run = given.fleetRun && valueOf(given.fleetRun);
    const destination = await readRollbackDestination(session.api, (revisions) =>
      run ? targetOnFleet(session.recorder, revisions, run) : targetIn(revisions, options),
    );
    if (!destination) return undefined;
    announce(session.recorder, destination, options, run);
    const request = rollbackRequest(given, destination);
    return options.dryRun ? previewChange(session, request, 'dry run') : runChange(session, request);
  });
}
