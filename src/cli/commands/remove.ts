import { remove } from '../../operations/remove.js';
import type { Call } from '../call.js';
import { runChanges } from '../changes.js';

export function run(call: Call): Promise<number> {
  // The default type must not pass for a choice.
  const chosen = call.text('updater-type') ?? call.text('config');
  return runChanges(call, ({ config, ...options }) =>
    remove({ ...options, config: chosen ? config : { ...config, updater: {} }, dryRun: call.has('dry-run') }),
  );
}
