import { usageError } from '../../base/errors.js';
import { runRollback } from '../../operations/rollback.js';
import type { Call } from '../call.js';
import { runChanges } from '../changes.js';

export async function run(call: Call): Promise<number> {
  const [word] = call.args;
  if (word !== undefined && !/^\d+$/.test(word))
    throw usageError(`"${word}" is not a revision.`, 'Give its number; "tasd history" lists them.');
  const request = await call.request();
  const choice = { revision: word === undefined ? undefined : Number(word), dryRun: call.has('dry-run') };
  return runChanges(call, () => runRollback(request, choice));
}
