import { command } from '../base/command.js';
import { rollbackRequest } from '../deployment/desired.js';
import { readRollbackBasis, type RollbackBasis } from '../deployment/observe/basis.js';
import { previewChange, runChange } from '../deployment/run.js';
import type { Recorder } from '../engine/recorder.js';
import { maskedKeys } from '../history/masking.js';
import { describe } from '../kube/objects.js';
import { type ChangeReport, reportChanges } from './change-report.js';
import type { Request } from './request.js';

export interface RollbackChoice {
  /** The default is the good one before the current. */
  readonly revision?: number;
  /** Only report what would change. */
  readonly dryRun?: boolean;
}

/** Says where a rollback goes, and what it cannot bring back. */
function announce(recorder: Recorder, { current, target, parts }: RollbackBasis, isNamed: boolean): void {
  if (!isNamed && current?.rollbackTo !== undefined && current.outcome === 'deployed')
    recorder.warn(
      `Revision ${current.revision} has already rolled back to revision ${current.rollbackTo}, so the cluster stays there. To go to another, name it: "${command`tasd rollback REVISION`}". "${command`tasd history`}" lists them.`,
    );
  else recorder.info(`Rolling back to revision ${target.revision}.`);
  for (const name of target.unrecorded)
    recorder.warn(`Revision ${target.revision} has no record of ${name}, so that stays as it is.`);
  for (const { object } of [...parts.values()].flatMap(({ objects }) => objects))
    if (maskedKeys(object).length > 0)
      recorder.warn(`The old values of ${describe(object)} cannot be read, so it keeps its present ones.`);
}

/** Returns to a revision, through the plan, guards and waits of a deploy. */
export function runRollback(given: Request, { revision, dryRun }: RollbackChoice): Promise<ChangeReport> {
  return reportChanges(given, async (session) => {
    const basis = await readRollbackBasis(session.api, revision);
    announce(session.recorder, basis, revision !== undefined);
    const request = rollbackRequest(given, basis);
    return dryRun ? previewChange(session, request, 'dry run') : runChange(session, request);
  });
}
