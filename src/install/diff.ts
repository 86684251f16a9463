import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { CONSENTS, STACK, type StackOptions } from '../stack/command/options.js';
import type { Consents } from '../stack/config/spec.js';
import { deployRequest } from './deploy.js';
import type { ChangeReport } from './pipeline/report.js';
import { readStackRequest } from './stack-request.js';

export interface DiffOptions extends StackOptions, Consents {}

export const DIFF_OPTIONS = optionsSchema<DiffOptions>('diff')({ ...STACK, ...CONSENTS });

/** Reports what `deploy` would change, including the changes that need the user's consent. */
export async function diff(options: DiffOptions = {}): Promise<ChangeReport> {
  options = checkOptions(DIFF_OPTIONS, options);
  return deployRequest(await readStackRequest(options), 'diff');
}
