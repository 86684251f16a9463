import { expect, test } from 'vitest';
import { known } from '../../src/base/fact.js';
import type { Change } from '../../src/engine/plan/change.js';
import { gate, gateWrites, type Stakes } from '../../src/engine/plan/gate.js';
import { keyOf, type KubeObject } from '../../src/kube/objects.js';
import { configMap, definition, namespace, object, podSpec, workload } from '../e2e/objects.js';

const wrote = (manager: string, ...keys: string[]) => ({
  manager,
  operation: manager === 'tasd' ? 'Apply' : 'Update',
  fieldsV1: { 'f:data': Object.fromEntries(keys.map((key) => [`f:${key}`, {}])) },
});
const map = (...managedFields: object[]) => configMap('ns/map', { a: '1', b: '2' }, { managedFields });
const secret = (type: string, ...managedFields: object[]) =>
  object('v1', 'Secret', 'ns/secret', { type, data: { token: 'eA==' } }, { managedFields });
const marked = (policy: string) => ({ annotations: { 'helm.sh/resource-policy': policy } });
const statefulSet = (persistentVolumeClaimRetentionPolicy: object, replicas = 2, start = 0) =>
  workload('StatefulSet', 'ns/db', podSpec(), {
    persistentVolumeClaimRetentionPolicy,
    replicas,
    ordinals: { start },
  });

const CLAIM = object('v1', 'PersistentVolumeClaim', 'ns/claim');
const DATABASE = object('db.test/v1', 'Database', 'ns/db', {}, { uid: 'db' });
const UNREADABLE: Stakes = { dataOwners: { known: false } };
const asTargets = (...objects: KubeObject[]) => objects.map((live) => ({ component: 'rte', live }));

const CASES: [string, KubeObject, Stakes, string | undefined][] = [
  ['a claim', CLAIM, {}, 'it holds data'],
  ['a volume', object('v1', 'PersistentVolume', 'disk'), {}, 'it holds data'],
  ['a snapshot', object('snapshot.storage.k8s.io/v1', 'VolumeSnapshot', 'ns/night'), {}, 'it holds data'],
  [
    'a claim that is being deleted',
    object('v1', CLAIM.kind, 'ns/c', {}, { deletionTimestamp: 'now' }),
    {},
    undefined,
  ],
  ['a claim that this run made', CLAIM, { madeByRun: new Set([keyOf(CLAIM)]) }, undefined],
  [
    'what is marked to keep',
    configMap('ns/map', {}, marked(' Keep')),
    {},
    'it is marked helm.sh/resource-policy: keep',
  ],
  [
    'what Argo CD is told to keep',
    configMap(
      'ns/map',
      {},
      { annotations: { 'argocd.argoproj.io/sync-options': 'Replace=true, Delete=false' } },
    ),
    {},
    'it is marked argocd.argoproj.io/sync-options: Delete=false',
  ],
  ['what has another policy', configMap('ns/map', {}, marked('delete')), {}, undefined],
  ["a ConfigMap with only tasd's keys", map(wrote('tasd', 'a', 'b')), {}, undefined],
  ['a key that both wrote', map(wrote('tasd', 'a', 'b'), wrote('other', 'b')), {}, undefined],
  ["someone's key", map(wrote('tasd', 'a'), wrote('other', 'b')), {}, 'someone else wrote b in it'],
  [
    'a Secret that was applied empty',
    secret('Opaque', wrote('tasd'), wrote('other', 'token')),
    {},
    'someone else wrote token in it',
  ],
  ["an account's token", secret('kubernetes.io/service-account-token', wrote('tasd')), {}, undefined],
  ["an earlier install's keys", map(wrote('deployer', 'a', 'b')), { installers: /^deployer/ }, undefined],
  [
    'an edit of those',
    map(wrote('deployer', 'a'), wrote('kubectl-edit', 'b')),
    { installers: /^deployer/ },
    'someone else wrote b in it',
  ],
  ['a StatefulSet that retains its volumes', statefulSet({ whenDeleted: 'Retain' }), {}, undefined],
  [
    'one that deletes them',
    statefulSet({ whenDeleted: 'Delete' }),
    {},
    'its volumes would be deleted with it',
  ],
  ['a custom resource', DATABASE, { dataOwners: known(new Set(['other'])) }, undefined],
  [
    'one that owns a volume',
    DATABASE,
    { dataOwners: known(new Set(['db'])) },
    'data that it owns would be deleted with it',
  ],
  [
    'one whose volumes cannot be listed',
    DATABASE,
    UNREADABLE,
    'you may not list the volumes that it might own',
  ],
  ['a Deployment', workload('Deployment', 'ns/app'), UNREADABLE, undefined],
];

