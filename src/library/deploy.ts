import { runDeploy } from '../install/deploy.js';
import type { ChangeReport } from '../install/pipeline/report.js';
import { checkOptions } from './check.js';
import type { DeployOptions, DiffOptions, PlanOptions } from './options.js';
import { stackRequestFor } from './request.js';

/** Makes the cluster match the config. */
export async function deploy(options: DeployOptions = {}): Promise<ChangeReport> {
  checkOptions('deploy', options);
  return runDeploy(await stackRequestFor(options), options.dryRun ? 'dry run' : 'deploy');
}

/** What `deploy` would do, with a diff for each change. It writes nothing. */
export async function plan(options: PlanOptions = {}): Promise<ChangeReport> {
  checkOptions('plan', options);
  return deploy({ ...options, dryRun: true });
}

/** What `deploy` would change, even where that needs consent. */
export async function diff(options: DiffOptions = {}): Promise<ChangeReport> {
  checkOptions('diff', options);
  return runDeploy(await stackRequestFor(options), 'diff');
}
