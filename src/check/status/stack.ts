import { command } from '../../base/command.js';
import { fault, type Finding } from '../../base/finding.js';
import { adviseUnserved } from '../../engine/plan/blocked.js';
import { addedFields } from '../../engine/state/added-fields.js';
import { keyOf } from '../../kube/objects.js';
import { objectsIn, type StackSnapshot } from '../../stack/snapshot/stack.js';
import { TOPOLOGY_CRD } from '../../stack/topology-crd.js';
import { borrowedApiHealth, componentHealth, type ComponentStatus } from './components.js';
import { nodeFindings } from './nodes.js';
import { schedulingFindings } from './scheduling.js';

function withoutDeploy(finding: Finding): Finding {
  return { ...finding, hint: finding.hintWithoutDeploy ?? finding.hint };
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
  // The `api` component may be installed without the CRD.
  // Where someone else owns the CRD, the component holds only extras or the record of the pools.
  const hasCrd = snapshot.installed.some(({ members }) =>
    members.some(({ ref }) => keyOf(ref) === keyOf(TOPOLOGY_CRD)),
  );
  const api = hasCrd ? undefined : borrowedApiHealth(snapshot.crd);
  const findings = [
    ...(api?.findings ?? []),
    ...health.flatMap((each) => each.findings),
    ...addedFields(objectsIn(snapshot.installed)),
    ...adviseUnserved(objectsIn(snapshot.installed)),
    ...nodeFindings(snapshot),
    ...schedulingFindings(snapshot),
  ];
  const isManagedByOthers = snapshot.installed.some(({ manager }) => manager);
  return {
    components: [
      ...(api?.statuses ?? []),
      ...health.flatMap(({ statuses }) => statuses).filter(({ name }) => hasCrd || name !== 'api'),
    ],
    findings: isManagedByOthers ? findings.map(withoutDeploy) : findings,
  };
}
