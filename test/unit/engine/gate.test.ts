import { expect, test } from 'vitest';
import type { Change } from '../../../src/engine/plan/change.js';
import { gate, gateWrites } from '../../../src/engine/plan/gate.js';
import type { GateFacts } from '../../../src/engine/plan/losses.js';
import { markOwned } from '../../../src/engine/state/ownership.js';
import { prunedBy } from '../../../src/engine/state/pruned-fields.js';
import { describe, type KubeObject } from '../../../src/kube/objects.js';
import { configMap, definition, namespace, object, podSpec, rbac, workload } from '../../e2e/objects.js';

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

const volume = (persistentVolumeReclaimPolicy: string, phase = 'Released') =>
  object('v1', 'PersistentVolume', 'disk', {
    spec: { persistentVolumeReclaimPolicy, claimRef: {} },
    status: { phase },
  });

const CLAIM = object('v1', 'PersistentVolumeClaim', 'ns/claim', {}, { uid: 'claim' });
const DATABASE = object('db.test/v1', 'Database', 'ns/db', {}, { uid: 'db' });
const UNREADABLE: GateFacts = { dependents: { objects: [], unsearched: ['Secret'] } };
const updateOf = (live: KubeObject, result: KubeObject): Change => ({
  verb: 'update',
  live,
  manifest: result,
  result,
  waitable: { component: 'rte', object: result, needs: [] },
});
const asTargets = (...objects: KubeObject[]) => objects.map((live) => ({ component: 'rte', live }));

const CASES: [string, KubeObject, GateFacts, string | undefined][] = [
  ['a claim', CLAIM, {}, 'it holds data'],
  ['a volume', object('v1', 'PersistentVolume', 'disk'), {}, 'it holds data'],
  ['a snapshot', object('snapshot.storage.k8s.io/v1', 'VolumeSnapshot', 'ns/night'), {}, 'it holds data'],
  [
    'a claim that is being deleted',
    object('v1', CLAIM.kind, 'ns/c', {}, { deletionTimestamp: 'now' }),
    {},
    undefined,
  ],
  ['a claim that is known to have no volume', CLAIM, { emptyClaims: new Set(['claim']) }, undefined],
  [
    'a claim that has got one since',
    { ...CLAIM, spec: { volumeName: 'disk' } },
    { emptyClaims: new Set(['claim']) },
    'it holds data',
  ],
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
  ['a custom resource', DATABASE, {}, undefined],
  [
    'a custom resource whose dependents cannot be listed',
    DATABASE,
    UNREADABLE,
    'tasd cannot list Secret, and so cannot tell what would be deleted with it',
  ],
  ['a Deployment', workload('Deployment', 'ns/app'), UNREADABLE, undefined],
];

test.each(CASES)('the gate judges %s', (_name, live, gateFacts, reason) => {
  const { targets, kept } = gate(asTargets(live), gateFacts);
  expect([targets.length, kept[0]?.reason]).toEqual([reason ? 0 : 1, reason]);
  expect(gate(asTargets(live), { ...gateFacts, deleteData: true }).kept).toEqual([]);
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
    gate(asTargets(...around), { kept: [app] }),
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
  [[], 'db.test', ['db', 'operator', 'operator', 'operator', 'operator']],
  [[], 'everything', ['db']],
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
  ['reclaiming a released volume', 'update', volume('Retain'), volume('Delete'), true],
  ['the policy of a bound volume', 'update', volume('Retain', 'Bound'), volume('Delete'), false],
  ['retaining a released volume', 'update', volume('Delete'), volume('Retain'), false],
  [
    'giving a claim an owner',
    'update',
    CLAIM,
    { ...CLAIM, metadata: { ...CLAIM.metadata, ownerReferences: [{ ...CLAIM, name: 'gone', uid: 'gone' }] } },
    true,
  ],
  ['scaling up', 'update', statefulSet({}), statefulSet({ whenScaled: 'Delete' }, 3), false],
  ['scaling down while they are retained', 'update', statefulSet({}), statefulSet({}, 1), false],
])('the gate judges %s', (_name, verb, live, manifest, refused) => {
  const change = { verb, live, manifest, waitable: { component: 'rte', object: manifest, needs: [] } };
  expect(gateWrites([change], {}).map(({ reason }) => reason)).toEqual(refused ? ['DataLoss'] : []);
  expect(gateWrites([change], { deleteData: true })).toEqual([]);
});

