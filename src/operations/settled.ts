import { failure } from '../base/errors.js';
import { deadline } from '../base/time.js';
import { executePlan } from '../engine/execute/execute.js';
import { type Change, writes } from '../engine/plan/change.js';
import { layOut } from '../engine/plan/preview.js';
import { Recorder, type Run } from '../engine/recorder.js';
import { readiness } from '../engine/wait/readiness.js';
import { draftRevision } from '../history/draft.js';
import type { Connection } from '../kube/client/connection.js';
import { planDeploy } from '../stack/plans.js';
import type { Situation } from '../stack/situation.js';
import type { Approved } from './approve.js';
import type { StackRequest } from './request.js';

/** How long a plan that found nothing to do stands for the cluster. */
const FRESH_MS = 5000;

/** The dry runs of a fleet that found nothing to do, by the connection that the real run goes on with. */
const settled = new WeakMap<
  Connection,
  { readonly situation: Situation; readonly warnings: readonly string[]; readonly at: number }
>();

/** Keeps a dry run's findings if every object is as wanted and ready, and the history says so too. */
export function noteIfSettled(
  { connection, provenance }: StackRequest,
  { situation, past }: Approved,
  warnings: readonly string[],
): void {
  if (!connection) return;
  const { changes, prune } = situation.changeSet;
  const isReady = (change: Change) =>
    !writes(change) && !!change.live && readiness(change.live).state === 'ready';
  const recorded =
    past.history?.revisions.at(-1)?.outcome === 'deployed' &&
    !draftRevision(past, situation.changeSet, provenance).isNew;
  if (recorded && prune.targets.length === 0 && changes.every(isReady))
    settled.set(connection, { situation, warnings, at: performance.now() });
}

/**
 * Runs the plan of a dry run that has just found nothing to do, which then only waits and so needs no lock.
 * Returns false, having reported nothing, if there is no such plan or it fails or would write after all.
 */
export async function confirmSettled(
  { api, recorder }: Run,
  { connection, options }: StackRequest,
): Promise<boolean> {
  const found = connection && settled.get(connection);
  if (!found || performance.now() - found.at > FRESH_MS) return false;
  const trial = new Recorder();
  const fence = () => Promise.reject(failure('NeedsLock', 'A write needs the lock.', ''));
  layOut(trial, found.situation.changeSet.changes, []);
  await executePlan(
    { api: api.with({ fence }).until(deadline('5s')), recorder: trial },
    planDeploy(found.situation, options),
  ).catch(trial.fail);
  if (!trial.ok) return false;
  for (const { component, action, reason, ...ref } of trial.objects)
    recorder.record(component, ref, action, { reason });
  [...found.warnings, ...trial.warnings].forEach(recorder.warn);
  return true;
}
