import { command } from '../../base/command.js';
import { groupBy } from '../../base/data.js';
import { type Finding, warning } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import type { Removal } from '../../engine/plan/change-set.js';
import { describe } from '../../kube/objects.js';

/** Names what the gate has kept, and the way to delete it. */
export function adviseKept({ kept, removedInventories }: Removal): Finding[] {
  return [...groupBy(kept, ({ component }) => component)].map(([component, own]) => {
    const message = `tasd keeps ${nameSome(own.map(({ live }) => describe(live)))}. Deleting that would lose data, or break a workload that stays.`;
    const hint = removedInventories.some((each) => each.component === component)
      ? `To delete that too, run "${command`tasd remove ${component} --delete-data`}".`
      : 'To delete that too, add --delete-data.';
    return warning('Kept', message, hint);
  });
}