const ownedBy = (owner: KubeObject, controller = true) => ({
  ownerReferences: [{ apiVersion: owner.apiVersion, kind: owner.kind, ...owner.metadata, controller }],
});
const withMetadata = (each: KubeObject, metadata: object): KubeObject => ({
  ...each,
  metadata: { ...each.metadata, uid: describe(each), ...metadata },
});
const keptOf = (objects: KubeObject[], gateFacts: GateFacts = {}) =>
  gate(asTargets(...objects), gateFacts).kept.map(({ live }) => describe(live));
const POD = object('v1', 'Pod', 'ns/db-0', {}, { uid: 'pod', ...ownedBy(DATABASE) });
const SPEC = { spec: { any: 'thing' } };

test.each<[string, KubeObject, object, boolean]>([
  ['a claim', CLAIM, ownedBy(DATABASE), true],
  ['a volume', object('v1', 'PersistentVolume', 'disk'), ownedBy(DATABASE), true],
  ['a claim of one of its pods', CLAIM, ownedBy(POD), true],
  ['a snapshot', object('snapshot.storage.k8s.io/v1', 'VolumeSnapshot', 'ns/night'), ownedBy(DATABASE), true],
  ['a generated Secret', secret('Opaque', wrote('operator', 'token')), ownedBy(DATABASE), true],
  ['a Secret that names no manager', secret('Opaque'), ownedBy(DATABASE), true],
  [
    'a custom resource with a spec',
    object('db.test/v1', 'Backup', 'ns/night', SPEC),
    ownedBy(DATABASE),
    true,
  ],
  ['a workload that no controller made', workload('Deployment', 'ns/app'), ownedBy(DATABASE, false), true],
  ['a namespace', namespace('tenant'), ownedBy(DATABASE), true],
  [
    'a Service that is marked to keep',
    object('v1', 'Service', 'ns/db'),
    { ...ownedBy(DATABASE), ...marked('keep') },
    true,
  ],
  [
    "an object of tasd's that is still wanted",
    markOwned(configMap('ns/map', {}, { managedFields: [wrote('tasd')] }), 'nfd'),
    ownedBy(DATABASE),
    true,
  ],
  ['a workload that its operator made', workload('Deployment', 'ns/app'), ownedBy(DATABASE), false],
  ['a ConfigMap without keys', configMap('ns/lock', {}), ownedBy(DATABASE), false],
  ["an account's token", secret('kubernetes.io/service-account-token'), ownedBy(DATABASE), false],
  [
    'a report on it',
    object('scan.test/v1', 'Report', 'ns/db', { results: [] }),
    ownedBy(DATABASE, false),
    false,
  ],
  [
    "a network plugin's record of one of its pods",
    object('cni.test/v1', 'Endpoint', 'ns/db-0', SPEC),
    ownedBy(POD, false),
    false,
  ],
])('an owner of %s is kept exactly if that would be a loss', (_name, dependent, metadata, isKept) => {
  const gateFacts = { dependents: { objects: [POD, withMetadata(dependent, metadata)], unsearched: [] } };
  const reasons = gate(asTargets(DATABASE), gateFacts).kept.map(({ reason }) => reason);
  expect(reasons).toEqual(isKept ? [`${describe(dependent)} would be deleted with it`] : []);
  expect(keptOf([DATABASE], { ...gateFacts, deleteData: true })).toEqual([]);
});

