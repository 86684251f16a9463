import { fault, type Finding } from '../../base/finding.js';
import { addedFields } from '../../engine/state/added-fields.js';
import type { StackSnapshot } from '../snapshot/stack.js';
import { borrowedApiHealth, componentHealth, type ComponentStatus } from './components.js';
import { nodeFindings } from './nodes.js';
import { schedulingFindings } from './scheduling.js';

/** A deploy would be refused where another tool manages the stack. */
function forManager({ installed }: StackSnapshot): (finding: Finding) => Finding {
  const manager = installed.find((each) => each.manager)?.manager;
  const instead = ` Since ${manager ?? ''} manages the stack, do not deploy with tasd: render the change, and apply it there.`;
  return (finding) =>
    manager && /\bdeploy\b/i.test(finding.hint) ? { ...finding, hint: finding.hint + instead } : finding;
}

/** All that is wrong with the installed stack. */
export function checkStack(snapshot: StackSnapshot): {
  components: ComponentStatus[];
  findings: Finding[];
} {
  if (snapshot.installed.length === 0) {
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
  return {
    components: health.flatMap(({ statuses }) => statuses),
    findings: findings.map(forManager(snapshot)),
  };
}
