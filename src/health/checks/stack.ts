import { fault, type Finding } from '../../base/finding.js';
import { addedFields } from '../../engine/state/added-fields.js';
import type { StackSnapshot } from '../snapshot/stack.js';
import { borrowedApiHealth, componentHealth, type ComponentStatus } from './components.js';
import { nodeFindings } from './nodes.js';
import { schedulingFindings } from './scheduling.js';

/** All that is wrong with the installed stack. Without a snapshot, nothing is installed. */
export function checkStack(snapshot: StackSnapshot | undefined): {
  components: ComponentStatus[];
  findings: Finding[];
} {
  if (!snapshot) {
    const hint = 'Run "tasd deploy --wait", with --adopt to take over an earlier install.';
    return {
      components: [],
      findings: [fault('NotInstalled', 'tasd has installed nothing in this cluster.', hint)],
    };
  }
  const health = snapshot.installed.map((installed) => componentHealth(installed, snapshot));
  if (!health.some(({ statuses }) => statuses[0]?.name === 'api'))
    health.unshift(borrowedApiHealth(snapshot.crd));
  const ofComponents = health.flatMap(({ findings }) => findings);
  const findings = [
    ...ofComponents,
    ...addedFields(snapshot.installed.flatMap(({ members }) => members.flatMap(({ live }) => live ?? []))),
    ...nodeFindings(snapshot),
    ...schedulingFindings(snapshot),
  ];
  return { components: health.flatMap(({ statuses }) => statuses), findings };
}