test.each(CASES)('the gate judges %s', (_name, live, stakes, reason) => {
  const { targets, kept } = gate(asTargets(live), stakes);
  expect([targets.length, kept[0]?.reason]).toEqual([reason ? 0 : 1, reason]);
  expect(gate(asTargets(live), { ...stakes, deleteData: true }).kept).toEqual([]);
});

test('a namespace and a CRD stay with what is kept in them, and no others do', () => {
  const containers = [namespace('ns'), namespace('other'), definition('db.test', 'Database', 'databases')];
  const { targets, kept } = gate(asTargets(DATABASE, ...containers), UNREADABLE);
  expect(kept.slice(1).map(({ live, reason }) => `${live.metadata.name}: ${reason}`)).toEqual([
    'ns: it holds Database ns/db',
    'databases.db.test: it holds Database ns/db',
  ]);
  expect(targets.map(({ live }) => live.metadata.name)).toEqual(['other']);
});

test("a workload that is kept, or is another tool's now, keeps its account and its config", () => {
  const volumes = [{ name: 'config', secret: { secretName: 'secret' } }];
  const app = workload('Deployment', 'ns/app', podSpec({}, { serviceAccountName: 'app', volumes }));
  const around = [
    object('v1', 'ServiceAccount', 'ns/app'),
    secret('Opaque', wrote('tasd', 'token')),
    map(wrote('tasd', 'a', 'b')),
  ];
  const markedApp = { ...app, metadata: { ...app.metadata, ...marked('keep') } };
  for (const { targets, kept } of [
    gate(asTargets(...around), { claimed: [app] }),
    gate(asTargets(...around, markedApp)),
  ]) {
    expect(targets.map(({ live }) => live.kind)).toEqual(['ConfigMap']);
    expect(kept[0]?.reason).toBe('Deployment ns/app stays, and needs it');
  }
});

test.each([
  [['db.test/clean-up'], 'db.test', ['db', 'operator', 'operator', 'operator', 'operator']],
  [['db.test/clean-up'], 'other.test', ['db']],
  [['db.test/clean-up'], 'everything', ['db', 'operator', 'operator', 'operator']],
  [[], 'db.test', ['db']],
])('a kept resource with the finalizers %j, and an operator for %s, keeps %j', (finalizers, group, names) => {
  const RBAC = 'rbac.authorization.k8s.io/v1';
  const objects = [
    object('db.test/v1', 'Database', 'ns/db', {}, { ...marked('keep'), finalizers }),
    workload('Deployment', 'ns/operator', podSpec({}, { serviceAccountName: 'operator' })),
    workload('Deployment', 'ns/bystander', podSpec()),
    object('v1', 'ServiceAccount', 'ns/operator'),
    object(RBAC, 'ClusterRole', 'operator', {
      rules: [{ apiGroups: [group], resources: ['*'], verbs: ['update'] }],
    }),
    object(RBAC, 'ClusterRoleBinding', 'operator', {
      roleRef: { kind: 'ClusterRole', name: group === 'everything' ? 'cluster-admin' : 'operator' },
      subjects: [{ kind: 'ServiceAccount', namespace: 'ns', name: 'operator' }],
    }),
  ];
  expect(gate(asTargets(...objects)).kept.map(({ live }) => live.metadata.name)).toEqual(names);
});

test.each<[string, Change['verb'], KubeObject, KubeObject, boolean]>([
  ['recreating a claim', 'recreate', CLAIM, CLAIM, true],
  ['updating a claim', 'update', CLAIM, CLAIM, false],
  ["recreating tasd's ConfigMap", 'recreate', map(wrote('tasd', 'a', 'b')), map(), false],
  ['scaling volumes away', 'update', statefulSet({}), statefulSet({ whenScaled: 'Delete' }, 1), true],
  ['renumbering the pods', 'update', statefulSet({}), statefulSet({ whenScaled: 'Delete' }, 2, 5), true],
  ['scaling up', 'update', statefulSet({}), statefulSet({ whenScaled: 'Delete' }, 3), false],
  ['scaling down while they are retained', 'update', statefulSet({}), statefulSet({}, 1), false],
])('the gate judges %s', (_name, verb, live, manifest, refused) => {
  const change = { verb, live, manifest, waitable: { component: 'rte', object: manifest, needs: [] } };
  expect(gateWrites([change], {}).map(({ reason }) => reason)).toEqual(refused ? ['DataLoss'] : []);
  expect(gateWrites([change], { deleteData: true })).toEqual([]);
});
