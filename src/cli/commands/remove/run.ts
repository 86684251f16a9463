import { remove } from '../../../library/remove.js';
import type { Call } from '../../call.js';
import { followChanges, presentChanges } from '../../changes.js';

export async function run(call: Call): Promise<number> {
  const nodeSelector = call.wasGiven('node-selector') ? (await call.config()).rte.nodeSelector : undefined;
  followChanges(call);
  const report = await remove({ ...(await call.options()), nodeSelector, orphan: call.has('orphan') });
  return presentChanges(call, report, { onlyDeletes: true });
}
