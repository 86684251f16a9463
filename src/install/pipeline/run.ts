import { all, Failure, messageOf } from '../../base/errors.js';
import { valueOf, valueOr } from '../../base/fact.js';
import type { Problem } from '../../base/finding.js';
import { nameNodes } from '../../base/text.js';
import { deadline } from '../../base/time.js';
import { executePlan } from '../../engine/execute/execute.js';
import { Journal } from '../../engine/execute/journal.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { canaryWithoutBackup } from '../../engine/plan/deploy.js';
import type { Step } from '../../engine/plan/plan.js';
import { preview, setReportOrder } from '../../engine/plan/preview.js';
import { readUndo } from '../../engine/plan/undo.js';
import { describeOwner, whoManages } from '../../engine/state/ownership.js';
import { type Locked, withLock } from '../../engine/state/with-lock.js';
import { keyOf } from '../../kube/objects.js';
import { type ObjectResult, Recorder, type Run, type WritingRun } from '../../kube/recorder.js';
import { adviseKept } from '../guards/advice.js';
import { isUpToDate } from '../guards/protection.js';
import { deleteHistoryOf } from '../revisions/installed.js';
import { Recording } from '../revisions/recording.js';
import type { ClusterState } from './cluster-state.js';
import { decide, type Decision, type Stage } from './decide.js';
import { observe } from './observe.js';
import { readRecords, readUpdaters, type Records } from './observe/records.js';
import { isAtomic, planUndo, waitsForAll } from './plans.js';
import type { ChangeRequest, StageName, Stages } from './request.js';

// Takes the lock, carries out one stage after another, undoes them if that is called for, and records the outcome.

const CLOSING_TIME = '10s';

/** How the undoing of a failed run went. */
export interface UndoReport {
  readonly ok: boolean;
  readonly objects: readonly ObjectResult[];
  readonly errors: readonly Problem[];
}

interface Accepted extends Decision {
  readonly stage: Stage;
}

/** Fixes each object's place in the report, with the outcomes that are known before anything is done. */
function listObjects(
  recorder: Recorder,
  { removing, pools, options }: ChangeRequest,
  state: ClusterState,
  changeSet: ChangeSet,
): void {
  const { changes, prune, refused } = changeSet;
  setReportOrder(recorder, changes, [...prune.targets, ...prune.kept, ...(changeSet.toOrphan ?? [])]);
  for (const { waitable } of refused) recorder.record(waitable.component, waitable.object, 'failed');
  if (!removing || pools) return;
  for (const { component, ref } of changeSet.absent) recorder.record(component, ref, 'absent');
  for (const { component, live } of state.comparison.foreign)
    if (options.orphan && whoManages(live).tool === 'none') recorder.record(component, live, 'unchanged');
    else recorder.record(component, live, 'kept', { reason: `it belongs to ${describeOwner(live)}` });
}

/** Observes, decides and reports. It throws if the run is refused. */
async function observeAndDecide(
  run: Run,
  request: ChangeRequest,
  records: Records,
  stages: Stages,
): Promise<Accepted> {
  const { recorder } = run;
  const state = await observe(run, request, records, stages);
  const { stage, ...decision } = decide(request, state, stages);
  listObjects(recorder, request, state, decision.stackChange.changeSet);
  if (!stage) throw new Failure(...decision.refusals);
  for (const { message, hint } of decision.advice) recorder.warn(`${message} ${hint}`.trim());
  for (const each of decision.failures ?? []) recorder.fail(new Failure(each));
  if (stages.purpose === 'apply' && state.canary && !stage.canary)
    recorder.info('No running updater changes, so there is no canary.');
  return { ...decision, stage };
}

/** Undoes the writes in the journal. It has its own recorder, so that the report keeps the failure and the undo apart. */
async function undo(
  locked: Locked<Records>,
  request: ChangeRequest,
  journal: Journal,
  { stackChange, stage: { canary } }: Accepted,
  onTrial: boolean,
): Promise<UndoReport> {
  locked.recorder.info('Rolling back.');
  const [api, recorder] = [locked.recoveryApi(), new Recorder(locked.recorder.emit)];
  const { changes, inventories, policy, surroundings = [] } = stackChange.changeSet;
  try {
    // Undoing this run's canary ends it, so its record goes. An earlier run's canary stays recorded.
    const before = inventories.map((each) => ({
      ...each,
      content: { ...each.content, canary: canary ? undefined : canaryWithoutBackup(each) },
    }));
    const [found, { updaters, topologies }] = await all([
      readUndo(api, journal, before, policy),
      readUpdaters(api, request),
    ]);
    for (const { component, object } of found.restores) recorder.expect(component, object);
    setReportOrder(recorder, [], found.created.targets);
    for (const { message, hint } of adviseKept({ ...found.created, removedInventories: [] }))
      locked.recorder.warn(`${message} ${hint}`);
    const cluster = { ...stackChange, updaters: valueOr(updaters, []), topologies: valueOr(topologies, []) };
    const written = new Set(journal.entries.map(({ ref }) => keyOf(ref)));
    const untouched = [...changes.flatMap(({ live }) => live ?? []), ...surroundings].filter(
      (live) => !written.has(keyOf(live)),
    );
    await executePlan(
      { api, recorder },
      planUndo({ ...found, untouched }, cluster, onTrial ? (canary?.undo ?? []) : []),
    );
  } catch (error) {
    recorder.fail(error);
  }
  return { ok: recorder.ok, objects: recorder.objects, errors: recorder.errors };
}

