import { all } from '../base/problem.js';
import { Journal } from '../engine/execute/apply.js';
import { rollBack } from '../engine/execute/restore.js';
import type { Run } from '../engine/model.js';
import { executePlan } from '../engine/plan/deploy.js';
import { Recorder } from '../engine/recorder.js';
import { keyOf } from '../kube/objects.js';
import { stackRules } from '../stack/rules.js';
import { Canary } from '../stack/updaters/canary.js';
import { approvedPlan, type Survey, survey } from './assess.js';
import { type ChangeReport, changeReport, type Rollback } from './change-report.js';
import { type Locked, withLock } from './locked.js';
import { readRequest, rehearse, type StackOptions, type StackRequest } from './request.js';
import { inCluster, recorderFor } from './session.js';

/** Runs `undo` with a recorder of its own, so that the report keeps the cause and the rollback apart. */
async function recover(run: Run, undo: (run: Run) => Promise<void>): Promise<Rollback> {
  run.recorder.info('Rolling back.');
  const recorder = new Recorder(run.recorder.emit);
  await undo({ ...run, recorder }).catch(recorder.fail);
  return { ok: recorder.ok, objects: recorder.objects, errors: recorder.errors };
}

async function deployLocked(
  request: StackRequest,
  recorder: Recorder,
  { api, surveyed, recoveryApi }: Locked<Survey>,
): Promise<Rollback | undefined> {
  const { deploy: policy, wait } = request.config;
  const run = { api, recorder, rules: stackRules(request.config) };
  const waiting = { allowEmpty: policy.allowEmpty, maxUnready: wait.maxUnready };
  const first = await approvedPlan(run, request, surveyed, 'deploy');
  const journal = new Journal();
  const canary = await Canary.prepare(run, first, request.config, surveyed.facts.nodes ?? [], journal);
  let promoted = false;
  try {
    await canary?.run(run);
    if (recorder.ok) {
      promoted = true;
      const plan = canary ? await approvedPlan(run, request, surveyed, 'deploy') : first;
      await executePlan(
        run,
        plan,
        journal,
        wait.enabled || policy.atomic || policy.canary ? waiting : undefined,
      );
    }
  } catch (error) {
    recorder.fail(error);
  }
  if (recorder.ok || (promoted && !policy.atomic)) return undefined;

  return recover({ ...run, api: recoveryApi() }, async (recovery) => {
    const { changes } = journal;
    await rollBack(recovery, changes);
    if (!promoted && recovery.recorder.ok) await canary?.restorePods(recovery);
    if (!recovery.recorder.ok) return;
    // What the run listed and never made, or has now deleted, leaves the inventories.
    const kept = new Set(recovery.recorder.objects.filter(({ action }) => action === 'kept').map(keyOf));
    const planned = first.steps
      .filter(({ verb }) => verb === 'create' || verb === 'adopt')
      .map(({ manifest }) => keyOf(manifest));
    const dropped = new Set(
      [...planned, ...changes.filter(({ before }) => !before).map(({ ref }) => keyOf(ref))].filter(
        (key) => !kept.has(key),
      ),
    );
    await all(
      first.inventories.map(async (inventory) => {
        const { members, canary: unfinished } = (await inventory.refresh(recovery.api)).content;
        await inventory.narrow(recovery.api, {
          members: members.filter((member) => !dropped.has(keyOf(member))),
          canary: canary ? undefined : unfinished,
        });
      }),
    );
  });
}

/** Makes the cluster match the config. */
export async function deploy(options: StackOptions = {}): Promise<ChangeReport> {
  const recorder = recorderFor(options);
  const request = await readRequest(options, recorder);
  rehearse(request);
  let rollback: Rollback | undefined;
  const context = await inCluster(options, request.config, recorder, (session) =>
    withLock(session, 'deploy', {
      survey: () => survey(session.api, request),
      explain: (surveyed) =>
        approvedPlan({ ...session, rules: stackRules(request.config) }, request, surveyed, 'dry run'),
      body: async (locked) => {
        rollback = await deployLocked(request, recorder, locked);
      },
    }),
  );
  return changeReport(recorder, context, rollback);
}
