import type { ChangeReport } from '../operations/change-report.js';
import { runDeploy } from '../operations/deploy.js';
import { runValidate, type ValidateReport } from '../operations/validate.js';
import { checkOptions } from './check.js';
import type { SetupOptions } from './options.js';
import { stackRequestFor } from './request.js';

/** Validates, and deploys if that passed. */
export async function setup(
  options: SetupOptions = {},
): Promise<{ validation: ValidateReport; deploy?: ChangeReport }> {
  checkOptions('setup', options);
  const request = await stackRequestFor(options);
  const validation = await runValidate(request, options, true);
  if (!validation.ok) return { validation };
  options.onValid?.(validation);
  return { validation, deploy: await runDeploy(request, options.dryRun ? 'dry run' : 'deploy') };
}
