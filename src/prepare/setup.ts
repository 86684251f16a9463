import { runDeploy } from '../install/deploy.js';
import type { ChangeReport } from '../install/pipeline/report.js';
import { checkOptions } from '../library/check.js';
import type { SetupOptions } from '../library/options.js';
import { stackRequestFor } from '../library/request.js';
import { runValidate, type ValidateReport } from './validate.js';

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
