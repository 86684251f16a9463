import { fault, type Finding } from '../../base/finding.js';
import { addedFields } from '../../engine/state/added-fields.js';
import { objectsIn, type StackSnapshot } from '../snapshot/stack.js';
import { borrowedApiHealth, componentHealth, type ComponentStatus } from './components.js';
import { nodeFindings } from './nodes.js';
import { schedulingFindings } from './scheduling.js';

/** By reason, the fixes where another tool manages the stack, so that a deploy would be refused. */
const WITHOUT_DEPLOY: Readonly<Record<string, string>> = {
  Missing: 'Apply what "tasd render api" prints. A Helm upgrade does not bring a CRD back.',
  NoElection: 'Scale it to 1, or render it with --replicas, which turns on leader election.',
  NoLeader: "Apply its Role again, then read the scheduler's log.",
  NoUpdater: 'Render rte or nfd as well, and apply it.',
  SchedulerTooOld: 'Restart the scheduler with "kubectl rollout restart".',
  StaleTopology: "Look at the node's updater pod and its events.",
  FatalPod: 'Delete the pod and give every container requests, or render with --sched-scoring None.',
};

function withoutDeploy(finding: Finding): Finding {
  const hint = finding.hint.includes('--reuse-config') ? WITHOUT_DEPLOY[finding.reason] : undefined;
  return hint ? { ...finding, hint } : finding;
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
  const api = health.some(({ statuses }) => statuses[0]?.name === 'api')
    ? undefined
    : borrowedApiHealth(snapshot.crd);
  const reword = (findings: readonly Finding[] = []) =>
    snapshot.installed.some(({ manager }) => manager) ? findings.map(withoutDeploy) : findings;
  return {
    components: [...(api?.statuses ?? []), ...health.flatMap(({ statuses }) => statuses)],
    findings: [
      ...reword(api?.findings),
      ...health.flatMap(({ findings }) => findings),
      ...addedFields(objectsIn(snapshot.installed)),
      ...reword([...nodeFindings(snapshot), ...schedulingFindings(snapshot)]),
    ],
  };
}
