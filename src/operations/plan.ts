import { actionOf } from '../engine/execute/apply.js';
import { deleteAll } from '../engine/execute/delete.js';
import type { Removal, Run } from '../engine/model.js';
import { writes } from '../engine/plan/change.js';
import { diffObject } from '../engine/plan/diff.js';
import { isTerminating } from '../kube/objects.js';
import { stackRules } from '../stack/rules.js';
import { approvedPlan, survey } from './assess.js';
import { type ChangeReport, changeReport } from './change-report.js';
import { readRequest, rehearse, type StackOptions } from './request.js';
import { inCluster, recorderFor } from './session.js';

export interface PlanOptions extends StackOptions {
  /** Show a change that needs --force-conflicts, --recreate or --allow-reboot instead of refusing it, as `diff` does. */
  readonly lenient?: boolean;
}

/** Records what deleting the targets would do, with a diff for each. */
export async function previewRemoval(run: Run, removal: Removal, force = false): Promise<void> {
  const { outcomes } = await deleteAll(run, removal, { wait: false, preview: true, force });
  for (const { component, live, action } of outcomes) {
    if (action === 'deleted')
      run.recorder.record(component, live, action, { diff: diffObject(live, live, undefined) });
  }
}

/** What `deploy` would do, with a diff for each change. It writes nothing, not even the lock. */
export async function plan(options: PlanOptions = {}): Promise<ChangeReport> {
  const recorder = recorderFor(options);
  const request = await readRequest(options, recorder);
  const { config } = request;
  rehearse(request);
  if (options.lenient)
    Object.assign(config.deploy, { forceConflicts: true, recreate: true, allowReboot: true });
  const context = await inCluster(options, config, recorder, async ({ api }) => {
    const run = { api, recorder, rules: stackRules(config, { preview: true }) };
    const { steps, prune } = await approvedPlan(
      run,
      request,
      await survey(api, request),
      options.lenient ? 'diff' : 'dry run',
    );
    for (const step of steps) {
      const { waitable, manifest, live, result, note } = step;
      const diff = writes(step)
        ? diffObject(manifest, live && isTerminating(live) ? undefined : live, result ?? manifest)
        : undefined;
      recorder.record(waitable.component, manifest, actionOf(step), { reason: note, diff });
    }
    await previewRemoval(run, prune);
  });
  return changeReport(recorder, context);
}
