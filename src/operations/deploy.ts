import { all } from '../base/errors.js';
import { nameNodes } from '../base/text.js';
import { executePlan } from '../engine/execute/execute.js';
import { Journal } from '../engine/execute/journal.js';
import { withoutWayBack } from '../engine/plan/deploy.js';
import type { Plan } from '../engine/plan/plan.js';
import { layOut, preview } from '../engine/plan/preview.js';
import { readUndo } from '../engine/plan/rollback.js';
import { Recorder } from '../engine/recorder.js';
import { cacheIsOn } from '../settings/scheduler.js';
import { checkOffline } from '../stack/build.js';
import { planDeploy, planRollback, planUpdatersFirst, type Situation, wantedIn } from '../stack/plans.js';
import { isScheduler } from '../stack/schedulers/cache.js';
import { withDependencies } from '../stack/selection.js';
import { type Canary, planCanary } from '../stack/updaters/canary.js';
import { isUpdater, listUpdaters } from '../stack/updaters/recognise.js';
import { approve, type Ground, readGround } from './assess.js';
import { type ChangeReport, reportChanges, type Rollback } from './change-report.js';
import { type Locked, withLock } from './locked.js';
import type { StackRequest } from './request.js';

/** Undoes the journal, with a recorder of its own, so that the report keeps the cause and the rollback apart. */
async function rollBack(
  locked: Locked<Ground>,
  journal: Journal,
  first: Situation,
  canary: Canary | undefined,
): Promise<Rollback> {
  locked.recorder.info('Rolling back.');
  const [api, recorder] = [locked.recoveryApi(), new Recorder(locked.recorder.emit)];
  try {
    // A canary's record has served once the run that holds it has been undone.
    const inventories = first.changeSet.inventories.map((each) => ({
      ...each,
      content: { ...each.content, canary: canary ? undefined : withoutWayBack(each) },
    }));
    const [undo, updaters] = await all([
      readUndo(api, journal.entries, inventories),
      journal.entries.some(({ before }) => isUpdater(before)) ? listUpdaters(api) : [],
    ]);
    for (const { component, object } of undo.restores) recorder.expect(component, object);
    layOut(recorder, [], undo.created);
    await executePlan({ api, recorder }, planRollback(undo, { ...first, updaters }, canary?.undo ?? []));
  } catch (error) {
    recorder.fail(error);
  }
  return { ok: recorder.ok, objects: recorder.objects, errors: recorder.errors };
}

async function deployLocked(locked: Locked<Ground>, request: StackRequest): Promise<Rollback | undefined> {
  const { recorder, read: ground } = locked;
  const { spec, options } = request;
  const first = await approve(locked, request, ground, 'deploy');
  const journal = new Journal();
  const canary = await planCanary(locked, first, options, journal);
  let [situation, onTrial] = [first, canary !== undefined];
  /** Runs a plan that comes before the whole one, and looks at the cluster again. */
  const prepare = async (plan: Plan) => {
    await executePlan(locked, plan, journal);
    if (recorder.ok) situation = await approve(locked, request, ground, 'deploy');
  };
  try {
    if (canary) {
      recorder.info(`Trying the new version on ${nameNodes(canary.nodes)}.`);
      await prepare(canary.plan);
      onTrial = !recorder.ok;
      if (!onTrial) recorder.info('The canary is healthy; the other nodes follow.');
    }
    const caches = cacheIsOn(spec.scheduler) && wantedIn(first.changeSet).some(isScheduler);
    if (caches && recorder.ok) await prepare(planUpdatersFirst(situation, options));
    if (recorder.ok) await executePlan(locked, planDeploy(situation, options), journal);
  } catch (error) {
    recorder.fail(error);
  }
  if (recorder.ok || !(onTrial || options.deploy.atomic)) return undefined;
  return rollBack(locked, journal, first, canary && (onTrial ? canary : { ...canary, undo: [] }));
}

/** Makes the cluster match the spec. */
export function runDeploy(request: StackRequest): Promise<ChangeReport> {
  checkOffline(request.spec, withDependencies(request.named, request.spec, false));
  return reportChanges(request, (session) =>
    withLock(session, 'deploy', {
      read: () => readGround(session.api, request),
      explain: (ground) => approve(session, request, ground, 'dry run'),
      body: (locked) => deployLocked(locked, request),
    }),
  );
}

/** What `runDeploy` would do, with a diff for each change. It writes nothing, not even the lock. */
export function previewDeploy(given: StackRequest, purpose: 'dry run' | 'diff'): Promise<ChangeReport> {
  checkOffline(given.spec, withDependencies(given.named, given.spec, false));
  const consent = purpose === 'diff' ? { forceConflicts: true, recreate: true, allowReboot: true } : {};
  const request = {
    ...given,
    options: { ...given.options, deploy: { ...given.options.deploy, ...consent } },
  };
  return reportChanges(request, async (session) => {
    const situation = await approve(session, request, await readGround(session.api, request), purpose);
    await preview(session, planDeploy(situation, request.options));
    return undefined;
  });
}