/** Runs each stage, and observes the cluster again between stages. It undoes a failed canary or atomic deploy. */
async function runStages(
  locked: Locked<Records>,
  request: ChangeRequest,
  first: Accepted,
  recording: Recording | undefined,
): Promise<UndoReport | undefined> {
  const { api, recorder } = locked;
  const { canary } = first.stage;
  const journal = canary?.journal ?? new Journal();
  const done: StageName[] = [];
  let { stage } = first;
  const execute = (records: readonly Step[] = []) =>
    executePlan(locked, { ...stage.plan, steps: [...records, ...stage.plan.steps] }, journal);
  try {
    if (canary && !request.options.deploy.canary)
      recorder.info('An earlier canary is unfinished, so this run goes on with it.');
    if (canary) recorder.info(`Trying the new version on ${nameNodes(canary.nodes)}.`);
    await execute(recording?.steps);
    while (recorder.ok && stage.name !== 'whole') {
      done.push(stage.name);
      const records = { ...locked.read, ...(await readUpdaters(api, request)) };
      const { stage: next } = await observeAndDecide(locked, request, records, { purpose: 'apply', done });
      const passed = stage.name === 'canary';
      if (passed) recorder.info('The canary is healthy; the other nodes follow.');
      stage = next;
      await execute(passed ? recording?.promotion : []);
    }
  } catch (error) {
    recorder.fail(error);
  }
  const onTrial = stage.name === 'canary';
  const isUndone = onTrial || (!request.removing && isAtomic(first.stackChange, request.options));
  return !recorder.ok && isUndone ? undo(locked, request, journal, first, onTrial) : undefined;
}

/**
 * Returns the request and the records as they are under the lock. The records were read while the lock was being taken.
 * They are read again if a pending revision shows that another run was at work. If the installed config has changed by
 * then, --reuse-config starts from the new config. A rollback is refused instead, by `guardOutdated`.
 */
async function confirm(
  { api, read }: Locked<Records>,
  given: ChangeRequest,
): Promise<[ChangeRequest, Records]> {
  const revisionsIn = ({ history }: Records) => (history.known ? history.value.revisions : undefined);
  const records =
    revisionsIn(read)?.at(-1)?.outcome === 'pending' ? await readRecords(api, given, 'apply') : read;
  const revisions = revisionsIn(records);
  if (!given.renew || !revisions || isUpToDate(given.provenance, revisions)) return [given, records];
  const request = { ...given, ...(await given.renew(api)) };
  return [request, await readRecords(api, request, 'apply')];
}

/** Records how the run ended. It also deletes the history of a removed component, or of a first install that was undone. */
async function recordOutcome(
  { api, recorder }: WritingRun,
  { removing, pools, named, options }: ChangeRequest,
  recording: Recording | undefined,
  undoReport: UndoReport | undefined,
): Promise<void> {
  const outcome = recorder.ok ? 'deployed' : undoReport?.ok ? 'rolled back' : 'failed';
  const waited = !removing && waitsForAll(options);
  const isInterrupted = recorder.errors.some(({ reason }) => reason === 'Interrupted');
  const failed = waited && !isInterrupted ? recorder.objects.filter(({ action }) => action === 'failed') : [];
  await recording
    ?.finish(
      api,
      outcome,
      waited,
      failed.map(({ component }) => component),
    )
    .catch((error: unknown) => {
      recorder.warn(`The revision stays pending. ${messageOf(error)}`);
    });
  if (removing ?? undoReport?.ok)
    await deleteHistoryOf(api, removing && !pools ? named.map(({ name }) => name) : []);
}

/** Makes the cluster match the request, under the lock. Returns how the undoing went, if the run was undone. */
export async function runChange(session: WritingRun, given: ChangeRequest): Promise<UndoReport | undefined> {
  const body = async (held: Locked<Records>) => {
    const [request, records] = await confirm(held, given);
    const locked = { ...held, read: records };
    const first = await observeAndDecide(locked, request, records, { purpose: 'apply', done: [] });
    const { revision, stage } = first;
    const recording =
      revision && new Recording(valueOf(records.history), revision, records.user, stage.name === 'canary');
    const undoReport = await runStages(locked, request, first, recording);
    if (request.removing) {
      if (!locked.api.signal.aborted) await recordOutcome(locked, request, recording, undefined);
      return {};
    }
    // The outcome is written while the lock is being released, to save a round trip. That is safe, since the write is
    // pinned to the resourceVersion of the history's index, and changes no later revision.
    const api = session.api.with({ signal: deadline(CLOSING_TIME, 'The next run settles the revision.') });
    const outcomeWritten = recordOutcome({ api, recorder: session.recorder }, request, recording, undoReport);
    if (undoReport?.ok) await outcomeWritten;
    return { undoReport, outcomeWritten };
  };
  const { undoReport, outcomeWritten } = await withLock(session, given.removing ? 'remove' : 'deploy', {
    read: () => readRecords(session.api, given, 'apply'),
    explain: (records) => observeAndDecide(session, given, records, { purpose: 'dry run', done: [] }),
    body,
  });
  await outcomeWritten;
  return undoReport;
}

/** Reports what `runChange` would do, with a diff for each change. It writes nothing, not even the lock. */
export async function previewChange(
  session: Run,
  given: ChangeRequest,
  purpose: 'dry run' | 'diff',
): Promise<undefined> {
  const consent = purpose === 'diff' ? { forceConflicts: true, recreate: true, allowReboot: true } : {};
  const request = {
    ...given,
    options: { ...given.options, deploy: { ...given.options.deploy, ...consent } },
  };
  const records = await readRecords(session.api, request, purpose);
  await preview(
    session,
    (await observeAndDecide(session, request, records, { purpose, done: [] })).stage.plan,
  );
}
