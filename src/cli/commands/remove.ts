import { runRemove } from '../../operations/remove.js';
import type { Call } from '../call.js';
import { runChanges } from '../changes.js';

export function run(call: Call): Promise<number> {
  const typed = (call.text('updater-type') ?? call.text('config')) !== undefined;
  const choice = { words: call.args, typed, dryRun: call.has('dry-run') };
  return runChanges(call, async () => runRemove(await call.request(), choice));
}
