import { usageError } from '../base/errors.js';
import { runValidate, type ValidateReport } from '../prepare/validate.js';
import { checkOptions } from './check.js';
import type { ValidateOptions } from './options.js';
import { stackRequestFor } from './request.js';

/** Checks the server's version, the workers' kubelets, and what would block a deploy. */
export async function validate(options: ValidateOptions = {}): Promise<ValidateReport> {
  checkOptions('validate', options);
  if (options.offline && (options.reuseConfig || options.selector !== undefined))
    throw usageError(
      '--reuse-config and --selector need a cluster, and --offline asks none.',
      'Leave them out.',
    );
  return runValidate(await stackRequestFor(options, { checksOnly: !options.offline }), options);
}
