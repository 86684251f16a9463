import { type ChangeReport, type DeployOptions, deployRequest } from '../install/deploy.js';
import { readStackRequest } from '../install/stack-request.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { callback, CONSENTS, onOff, selector, STACK } from '../stack/command/options.js';
import { type ValidateOptions, type ValidateReport, validateRequest } from './validate.js';

export interface SetupOptions extends DeployOptions, Pick<ValidateOptions, 'selector'> {
  /** Called with the report of a validation that passed, before the deploy starts. */
  readonly onValid?: (validation: ValidateReport) => void;
}

export const SETUP_OPTIONS = optionsSchema<SetupOptions>('setup')({
  ...STACK,
  ...CONSENTS,
  resetConfig: onOff,
  dryRun: onOff,
  selector,
  onValid: callback<SetupOptions['onValid']>(),
});

/** Validates, and deploys if that passed. */
export async function setup(
  options: SetupOptions = {},
): Promise<{ validation: ValidateReport; deploy?: ChangeReport }> {
  options = checkOptions(SETUP_OPTIONS, options);
  const request = await readStackRequest(options);
  const validation = await validateRequest(request, options, true);
  if (!validation.ok) return { validation };
  options.onValid?.(validation);
  return { validation, deploy: await deployRequest(request, options.dryRun ? 'dry run' : 'apply') };
}