test("a kept object keeps its owner, and that owner's owner", () => {
  const parent = withMetadata(configMap('ns/parent', {}), ownedBy(DATABASE));
  const filled = withMetadata(secret('Opaque', wrote('other', 'token')), ownedBy(parent));
  expect(keptOf([DATABASE, parent, filled])).toEqual([DATABASE, parent, filled].map(describe));
});

const LABELS = { matchLabels: { app: 'db' } };
const STORE = workload(
  'StatefulSet',
  'ns/db',
  podSpec(
    { envFrom: [{ secretRef: { name: 'env' } }] },
    { priorityClassName: 'high', runtimeClassName: 'kata' },
  ),
  { serviceName: 'peers', volumeClaimTemplates: [{ spec: { storageClassName: 'fast' } }] },
);
const service = (path: string, app: string) => object('v1', 'Service', path, { spec: { selector: { app } } });
const networkPolicy = (path: string, podSelector: object) =>
  object('networking.k8s.io/v1', 'NetworkPolicy', path, { spec: { podSelector } });

const AROUND: [KubeObject, 'needed' | 'a guard' | 'unrelated'][] = [
  [object('scheduling.k8s.io/v1', 'PriorityClass', 'high'), 'needed'],
  [object('node.k8s.io/v1', 'RuntimeClass', 'kata'), 'needed'],
  [object('storage.k8s.io/v1', 'StorageClass', 'fast'), 'needed'],
  [object('v1', 'Secret', 'ns/env'), 'needed'],
  [object('v1', 'Service', 'ns/peers'), 'needed'],
  [service('ns/clients', 'db'), 'a guard'],
  [networkPolicy('ns/db', LABELS), 'a guard'],
  [networkPolicy('ns/all', {}), 'a guard'],
  [object('policy/v1', 'PodDisruptionBudget', 'ns/db', { spec: { selector: LABELS } }), 'a guard'],
  [object('v1', 'LimitRange', 'ns/defaults'), 'a guard'],
  [object('scheduling.k8s.io/v1', 'PriorityClass', 'low'), 'unrelated'],
  [service('ns/web', 'web'), 'unrelated'],
  [networkPolicy('other/all', {}), 'unrelated'],
  [configMap('ns/db', {}), 'unrelated'],
  [workload('Deployment', 'ns/db'), 'unrelated'],
];

test.each(AROUND.map(([each, role]) => [describe(each), role, each] as const))(
  'for a StatefulSet that stays, %s is %s',
  (_name, role, each) => {
    const kept = role === 'unrelated' ? [] : [describe(each)];
    expect(keptOf([withMetadata(STORE, marked('keep')), each]).slice(1), 'kept in this run').toEqual(kept);
    expect(keptOf([each], { kept: [STORE] }), 'kept in another component').toEqual(kept);
    expect(keptOf([each], { neighbours: [STORE] }), 'installed in another component').toEqual(
      role === 'needed' ? kept : [],
    );
  },
);

const account = (fields = {}) => object('v1', 'ServiceAccount', 'ns/default', fields);
const bound = (subject: object) => [
  object('rbac.authorization.k8s.io/v1', 'RoleBinding', 'ns/peers', {
    roleRef: { kind: 'ClusterRole', name: 'peers' },
    subjects: [subject],
  }),
  rbac('ClusterRole', 'peers', {
    aggregationRule: { clusterRoleSelectors: [{ matchLabels: { of: 'peers' } }] },
  }),
  withMetadata(rbac('ClusterRole', 'part'), { labels: { of: 'peers' } }),
];
const PULL = object('v1', 'Secret', 'ns/pull');
const mounting = (volume: object) => workload('StatefulSet', 'ns/db', podSpec({}, { volumes: [volume] }));
const conversion = { webhook: { clientConfig: { service: { namespace: 'hooks', name: 'hook' } } } };
const CONVERTED = definition('db.test', 'Database', 'databases');

