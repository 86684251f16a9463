import { usageError } from '../../../base/errors.js';
import { rollback } from '../../../library/rollback.js';
import type { Call } from '../../call.js';
import { followChanges, presentChanges } from '../../changes.js';

export async function run(call: Call): Promise<number> {
  const [word] = call.args;
  if (word !== undefined && !/^\d+$/.test(word))
    throw usageError(`"${word}" is not a revision.`, 'Give its number; "tasd history" lists them.');
  const revision = word === undefined ? undefined : Number(word);
  followChanges(call);
  return presentChanges(call, await rollback({ ...(await call.options()), revision }));
}
