import { command } from '../base/command.js';
import { all } from '../base/errors.js';
import { COMPONENTS, UPDATERS } from '../components/registry.js';
import { layersOf, mergeLayers } from '../config/load.js';
import { splitConfig } from '../config/spec.js';
import type { Run } from '../engine/recorder.js';
import { currentOf, noHistory, revisionNumbered, rollbackTarget } from '../history/format.js';
import { listingHistoryRights, listInstalled, readParts } from '../history/installed.js';
import { maskedKeys } from '../history/masking.js';
import { declaredBy } from '../history/parts.js';
import { readHistory } from '../history/store.js';
import { describe } from '../kube/objects.js';
import { type ChangeReport, reportChanges } from './change-report.js';
import { deployIn, previewIn } from './deploy.js';
import type { Request, StackRequest } from './request.js';

export interface RollbackChoice {
  /** The default is the good one before the current. */
  readonly revision?: number;
  /** Only report what would change. */
  readonly dryRun?: boolean;
}

/** The request that gives a revision's objects again. */
async function requestFor({ api, recorder }: Run, request: Request, number?: number): Promise<StackRequest> {
  const [{ revisions }, installed] = await all([readHistory(api), listInstalled(api)]);
  if (revisions.length === 0) throw noHistory();
  const current = currentOf(revisions);
  const target = number === undefined ? rollbackTarget(revisions) : revisionNumbered(revisions, number);
  const parts = await readParts(api, target, true);
  if (parts.size === 0) throw noHistory(`the components of revision ${target.revision}`);
  if (number === undefined && current?.rollbackTo !== undefined && current.outcome === 'deployed')
    recorder.warn(
      `Revision ${current.revision} has already rolled back to revision ${current.rollbackTo}, so the cluster stays there. To go to another, name it: "${command`tasd rollback REVISION`}". "${command`tasd history`}" lists them.`,
    );
  else recorder.info(`Rolling back to revision ${target.revision}.`);
  for (const name of target.unrecorded)
    recorder.warn(`Revision ${target.revision} has no record of ${name}, so that stays as it is.`);
  for (const { object } of [...parts.values()].flatMap(({ objects }) => objects))
    if (maskedKeys(object).length > 0)
      recorder.warn(`The old values of ${describe(object)} cannot be read, so it keeps its present ones.`);

  // Where the revision's own updater is unknown, the present one must not go.
  const isUpdaterName = (name: string) => UPDATERS.some((each) => each.name === name);
  const isUnknown = (name: string) =>
    target.unrecorded.some((each) => each === name || (isUpdaterName(each) && isUpdaterName(name)));
  const retiring = installed.filter((name) => name !== 'api' && !parts.has(name) && !isUnknown(name));
  const { spec } = splitConfig(mergeLayers(layersOf(), declaredBy(parts).settings));
  return {
    ...request,
    spec,
    named: COMPONENTS.filter(({ name }) => parts.has(name)),
    provenance: { fromFile: false, paths: [], basedOn: current?.revision ?? 0 },
    restoring: { target, parts, retiring },
  };
}

/** Returns to a revision, through the plan, guards and waits of a deploy. */
export function runRollback(request: Request, { revision, dryRun }: RollbackChoice): Promise<ChangeReport> {
  return reportChanges(request, async (session) => {
    const restoring = await requestFor(session, request, revision).catch(listingHistoryRights(session.api));
    return dryRun ? previewIn(session, restoring, 'dry run') : deployIn(session, restoring);
  });
}