test.each<[string, KubeObject, KubeObject[], boolean]>([
  ["its account's pull secret", STORE, [account({ imagePullSecrets: [{ name: 'pull' }] }), PULL], true],
  ['the secret of a volume', mounting({ name: 'a', cephfs: { secretRef: { name: 'pull' } } }), [PULL], true],
  ['a namesake of a volume', mounting({ name: 'pull', configMap: { name: 'pull' } }), [PULL], false],
  [
    "its volume's secret in another namespace",
    object('v1', 'PersistentVolume', 'disk', {
      spec: { csi: { nodeStageSecretRef: { namespace: 'ns', name: 'pull' } } },
    }),
    [PULL],
    true,
  ],
  [
    'its certificate',
    object('networking.k8s.io/v1', 'Ingress', 'ns/web', { spec: { tls: [{ secretName: 'pull' }] } }),
    [PULL],
    true,
  ],
  [
    'its parameters',
    object('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicyBinding', 'team', {
      spec: { paramRef: { namespace: 'ns', name: 'pull' } },
    }),
    [PULL],
    true,
  ],
  [
    'its endpoints',
    object('v1', 'Service', 'ns/outside'),
    [
      object(
        'discovery.k8s.io/v1',
        'EndpointSlice',
        'ns/first',
        {},
        { labels: { 'kubernetes.io/service-name': 'outside' } },
      ),
    ],
    true,
  ],
  ['the rights of its account', STORE, bound({ kind: 'ServiceAccount', name: 'default' }), true],
  ['the rights of its user', STORE, bound({ kind: 'User', name: 'system:serviceaccount:ns:default' }), true],
  ['the rights of its namespace', STORE, bound({ kind: 'Group', name: 'system:serviceaccounts:ns' }), true],
  [
    'the rights of another namespace',
    STORE,
    bound({ kind: 'Group', name: 'system:serviceaccounts:b' }),
    false,
  ],
])('what stays keeps %s, or not', (_name, staying, around, isKept) => {
  expect(keptOf(around, { kept: [staying] })).toEqual(isKept ? around.map(describe) : []);
});

test('a volume keeps its driver', () => {
  const disk = object('v1', 'PersistentVolume', 'disk', { spec: { csi: { driver: 'disk.test' } } });
  const driver = [
    object('storage.k8s.io/v1', 'CSIDriver', 'disk.test'),
    workload('DaemonSet', 'csi/node', podSpec({ args: ['--socket=/plugins/disk.test/csi.sock'] })),
    workload('Deployment', 'ns/provisioner'),
    rbac('ClusterRole', 'csi', { rules: [{ resources: ['persistentvolumes'], verbs: ['create'] }] }),
    rbac('ClusterRoleBinding', 'csi', {
      roleRef: { kind: 'ClusterRole', name: 'csi' },
      subjects: [{ kind: 'ServiceAccount', namespace: 'ns', name: 'default' }],
    }),
  ];
  expect(keptOf([...driver, workload('Deployment', 'csi/other')], { kept: [disk] })).toEqual(
    driver.map(describe),
  );
});

const reading = (secretKeyRef: object) =>
  workload('Deployment', 'ns/app', podSpec({ env: [{ name: 'PIN', valueFrom: { secretKeyRef } }] }));

