import { command } from '../../base/command.js';
import { fault, type Finding } from '../../base/finding.js';
import { addedFields } from '../../engine/state/added-fields.js';
import { keyOf } from '../../kube/objects.js';
import { objectsIn, type StackSnapshot } from '../../stack/snapshot/stack.js';
import { TOPOLOGY_CRD } from '../../stack/topology-crd.js';
import { borrowedApiHealth, componentHealth, type ComponentStatus } from './components.js';
import { nodeFindings } from './nodes.js';
import { schedulingFindings } from './scheduling.js';

function restartHint({ deployment: { metadata } }: StackSnapshot['schedulers'][number]): string {
  const restart = command`kubectl rollout restart deployment/${metadata.name} -n ${metadata.namespace ?? ''}`;
  return `Restart the scheduler with "${restart}".`;
}

/** By reason, the fixes where another tool manages the stack, so that a deploy would be refused. */
const hintsWithoutDeploy = ({ schedulers }: StackSnapshot): Readonly<Record<string, string>> => ({
  Missing: 'Apply what "tasd render api" prints. A Helm upgrade does not bring a CRD back.',
  NoElection: 'Scale it to 1, or render it with --replicas, which turns on leader election.',
  NoLeader: "Apply its Role again, then read the scheduler's log.",
  NoUpdater: 'Render rte or nfd as well, and apply it.',
  OutdatedProfile: 'Render the scheduler with the same pools as the updaters, and apply it.',
  SchedulerTooOld: schedulers
    .filter(({ settings }) => settings.caching)
    .map(restartHint)
    .join(' '),
  StaleTopology: "Look at the node's updater pod and its events.",
  FatalPod: 'Delete the pod and give every container requests, or render with --sched-scoring None.',
});

function withoutDeploy(finding: Finding, hints: Readonly<Record<string, string>>): Finding {
  const hint = finding.hint.includes('--reuse-config') ? hints[finding.reason] : undefined;
  return hint ? { ...finding, hint } : finding;
}

/** All that is wrong with the installed stack. */
export function checkStack(snapshot: StackSnapshot): {
  components: ComponentStatus[];
  findings: Finding[];
} {
  if (snapshot.installed.length === 0) {
    const hint = `Run "${command`tasd deploy --wait`}", with --adopt to take over an earlier install.`;
    return {
      components: [],
      findings: [fault('NotInstalled', 'No component of the stack is installed in this cluster.', hint)],
    };
  }
  const health = snapshot.installed.map((installed) => componentHealth(installed, snapshot));
  // The component may have only extras, or the record of the pools, beside someone else's CRD.
  const hasCrd = snapshot.installed.some(({ members }) =>
    members.some(({ ref }) => keyOf(ref) === keyOf(TOPOLOGY_CRD)),
  );
  const api = hasCrd ? undefined : borrowedApiHealth(snapshot.crd);
  const hints = hintsWithoutDeploy(snapshot);
  const reword = (findings: readonly Finding[] = []) =>
    snapshot.installed.some(({ manager }) => manager)
      ? findings.map((each) => withoutDeploy(each, hints))
      : findings;
  return {
    components: [
      ...(api?.statuses ?? []),
      ...health.flatMap(({ statuses }) => statuses).filter(({ name }) => hasCrd || name !== 'api'),
    ],
    findings: [
      ...reword(api?.findings),
      ...health.flatMap(({ findings }) => findings),
      ...addedFields(objectsIn(snapshot.installed)),
      ...reword([...nodeFindings(snapshot), ...schedulingFindings(snapshot)]),
    ],
  };
}
