import { messageOf } from '../base/errors.js';
import { nameNodes } from '../base/text.js';
import { deadline } from '../base/time.js';
import { executePlan } from '../engine/execute/execute.js';
import { Journal } from '../engine/execute/journal.js';
import type { Plan, Step } from '../engine/plan/plan.js';
import { preview } from '../engine/plan/preview.js';
import { Recorder, type Run } from '../engine/recorder.js';
import { draftRevision } from '../history/draft.js';
import { forget } from '../history/installed.js';
import { withMoves } from '../history/moves.js';
import { Recording } from '../history/recording.js';
import { cacheIsOn } from '../settings/scheduler.js';
import { draftObjects, isFor } from '../stack/build.js';
import { isAtomic, planDeploy, planUpdatersFirst } from '../stack/plans.js';
import { isScheduler } from '../stack/schedulers/cache.js';
import { withDependencies } from '../stack/selection.js';
import { wantedIn } from '../stack/situation.js';
import { planCanary } from '../stack/updaters/canary.js';
import { approve, type Approved, readStart, type Start } from './approve.js';
import type { Purpose } from './assess.js';
import { type ChangeReport, reportChanges, type Rollback } from './change-report.js';
import { type Locked, withLock } from './locked.js';
import type { StackRequest } from './request.js';
import { confirmSettled, noteIfSettled } from './settled.js';
import { rollBack } from './undo.js';

const CLOSING_TIME = '10s';

async function recordingOf(
  { api, read: { user } }: Locked<Start>,
  { past, situation }: Approved,
  { spec, provenance, restoring }: StackRequest,
): Promise<Recording | undefined> {
  const { changeSet } = situation;
  const draft = await withMoves(api, draftRevision(past, changeSet, provenance), changeSet.changes);
  const rollbackTo = restoring?.target.revision;
  const changes = rollbackTo ? [`rollback to ${rollbackTo}`, ...draft.changes] : draft.changes;
  // With only someone else's CRD, there is no install to have a history.
  const installs = past.others.length > 0 || changeSet.changes.some(({ verb }) => verb !== 'borrow');
  return past.history && installs
    ? new Recording(past.history, { ...draft, changes }, { user, rollbackTo, keep: spec.history.keep })
    : undefined;
}

/** Runs the plans of an approved deploy, and undoes them if that is called for. `intent` goes before the first write. */
async function carryOut(
  locked: Locked<Start>,
  request: StackRequest,
  approved: Approved,
  intent: readonly Step[],
): Promise<Rollback | undefined> {
  const { recorder } = locked;
  const { spec, options } = request;
  const first = approved.situation;
  const journal = new Journal();
  const canary = await planCanary(locked, first, options, journal);
  let [situation, onTrial] = [first, canary !== undefined];
  const run = (plan: Plan) =>
    executePlan(locked, situation === first ? { ...plan, steps: [...intent, ...plan.steps] } : plan, journal);
  /** Runs a plan that comes before the whole one, and looks at the cluster again. */
  const prepare = async (plan: Plan) => {
    await run(plan);
    if (recorder.ok) ({ situation } = await approve(locked, request, locked.read, 'deploy', approved));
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
    if (recorder.ok) await run(planDeploy(situation, options));
  } catch (error) {
    recorder.fail(error);
  }
  if (recorder.ok || !(onTrial || isAtomic(first, options))) return undefined;
  return rollBack(locked, journal, first, canary && (onTrial ? canary : { ...canary, undo: [] }));
}

/** Deploys under the lock, and records the revision. */
export async function deployIn(session: Run, request: StackRequest): Promise<Rollback | undefined> {
  const { recorder } = session;
  if (await confirmSettled(session, request)) return undefined;
  const body = async (locked: Locked<Start>) => {
    const approved = await approve(locked, request, locked.read, 'deploy');
    const recording = await recordingOf(locked, approved, request);
    const rollback = await carryOut(locked, request, approved, recording?.steps ?? []);
    const outcome = recorder.ok ? 'deployed' : rollback?.ok ? 'rolled back' : 'failed';
    const closing = session.api.with({
      signal: deadline(CLOSING_TIME, 'The next run settles the revision.'),
    });
    // The outcome shares its round trip with the lock's release. It is pinned, and touches no later revision.
    const finishing = recording
      ?.finish(closing, outcome, request.options.wait.enabled)
      .catch((error: unknown) => {
        recorder.warn(`The revision stays pending. ${messageOf(error)}`);
      });
    // A first install that was undone leaves nothing.
    if (rollback?.ok) await finishing?.then(() => forget(closing, []));
    return { rollback, finishing };
  };
  const { rollback, finishing } = await withLock(session, 'deploy', {
    read: () => readStart(session, request, 'deploy'),
    explain: (start) => approve(session, request, start, 'dry run'),
    body,
  });
  await finishing;
  return rollback;
}

/** Records what `deployIn` would do, with a diff for each change. It writes nothing, not even the lock. */
export async function previewIn(
  session: Run,
  given: StackRequest,
  purpose: 'dry run' | 'diff',
): Promise<undefined> {
  const consent = purpose === 'diff' ? { forceConflicts: true, recreate: true, allowReboot: true } : {};
  const request = {
    ...given,
    options: { ...given.options, deploy: { ...given.options.deploy, ...consent } },
  };
  const approved = await approve(session, request, await readStart(session, request, purpose), purpose);
  const { situation } = approved;
  noteIfSettled(request, approved, session.recorder.warnings);
  // It refuses what a canary cannot try.
  if (purpose === 'dry run')
    await planCanary({ ...session, recorder: new Recorder() }, situation, request.options, new Journal());
  await preview(session, planDeploy(situation, request.options));
}

/** Makes the cluster match the spec, or for another purpose only says how it would. */
export function runDeploy(given: StackRequest, purpose: Purpose = 'deploy'): Promise<ChangeReport> {
  const { spec, named, pools } = given;
  const request = {
    ...given,
    likely: draftObjects(spec, withDependencies(named, spec, false)).filter((object) => isFor(pools, object)),
  };
  return reportChanges(request, (session) =>
    purpose === 'deploy' ? deployIn(session, request) : previewIn(session, request, purpose),
  );
}