test.each<[string, KubeObject, boolean, boolean]>([
  ['reads the key', reading({ name: 'secret', key: 'token' }), true, true],
  ['mounts the key', mounting({ secret: { secretName: 'secret', items: [{ key: 'token' }] } }), true, true],
  ['reads another key', reading({ name: 'secret', key: 'other' }), true, false],
  ['mounts all keys', mounting({ secret: { secretName: 'secret' } }), true, false],
  ['can do without', reading({ name: 'secret', key: 'token', optional: true }), false, false],
  ['reads another Secret', reading({ name: 'other', key: 'token' }), false, false],
])('a run takes from a workload that %s nothing that it needs', (_name, user, keepsSecret, keepsKey) => {
  const live = secret('Opaque', wrote('tasd', 'token'));
  const result = { ...live, data: {} };
  const changes = [updateOf(live, result)];
  expect(keptOf([live], { remaining: [user] })).toHaveLength(Number(keepsSecret));
  expect(gateWrites(changes, { remaining: [user] })).toHaveLength(Number(keepsKey));
  expect(gateWrites(changes, {}, [{ component: 'rte', live: user, reason: '' }])).toHaveLength(
    Number(keepsKey),
  );
  expect(gateWrites(changes, { remaining: [user], deleteData: true })).toEqual([]);
});

const granting = (...names: string[]) =>
  rbac('ClusterRoleBinding', 'read', {
    roleRef: { kind: 'ClusterRole', name: 'read' },
    subjects: names.map((name) => ({ kind: 'ServiceAccount', namespace: 'ns', name })),
  });
const allowing = (...verbs: string[]) =>
  rbac('ClusterRole', 'read', { rules: [{ apiGroups: [''], resources: ['pods'], verbs }] });

test.each<[string, KubeObject, KubeObject, boolean]>([
  ['drops it from a binding', granting('default', 'web'), granting('web'), true],
  ['drops another from its binding', granting('default', 'web'), granting('default'), false],
  ['narrows its role', allowing('get', 'list'), allowing('get'), true],
  ['widens its role', allowing('get'), allowing('get', 'list'), false],
  ['points its Service elsewhere', service('ns/clients', 'db'), service('ns/clients', 'web'), true],
  [
    'takes it out of a network policy',
    networkPolicy('ns/db', {}),
    networkPolicy('ns/db', { matchLabels: { a: 'b' } }),
    true,
  ],
])('for a kept workload, the gate judges an update that %s', (_name, live, result, isRefused) => {
  const change = updateOf(live, result);
  const kept = [STORE, ...(live.kind === 'ClusterRole' ? [granting('default')] : [])].map((each) =>
    markOwned(withMetadata(each, { managedFields: [wrote('tasd')] }), 'rte'),
  );
  expect(gateWrites([change], { kept })).toHaveLength(Number(isRefused));
  expect(gateWrites([change], { remaining: kept })).toEqual([]);
});

