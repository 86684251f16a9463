import { expect, test } from 'vitest';
import { judgeAdmission, replacementsIn } from '../../../src/engine/plan/admission.js';
import type { Change } from '../../../src/engine/plan/change.js';
import { annotatePods } from '../../../src/engine/state/template-hash.js';
import type { KubeObject } from '../../../src/kube/objects.js';
import type { Workload } from '../../../src/kube/types.js';
import { namespace, object, podSpec, workload } from '../../e2e/objects.js';

const versionOf = (path: string, hash: string, kind = 'DaemonSet', more = {}) =>
  annotatePods(workload(kind, path, podSpec({ resources: { requests: { cpu: '1' } } }), more) as Workload, {
    'tasd/revision': hash,
  });
const running = (wanted: Workload, replicas = 3): Workload => ({
  ...wanted,
  status: { replicas, updatedReplicas: replicas, observedGeneration: 1 },
});
const changeOf = (manifest: KubeObject, live?: KubeObject, component = 'rte'): Change => ({
  waitable: { component, object: manifest, needs: [] },
  verb: live ? 'update' : 'create',
  manifest,
  live,
});
const leaving = (live: KubeObject, component = 'rte') => [{ component, live }];
const [OLD, NEW] = [running(versionOf('ns/rte', 'old')), versionOf('ns/rte', 'new')];
const JOB = object('batch/v1', 'Job', 'ns/import', { spec: { template: { spec: podSpec() } } });
const UPGRADE = changeOf(NEW, OLD);

test.each<[string, Change, ReturnType<typeof leaving>, boolean]>([
  ['an upgrade', UPGRADE, [], true],
  ['a recreation', { ...changeOf(versionOf('ns/rte', 'old'), OLD), verb: 'recreate' }, [], true],
  ['a swap of updaters', changeOf(versionOf('nfd/nfd', 'new'), undefined, 'nfd'), leaving(OLD), true],
  [
    'a move',
    changeOf(versionOf('b/app', 'a', 'Deployment')),
    leaving(running(versionOf('a/app', 'a', 'Deployment'))),
    true,
  ],
  [
    'the recreation of a Job that runs',
    { ...changeOf(JOB, { ...JOB, status: { active: 1 } }), verb: 'recreate' },
    [],
    true,
  ],
  ['the recreation of a Job that has ended', { ...changeOf(JOB, JOB), verb: 'recreate' }, [], false],
  ['a first install', changeOf(NEW), [], false],
  ['a change that leaves the pods alone', changeOf(versionOf('ns/rte', 'old'), OLD), [], false],
  ['an upgrade of a workload without pods', changeOf(NEW, running(OLD, 0)), [], false],
  ['scaling to zero', changeOf(versionOf('ns/rte', 'new', 'DaemonSet', { replicas: 0 }), OLD), [], false],
  [
    'a new workload beside an unrelated removal',
    changeOf(versionOf('ns/app', 'a', 'Deployment')),
    leaving(OLD),
    false,
  ],
])('in %s, the new pod is tried exactly if running pods go for it', (_name, change, targets, isTried) => {
  expect(replacementsIn([change], targets)).toHaveLength(isTried ? 1 : 0);
});

const POLICY = "ValidatingAdmissionPolicy 'team' with binding 'team' denied request: name a team";
const policy = object('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy', 'team');

test.each<[string, string, Change[], KubeObject[], string | undefined]>([
  ['a policy', POLICY, [], [], 'error'],
  [
    'a policy, while the run writes an account',
    POLICY,
    [changeOf(object('v1', 'ServiceAccount', 'ns/rte'))],
    [],
    'error',
  ],
  ['a policy that the run changes', POLICY, [changeOf(policy, policy)], [], 'warning'],
  ['a policy that the run deletes', POLICY, [], [policy], 'warning'],
  [
    'a policy, while the run labels the namespace',
    POLICY,
    [changeOf(namespace('ns', { exempt: 'yes' }), namespace('ns'))],
    [],
    'warning',
  ],
  ['a missing account', 'error looking up service account ns/rte', [], [], 'error'],
  [
    'an account that the run makes',
    'error looking up service account ns/rte',
    [changeOf(object('v1', 'ServiceAccount', 'ns/rte'))],
    [],
    'warning',
  ],
  ['a quota that demands limits', 'failed quota: all: must specify limits.cpu', [], [], 'error'],
])('a refusal by %s is judged', (_name, text, others, pruned, severity) => {
  const [replacement] = replacementsIn(
    [UPGRADE, ...others],
    pruned.flatMap((each) => leaving(each)),
  );
  if (!replacement) throw new Error('The upgrade is no replacement.');
  const finding = judgeAdmission({ ...replacement, trial: { verdict: 'refused', text } });
  expect(finding?.severity).toBe(severity);
  if (severity) expect(finding?.message).toContain(severity === 'error' ? text : 'Not checked');
});

test.each([
  [object('v1', 'LimitRange', 'ns/small'), 'warning'],
  [policy, 'warning'],
  [object('v1', 'LimitRange', 'other/small'), undefined],
  [object('v1', 'ServiceAccount', 'ns/rte'), undefined],
])(
  'a pod that is admitted now is not checked if the run writes what may refuse it: %#',
  (written, severity) => {
    const findings = replacementsIn([UPGRADE, changeOf(written)], []).map((each) =>
      judgeAdmission({ ...each, trial: { verdict: 'admitted' } }),
    );
    expect(findings.map((finding) => finding?.severity)).toEqual([severity]);
  },
);

test("a pod is tried again after the run has changed one of the user's ConfigMaps", () => {
  const map = object('v1', 'ConfigMap', 'default/registries');
  const change = changeOf(map, map);
  const extra = { ...change, waitable: { ...change.waitable, custom: true } };
  expect(replacementsIn([UPGRADE, extra], [])).toMatchObject([{ written: [map] }]);
  expect(replacementsIn([UPGRADE, change], [])).toMatchObject([{ written: [] }]);
});
