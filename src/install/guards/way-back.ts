import { command } from '../../base/command.js';
import type { Finding } from '../../base/finding.js';
import type { Restoring } from '../pipeline/request.js';

/** The refusals of one object that the user of a deploy gets past by editing its manifest. */
const OF_MANIFEST = ['ImmutableField', 'DataLoss'];

/**
 * Adds to a refusal the way to roll back everything else. A rollback has no file in which to undo a change, so its
 * only other way past the refusal might be --delete-data.
 */
export function withWayBack(refusal: Finding, restoring: Restoring | undefined): Finding {
  if (!restoring || !OF_MANIFEST.includes(refusal.reason)) return refusal;
  const print = command`tasd config get --revision ${restoring.target.revision}`;
  const deploy = command`tasd deploy ${[...restoring.parts.keys()]} -f FILE`;
  const way = `To roll back everything else, save what "${print}" prints, give this object its present values there, and run "${deploy}".`;
  return { ...refusal, hint: `${refusal.hint} ${way}` };
}
