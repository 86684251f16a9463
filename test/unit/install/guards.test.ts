import { expect, test } from 'vitest';
import { valueAt } from '../../../src/base/data.js';
import { all, findingsOf, isExpected } from '../../../src/base/errors.js';
import { known } from '../../../src/base/fact.js';
import type { Change } from '../../../src/engine/plan/change.js';
import { markOwned } from '../../../src/engine/state/ownership.js';
import { advisePodSecurity } from '../../../src/install/guards/advice.js';
import { guardAssumptions } from '../../../src/install/guards/deploy.js';
import { guardRestored } from '../../../src/install/guards/remove.js';
import { decide } from '../../../src/install/pipeline/decide.js';
import type { StackChange } from '../../../src/install/pipeline/stack-change.js';
import { ApiError, ifAllowed } from '../../../src/kube/client/errors.js';
import { type KubeObject, refOf } from '../../../src/kube/objects.js';
import type { Workload } from '../../../src/kube/types.js';
import type { ConfigInput } from '../../../src/stack/config/config.js';
import { configMap, definition, namespace, object, workload } from '../../e2e/objects.js';
import { requestFor, stateOf } from '../cluster-states.js';
import { changeSetOf, owned, stackChangeOf, updater } from '../updaters.js';

const RUNNING = owned(updater('x', 'a'));
const MACHINES = object('machineconfiguration.openshift.io/v1', 'MachineConfig', 'm');
const SCHEDULER = workload('Deployment', 'ns/topology-aware-scheduler');
const CACHE = { scheduler: { cache: { resyncPeriod: '5s' } } };

function borrowing(live: KubeObject, ...more: KubeObject[]): StackChange {
  const stackChange = stackChangeOf([live, ...more], [live]);
  const changes = stackChange.changeSet.changes.map((change): Change =>
    change.live ? { ...change, verb: 'borrow' } : change,
  );
  return { ...stackChange, changeSet: { ...stackChange.changeSet, changes } };
}

function withoutFingerprints(): Workload {
  const daemonSet = updater('theirs', 'a', { uid: 'theirs' });
  daemonSet.spec.template.spec.containers[0]?.command?.push('--pods-fingerprint=false');
  return daemonSet;
}

test.each<[string, StackChange, ConfigInput, string[]]>([
  ['an upgrade', stackChangeOf([updater('x', 'ab')], [RUNNING]), {}, []],
  ['a new MachineConfig', stackChangeOf([MACHINES]), {}, ['RebootNotAllowed --allow-reboot']],
  ['a pruned MachineConfig', stackChangeOf([], [owned(MACHINES)]), {}, ['RebootNotAllowed --allow-reboot']],
  ['the same, allowed', stackChangeOf([MACHINES]), { deploy: { allowReboot: true } }, []],
  [
    "someone else's CRD of another version",
    borrowing(definition('topology.node.k8s.io', 'NodeResourceTopology', 'n')),
    {},
    ['IncompatibleCRD'],
  ],
  [
    'a cache without fingerprints',
    stackChangeOf([SCHEDULER], [withoutFingerprints()]),
    CACHE,
    ['NoFingerprints --updater-pfp-enable'],
  ],
  ['no cache without fingerprints', stackChangeOf([SCHEDULER], [withoutFingerprints()]), {}, []],
])('the guards on %s', (_name, stackChange, input, expected) => {
  const { changes, prune } = stackChange.changeSet;
  const empty = stateOf([]);
  const state = {
    ...empty,
    updaters: known(stackChange.updaters),
    comparison: { ...empty.comparison, changes, unwanted: prune.targets },
  };
  const { refusals } = decide(requestFor(input), state, { purpose: 'validate', done: [] });
  expect(refusals.map(({ reason, liftedBy = '' }) => `${reason} ${liftedBy}`.trim())).toEqual(expected);
});

test('a namespace that would refuse the updater is named', () => {
  const restricted = namespace('ns', { 'pod-security.kubernetes.io/enforce': 'restricted' });
  const { changeSet } = borrowing(restricted, updater('x', 'a'));
  expect(advisePodSecurity(changeSet)).toMatchObject([{ severity: 'error', subject: 'Pod Security' }]);
});

const map = (data: object) => owned(configMap('map', data));

test.each<[string, KubeObject[], KubeObject[], string[]]>([
  ['changes what it governs', [map({ guess: '1' })], [map({ guess: '2' })], ['error']],
  ['prunes what it governs', [], [map({ guess: '2' })], ['error']],
  ['fills a new object', [map({ guess: '1' })], [], ['warning']],
  ['agrees with the cluster', [map({ guess: '1', other: '1' })], [map({ guess: '1', other: '2' })], []],
  ['governs nothing here', [map({ other: '1' })], [], []],
])('a guess that %s', (_name, wanted, live, expected) => {
  const assumption = {
    cause: new Error('Forbidden.'),
    affects: (each: KubeObject) => valueAt(each, ['data', 'guess']),
  };
  expect(guardAssumptions(changeSetOf(wanted, live), [assumption]).map(({ severity }) => severity)).toEqual(
    expected,
  );
});

test('collected errors keep their types', async () => {
  const refusal = (code: number) => Promise.reject(new ApiError(code, {}, 'read it'));
  expect(await ifAllowed(all([refusal(403), refusal(403)]))).toMatchObject({ known: false });
  const mixed = await all([refusal(403), Promise.reject(new TypeError('a bug'))]).catch(
    (error: unknown) => error,
  );
  expect([isExpected(mixed), findingsOf(mixed).map(({ reason }) => reason)]).toEqual([
    false,
    ['HTTP403', 'InternalError'],
  ]);
});

test.each<[string, KubeObject, KubeObject[], boolean]>([
  ['a restored workload', markOwned(SCHEDULER, 'rte'), [RUNNING], true],
  ['all of a restored component', markOwned(configMap('ns/map'), 'rte'), [], true],
  ['one restored ConfigMap', markOwned(configMap('ns/map'), 'rte'), [RUNNING], false],
  ["someone else's workload", SCHEDULER, [], false],
])('the restore guard judges a removal that would leave %s', (_name, live, deleted, isRefused) => {
  const inventories = [{ component: 'rte', content: { members: [live, ...deleted].map(refOf) } }];
  const findings = guardRestored([{ component: 'rte', live }], changeSetOf([], deleted, { inventories }));
  expect(findings.map(({ liftedBy }) => liftedBy)).toEqual(isRefused ? ['--adopt'] : []);
});
