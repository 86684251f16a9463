import type { ChangeReport } from '../operations/change-report.js';
import { runDeploy } from '../operations/deploy.js';
import type { DeployOptions, PlanOptions } from './options.js';
import { stackRequestFor } from './request.js';

/** Makes the cluster match the config. */
export async function deploy(options: DeployOptions = {}): Promise<ChangeReport> {
  return runDeploy(await stackRequestFor(options), options.dryRun ? 'dry run' : 'deploy');
}

/** What `deploy` would do, with a diff for each change. It writes nothing. */
export function plan(options: PlanOptions = {}): Promise<ChangeReport> {
  return deploy({ ...options, dryRun: true });
}

/** What `deploy` would change, even where that needs consent. */
export async function diff(options: PlanOptions = {}): Promise<ChangeReport> {
  return runDeploy(await stackRequestFor(options), 'diff');
}