test.each([
  [1, 'Delete', true],
  [2, 'Delete', false],
  [1, 'Retain', false],
])(
  "the gate judges an autoscaler's maximum of %i over two pods with whenScaled: %s",
  (maxReplicas, whenScaled, isRefused) => {
    const spec = { maxReplicas, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db' } };
    const manifest = object('autoscaling/v2', 'HorizontalPodAutoscaler', 'ns/db', { spec });
    const change: Change = {
      verb: 'create',
      manifest,
      waitable: { component: 'rte', object: manifest, needs: [] },
    };
    expect(gateWrites([change], { kept: [statefulSet({ whenScaled })] })).toHaveLength(Number(isRefused));
  },
);

test('a Job that owns data gets no time to live', () => {
  const live = object('batch/v1', 'Job', 'ns/keygen', { spec: {} }, { uid: 'job' });
  const result = { ...live, spec: { ttlSecondsAfterFinished: 0 } };
  const change = updateOf(live, result);
  const dependents = { objects: [withMetadata(CLAIM, ownedBy(live))], unsearched: [] };
  expect(gateWrites([change], { dependents })).toMatchObject([{ reason: 'DataLoss' }]);
  expect(gateWrites([change], {})).toEqual([]);
});

const OPEN = { 'x-kubernetes-preserve-unknown-fields': true };

test.each<[string, object, string[]]>([
  ['has every field', { properties: { size: {}, disks: { items: { properties: { path: {} } } } } }, []],
  ['lacks a field', { properties: { disks: { items: OPEN } } }, ['spec.size']],
  [
    "lacks a field of a list's items",
    { properties: { size: {}, disks: { items: {} } } },
    ['spec.disks.path'],
  ],
  ['keeps unknown fields', OPEN, []],
  ['is a map', { additionalProperties: { items: OPEN } }, []],
])('a resource loses what a schema that %s drops', (_name, spec, lost) => {
  const resource = { ...DATABASE, spec: { size: 1, disks: [{ path: '/a' }] }, status: { ready: true } };
  expect(prunedBy({ properties: { spec } }, resource)).toEqual(lost);
});

test("someone else's resource keeps the webhook that converts it", () => {
  const crd = { ...CONVERTED, spec: { ...(CONVERTED.spec as object), conversion } };
  const needed = [service('hooks/hook', 'hook'), workload('Deployment', 'hooks/hook')];
  expect(keptOf([crd, ...needed], { neighbours: [DATABASE] })).toEqual(needed.map(describe));
  expect(keptOf([crd, ...needed])).toEqual([]);
});

test('a resource that is kept in another component keeps its operator, its webhook and what it names', () => {
  const resource = { ...DATABASE, spec: { password: { secret: 'password' } } };
  const roleRef = { kind: 'ClusterRole', name: 'operator' };
  const needed = [
    workload('Deployment', 'ops/operator', podSpec({}, { serviceAccountName: 'operator' })),
    rbac('ClusterRole', 'operator', { rules: [{ apiGroups: ['db.test'], verbs: ['patch'] }] }),
    rbac('ClusterRoleBinding', 'operator', {
      roleRef,
      subjects: [{ kind: 'ServiceAccount', namespace: 'ops', name: 'operator' }],
    }),
    definition('db.test', 'Backup', 'backups'),
    object('v1', 'Secret', 'ns/password'),
    object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'db', {
      webhooks: [
        {
          rules: [{ apiGroups: ['db.test'] }],
          clientConfig: { service: { namespace: 'hooks', name: 'hook' } },
        },
      ],
    }),
    service('hooks/hook', 'hook'),
    workload('Deployment', 'hooks/hook'),
  ];
  const others = [workload('Deployment', 'ops/other'), object('v1', 'Secret', 'ops/password')];
  expect(keptOf([...needed, ...others], { kept: [resource] })).toEqual(needed.map(describe));
});

test.each<[string, KubeObject, object, boolean, boolean]>([
  [
    "an operator's key in a Secret",
    secret('Opaque', wrote('operator', 'token')),
    { token: 'bmV3' },
    true,
    true,
  ],
  ["a person's key in a Secret", secret('Opaque', wrote('kubectl-edit', 'token')), { token: '' }, true, true],
  ["tasd's own key", secret('Opaque', wrote('tasd', 'token')), { token: 'bmV3' }, true, false],
  ['a key with the same value', secret('Opaque', wrote('operator', 'token')), { token: 'eA==' }, true, false],
  ['another key', secret('Opaque', wrote('operator', 'token')), { other: 'eA==' }, true, false],
  ["an operator's key in an extra ConfigMap", map(wrote('operator', 'a')), { a: '0' }, true, true],
  ['an edit of an extra ConfigMap', map(wrote('kubectl-edit', 'a')), { a: '0' }, true, false],
  ['a key in a ConfigMap that tasd generates', map(wrote('operator', 'a')), { a: '0' }, false, false],
])('the gate judges a write over %s', (_name, live, data, custom, refused) => {
  const manifest = { ...live, data };
  const change: Change = {
    verb: 'update',
    live,
    manifest,
    waitable: { component: 'rte', object: manifest, needs: [], custom },
  };
  expect(gateWrites([change], {}).map(({ reason }) => reason)).toEqual(refused ? ['DataLoss'] : []);
  expect(gateWrites([change], { deleteData: true })).toEqual([]);
});
