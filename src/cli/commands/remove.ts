import { remove } from '../../operations/remove.js';
import type { Call } from '../call.js';
import { runChanges } from '../changes.js';

export function run(call: Call): Promise<number> {
  return runChanges(call, (options) => remove({ ...options, dryRun: call.has('dry-run') }));
}
