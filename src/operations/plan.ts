import { actionOf } from '../engine/apply.js';
import { deleteAll } from '../engine/delete.js';
import { diffObject } from '../engine/diff.js';
import { writes } from '../engine/judge.js';
import type { Removal, Run } from '../engine/model.js';
import { isTerminating } from '../kube/objects.js';
import { stackRules } from '../stack/rules.js';
import { approvedPlan, survey } from './assess.js';
import { type ChangeReport, changeReport } from './change-report.js';
import { readRequest, rehearse, type StackOptions } from './request.js';
import { inCluster, ledgerFor } from './session.js';

export interface PlanOptions extends StackOptions {
  /** Show a change that needs --force-conflicts, --recreate or --allow-reboot instead of refusing it, as `diff` does. */
  readonly lenient?: boolean;
}

/** Records what deleting the targets would do, with a diff for each. */
export async function previewRemoval(run: Run, removal: Removal, force = false): Promise<void> {
  const { outcomes } = await deleteAll(run, removal, { wait: false, preview: true, force });
  for (const { component, live, action } of outcomes) {
    if (action === 'deleted')
      run.ledger.record(component, live, action, { diff: diffObject(live, live, undefined) });
  }
}

/** What `deploy` would do, with a diff for each change. It writes nothing, not even the lock. */
export async function plan(options: PlanOptions = {}): Promise<ChangeReport> {
  const ledger = ledgerFor(options);
  const request = await readRequest(options, ledger);
  const { config } = request;
  rehearse(request);
  if (options.lenient)
    Object.assign(config.deploy, { forceConflicts: true, recreate: true, allowReboot: true });
  const context = await inCluster(options, config, ledger, async ({ api }) => {
    const run = { api, ledger, rules: stackRules(config, { preview: true }) };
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
      ledger.record(waitable.component, manifest, actionOf(step), { reason: note, diff });
    }
    await previewRemoval(run, prune);
  });
  return changeReport(ledger, context);
}
