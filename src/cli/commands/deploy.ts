import type { Call } from '../call.js';
import { runChanges } from '../changes.js';

export async function run(call: Call, more?: object): Promise<number> {
  const operation = call.has('dry-run')
    ? (await import('../../operations/plan.js')).plan
    : (await import('../../operations/deploy.js')).deploy;
  return runChanges(call, operation, more);
}
