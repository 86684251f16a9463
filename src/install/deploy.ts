import { belongsToPools, draftObjects } from '../stack/build.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { CONSENTS, onOff, STACK, type StackOptions } from '../stack/command/options.js';
import type { Consents } from '../stack/config/spec.js';
import { withDependencies } from '../stack/selection.js';
import { type ChangeReport, reportChanges } from './pipeline/report.js';
import { previewChange, runChange } from './pipeline/run.js';
import { readStackRequest, type StackRequest } from './stack-request.js';

export type { ChangeReport };

export interface PlanOptions extends StackOptions, Consents {
  /** Lets this run reset settings of the installed config, even if that config is protected (`protect`). */
  readonly resetConfig?: boolean;
}

export interface DeployOptions extends PlanOptions {
  /** Only report what would change, as `plan` does. */
  readonly dryRun?: boolean;
}

export const PLAN_OPTIONS = optionsSchema<PlanOptions>('plan')({ ...STACK, ...CONSENTS, resetConfig: onOff });
export const DEPLOY_OPTIONS = optionsSchema<DeployOptions>('deploy')({
  ...STACK,
  ...CONSENTS,
  resetConfig: onOff,
  dryRun: onOff,
});

/** Makes the cluster match the config. */
export async function deploy(options: DeployOptions = {}): Promise<ChangeReport> {
  options = checkOptions(DEPLOY_OPTIONS, options);
  return deployRequest(await readStackRequest(options), options.dryRun ? 'dry run' : 'apply');
}

/** Reports what `deploy` would do, with a diff for each change. It writes nothing. */
export async function plan(options: PlanOptions = {}): Promise<ChangeReport> {
  options = checkOptions(PLAN_OPTIONS, options);
  return deploy({ ...options, dryRun: true });
}

/** Runs or previews a deploy request. `deploy`, `diff` and `setup` all call this. */
export function deployRequest(
  given: StackRequest,
  purpose: 'apply' | 'dry run' | 'diff',
): Promise<ChangeReport> {
  const { spec, named, pools } = given;
  const likely = draftObjects(spec, withDependencies(named, spec, false)).filter((object) =>
    belongsToPools(pools, object),
  );
  const request = { ...given, likely };
  return reportChanges(request, (session) =>
    purpose === 'apply' ? runChange(session, request) : previewChange(session, request, purpose),
  );
}
