import { printValidation } from '../../output/validation.js';
import type { Call } from '../call.js';
import { run as deploy } from './deploy.js';
import { check, conclude } from './validate.js';

export async function run(call: Call): Promise<number> {
  const validation = await check(call, true);
  if (!validation.success) return conclude(call, validation, { objects: [] });
  // The deploy warns about the cluster itself.
  if (!call.json)
    printValidation(call.terminal.out, {
      ...validation,
      warnings: validation.warnings.filter(
        ({ area, reason }) => area === 'kubelet' || reason === 'Unchecked',
      ),
    });
  return deploy(call, { success: true, fixes: [], validation });
}
