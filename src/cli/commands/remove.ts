import { runRemove } from '../../operations/remove.js';
import type { Call } from '../call.js';
import { runChanges } from '../changes.js';

export async function run(call: Call): Promise<number> {
  const request = await call.request();
  const typed = call.gave('updater-type') || (await call.layers()).fromFile;
  const nodeSelector = call.gave('node-selector') ? request.spec.rte.nodeSelector : undefined;
  const choice = {
    words: call.args,
    typed,
    nodeSelector,
    pools: call.list('pool'),
    dryRun: call.has('dry-run'),
  };
  return runChanges(call, () => runRemove(request, choice));
}
