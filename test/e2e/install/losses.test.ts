import { expect, onTestFinished, test } from 'vitest';
import {
  CONFIG_MAP,
  DEPLOYMENT,
  NAMESPACE,
  SECRET,
  TOPOLOGY,
  VOLUME_CLAIM,
} from '../../../src/kube/kinds.js';
import { type Ref, refOf } from '../../../src/kube/objects.js';
import { flushNamespaces } from '../../cluster/reset.js';
import { API_OBJECTS, changes, CRD_NAME, Harness, RTE, SCHEDULER } from '../harness.js';
import { configMap, definition, object, pod, podSpec, rbac, recordedFailure, workload } from '../objects.js';

const h = new Harness({ workers: 2 });
const claim = (path: string, fields: object = {}, metadata?: object) => {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...fields };
  return object('v1', 'PersistentVolumeClaim', path, { spec }, metadata);
};
const CLAIM = refOf({ ...VOLUME_CLAIM, namespace: SCHEDULER.namespace, name: 'data' });
const KEPT = [`kept Namespace ${SCHEDULER.namespace ?? ''}`, 'kept PersistentVolumeClaim data'];
const kept = async (command: string) =>
  changes(await h.json(0, command)).filter((line) => line.startsWith('kept'));
const reasons = async (command: string) => (await h.json(1, command)).errors.map(({ reason }) => reason);

/** No controller takes a claim's finalizer off here. */
async function releaseClaims(): Promise<void> {
  for (const each of await h.api.list(VOLUME_CLAIM))
    await h.edit(refOf(each), { metadata: { finalizers: null } });
}

test('a volume outlasts a move, a rollback, a bare deploy and a removal, and goes with --delete-data', async () => {
  const extra = `--extra ${h.file(claim('data'))}`;
  await h.ok('deploy scheduler');
  await h.ok(`deploy scheduler ${extra}`);
  const { uid } = (await h.get(CLAIM)).metadata;
  expect(await kept(`deploy scheduler ${extra} --set scheduler.namespace=moved`)).toEqual(KEPT);
  expect(await kept('rollback 1')).toEqual(['kept Namespace moved', ...Array<string>(2).fill(KEPT[1] ?? '')]);
  await releaseClaims();
  expect(changes(await h.json(0, `deploy scheduler ${extra} --delete-data`))).toEqual([
    'deleted Namespace moved',
    'deleted PersistentVolumeClaim data',
  ]);
  const { warnings } = await h.json(0, 'deploy scheduler');
  expect(warnings).toContainEqual(expect.stringMatching(/keeps PersistentVolumeClaim .*--delete-data/));
  await h.ok('diff scheduler');
  await h.exits(3, 'diff scheduler --delete-data');

  await h.ok('deploy --wait');
  expect(await kept('remove scheduler --wait')).toEqual(KEPT);
  await h.ok('status');
  expect(await kept('remove scheduler')).toEqual(KEPT);
  await h.ok(`deploy scheduler ${extra}`);
  expect((await h.get(CLAIM)).metadata.uid).toBe(uid);
  expect(
    await reasons(`deploy scheduler --recreate --extra ${h.file(claim('data', { volumeMode: 'Block' }))}`),
  ).toEqual(['DataLoss']);

  await h.ok('remove scheduler rte');
  await h.ok('remove scheduler --delete-data');
  await h.expectOnly(
    [
      ...API_OBJECTS,
      ...(await h.baseline.added()).filter((name) => /tasd-(history|revision)/.test(name)),
    ].sort(),
  );
});

test("what is marked to keep, holds others' keys or owns a volume is kept by a removal", async () => {
  const database = object('db.test/v1', 'Database', 'default/db');
  const extras = [
    configMap('default/marked', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } }),
    object('v1', 'Secret', 'default/filled'),
    configMap('default/plain'),
    configMap('default/parent'),
    definition('db.test', 'Database', 'databases', { scope: 'Namespaced' }),
    database,
  ];
  await h.ok(`deploy scheduler --extra ${h.file(...extras)}`);
  await h.edit({ ...SECRET, namespace: 'default', name: 'filled' }, { stringData: { key: 'generated' } });
  const { metadata } = await h.get(refOf(database));
  const owner = {
    apiVersion: database.apiVersion,
    kind: database.kind,
    name: metadata.name,
    uid: metadata.uid,
  };
  const parent = await h.get({ ...CONFIG_MAP, namespace: 'default', name: 'parent' });
  await h.plant(
    claim('default/db-0', {}, { ownerReferences: [owner] }),
    claim(
      'default/child',
      {},
      { ownerReferences: [{ ...CONFIG_MAP, name: 'parent', uid: parent.metadata.uid }] },
    ),
  );
  expect(await kept('remove scheduler --force')).toEqual([
    'kept ConfigMap marked',
    'kept ConfigMap parent',
    'kept CustomResourceDefinition databases.db.test',
    'kept Database db',
    'kept Secret filled',
  ]);
  expect(await h.has({ ...CONFIG_MAP, namespace: 'default', name: 'plain' })).toBe(false);
});

test('an undone run deletes the empty claim that it made, and leaves an earlier one listed', async () => {
  await h.ok(`deploy rte --extra ${h.file(claim('default/old'))}`);
  h.nodes.fate = () => recordedFailure('crash-loop');
  const failing = `deploy rte --atomic --updater-verbose 2 --extra ${h.file(claim('default/new'))}`;
  expect(changes((await h.json(1, failing)).rollback ?? { objects: [] })).toContain(
    'deleted PersistentVolumeClaim new',
  );
  expect(await kept('remove rte')).toEqual(['kept PersistentVolumeClaim old']);
});

test('an undone run keeps a claim that has, or may get, a volume that is older than the run', async () => {
  const spec = { storageClassName: 'fast', capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'] };
  const volume = object('v1', 'PersistentVolume', 'old', { spec: { ...spec, hostPath: { path: '/old' } } });
  await h.plant(volume);
  onTestFinished(async () => {
    await h.edit(refOf(volume), { metadata: { finalizers: null } });
    await h.delete(refOf(volume));
  });
  h.nodes.fate = () => recordedFailure('crash-loop');
  const claims = [
    claim('default/named', { volumeName: 'old' }),
    claim('default/alike', { storageClassName: 'fast' }),
  ];
  const { rollback, warnings } = await h.json(1, `deploy rte --atomic --extra ${h.file(...claims)}`);
  expect(changes(rollback ?? { objects: [] }).filter((line) => !line.startsWith('deleted'))).toEqual([
    'kept PersistentVolumeClaim alike',
    'kept PersistentVolumeClaim named',
  ]);
  expect(warnings).toContainEqual(expect.stringContaining('--delete-data'));
});

test('a removal and a prune keep the owner of any data, of whatever kind and in whatever namespace', async () => {
  const owners = ['of-kept', 'of-backup', 'of-shared', 'of-nothing'].map((name) =>
    configMap(`default/${name}`),
  );
  const role = rbac('ClusterRole', 'of-generated');
  const filled = object('v1', 'Secret', 'default/filled');
  await h.plant(
    definition('backup.test', 'Backup', 'backups', { scope: 'Namespaced' }),
    configMap('default/stays'),
  );
  await h.ok(`deploy api --extra ${h.file(...owners, role, filled)}`);
  const ownedBy = async (...names: (string | Ref)[]) => {
    const refs = names.map((name) =>
      typeof name === 'string' ? refOf({ ...CONFIG_MAP, namespace: 'default', name }) : name,
    );
    const owned = refs.map(async (ref) => ({
      ...ref,
      namespace: undefined,
      uid: (await h.get(ref)).metadata.uid,
    }));
    return { ownerReferences: await Promise.all(owned) };
  };
  const data = { stringData: { key: 'generated' } };
  await h.edit(refOf(filled), { ...data, metadata: await ownedBy('of-kept') });
  await h.plant(
    object('v1', 'Secret', 'kube-public/generated', data, await ownedBy(refOf(role))),
    object('v1', 'Secret', 'default/shared', data, await ownedBy('of-shared', 'stays')),
    object('backup.test/v1', 'Backup', 'default/night', { spec: {} }, await ownedBy('of-backup')),
  );
  const expected = [
    'kept ClusterRole of-generated',
    'kept ConfigMap of-backup',
    'kept ConfigMap of-kept',
    'kept Secret filled',
  ];
  expect(await kept('deploy api')).toEqual(expected);
  const { objects } = await h.json(0, 'remove api --keep-topology');
  expect(changes({ objects })).toEqual([...expected, `kept CustomResourceDefinition ${CRD_NAME}`].sort());
  expect(objects.find(({ name }) => name === 'of-backup')?.reason).toBe(
    'Backup default/night would be deleted with it',
  );
  expect(changes(await h.json(0, 'remove api --keep-topology --delete-data'))).toContain(
    'deleted ConfigMap of-kept',
  );
});

test('what is kept in one component keeps what it needs in another', async () => {
  const marks = { annotations: { 'helm.sh/resource-policy': 'keep' } };
  const spec = podSpec({}, { priorityClassName: 'db' });
  const store = workload('StatefulSet', 'default/db', spec, { serviceName: 'db', replicas: 0 });
  const around = [
    object('scheduling.k8s.io/v1', 'PriorityClass', 'db', { value: 1 }),
    object('v1', 'Service', 'default/db', { spec: { clusterIP: 'None' } }),
    object('networking.k8s.io/v1', 'NetworkPolicy', 'default/db', { spec: { podSelector: {} } }),
    configMap('default/unrelated'),
  ];
  const config = {
    rte: { extra: [{ ...store, metadata: { ...store.metadata, ...marks } }] },
    scheduler: { extra: around },
  };
  await h.ok(`deploy -f ${h.config(config)}`);
  expect(await kept('remove rte')).toEqual(['kept StatefulSet db']);
  expect(await kept('remove scheduler')).toEqual([
    'kept NetworkPolicy db',
    'kept PriorityClass db',
    'kept Service db',
  ]);
});

test("a team's resource keeps the operator of its CRD, until it is gone", async () => {
  const operator = [
    workload('Deployment', 'default/operator', podSpec({}, { serviceAccountName: 'operator' })),
    object('v1', 'ServiceAccount', 'default/operator'),
    rbac('ClusterRole', 'operator', {
      rules: [{ apiGroups: ['team.test'], resources: ['*'], verbs: ['update'] }],
    }),
    rbac('ClusterRoleBinding', 'operator', {
      roleRef: { kind: 'ClusterRole', name: 'operator' },
      subjects: [{ kind: 'ServiceAccount', namespace: 'default', name: 'operator' }],
    }),
  ];
  const widget = object('team.test/v1', 'Widget', 'theirs');
  await h.ok(`deploy scheduler --extra ${h.file(definition('team.test', 'Widget', 'widgets'), ...operator)}`);
  await h.plant(widget);
  expect(await kept('remove scheduler')).toEqual(
    [
      ...operator.map(({ kind }) => `kept ${kind} operator`),
      'kept CustomResourceDefinition widgets.team.test',
    ].sort(),
  );
  await h.delete(refOf(widget));
  expect(await kept('remove scheduler')).toEqual([]);
  // Without --wait, a workload is still there until its pods have gone.
  await expect.poll(() => h.has({ ...DEPLOYMENT, namespace: 'default', name: 'operator' })).toBe(false);
});

test("a deploy drops no field of a team's resource, and no class that its own pods name", async () => {
  const crd = (...fields: string[]) => {
    const spec = {
      type: 'object',
      properties: Object.fromEntries(fields.map((key) => [key, { type: 'string' }])),
    };
    const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
    const whole = definition('tuning.test', 'Tuning', 'tunings');
    return {
      ...whole,
      spec: { ...(whole.spec as object), versions: [{ name: 'v1', served: true, storage: true, schema }] },
    };
  };
  const deploy = (...extras: object[]) =>
    `deploy rte --set rte.priorityClassName=numa --extra ${h.file(...extras)}`;
  await h.ok(
    deploy(crd('a', 'b', 'c'), object('scheduling.k8s.io/v1', 'PriorityClass', 'numa', { value: 1 })),
  );
  await h.plant(object('tuning.test/v1', 'Tuning', 'theirs', { spec: { b: 'precious' } }));
  expect((await h.json(1, deploy(crd('a')))).errors).toMatchObject([
    { reason: 'DataLoss', message: expect.stringContaining('spec.b of Tuning theirs') as unknown },
  ]);
  expect(await kept(deploy(crd('b')))).toEqual(['kept PriorityClass numa']);
});

test('a kept workload keeps what the pods of its older template mount', async () => {
  const deploy = (name: string) => {
    const spec = podSpec({}, { volumes: [{ name: 'config', configMap: { name } }] });
    const agent = workload('DaemonSet', 'default/agent', spec, { updateStrategy: { type: 'OnDelete' } });
    const metadata = { ...agent.metadata, annotations: { 'helm.sh/resource-policy': 'keep' } };
    const maps = ['old', 'new', 'unused'].map((each) => configMap(`default/${each}`));
    return `deploy scheduler --extra ${h.file({ ...agent, metadata }, ...maps)}`;
  };
  await h.ok(`${deploy('old')} --wait`);
  await h.ok(deploy('new'));
  expect(await kept('remove scheduler')).toEqual([
    'kept ConfigMap new',
    'kept ConfigMap old',
    'kept DaemonSet agent',
  ]);
});

test('a key that an operator filled in outlasts a rerun and --force-conflicts', async () => {
  const tls = (key: string) =>
    object('v1', 'Secret', 'default/tls', {
      type: 'kubernetes.io/tls',
      data: { 'tls.crt': '', 'tls.key': key },
    });
  const deploy = (key: string) => `deploy scheduler --extra ${h.file(tls(key))}`;
  const value = async () => ((await h.get(refOf(tls('')))).data as Record<string, string>)['tls.key'];
  await h.ok(deploy(''));
  await h.edit(refOf(tls('')), { stringData: { 'tls.key': 'made' } }, 'operator');
  for (const flags of ['', '--force-conflicts'])
    expect(changes(await h.json(0, `${deploy('')} ${flags}`))).toEqual([]);
  expect(await reasons(`${deploy(btoa('mine'))} --force-conflicts`)).toEqual(['DataLoss']);
  expect(await value()).toBe(btoa('made'));
  await h.ok(`${deploy(btoa('mine'))} --force-conflicts --delete-data`);
  expect(await value()).toBe(btoa('mine'));
});

test('the scheduler is neither removed, renamed nor stopped while workloads name it', async () => {
  const spec = podSpec({}, { schedulerName: SCHEDULER.name });
  await h.ok('deploy scheduler --set scheduler.profileName=other');
  await h.ok('deploy scheduler');
  await h.plant(workload('Deployment', 'default/db', spec, { replicas: 0 }), pod('default/lone', spec));
  const relay = await h.relay();
  const stopping = ['profileName=third', 'replicas=0'].map(
    (each) => `deploy scheduler --set scheduler.${each}`,
  );
  for (const command of ['remove', 'rollback', ...stopping]) {
    const { errors } = await h.json(1, command, relay.via);
    expect(errors).toMatchObject([{ reason: 'Stranded' }]);
    expect(errors[0]?.message).toContain('Deployment default/db, Pod default/lone');
  }
  expect(relay.writes).toEqual([]);
  await h.delete({ ...CONFIG_MAP, namespace: SCHEDULER.namespace, name: 'scheduler-config' });
  expect(await reasons('remove scheduler')).toEqual(['Stranded']);
  await h.ok('remove scheduler --allow-stranded');
});

test('a move keeps the NRTs, and is undone if the new pods cannot start', async () => {
  await h.ok('deploy --wait');
  const uids = async () => (await h.api.list(TOPOLOGY)).map(({ metadata }) => metadata.uid);
  const before = await uids();
  h.nodes.fate = ({ metadata }) => (metadata.namespace === 'broken' ? recordedFailure('crash-loop') : 'run');
  for (const component of ['scheduler', 'rte']) {
    const { rollback } = await h.json(1, `deploy ${component} --set ${component}.namespace=broken`);
    expect(rollback).toMatchObject({ ok: true });
    await flushNamespaces(h.api);
  }
  expect([await h.has(SCHEDULER), await h.has(RTE), await h.names(DEPLOYMENT, 'broken')]).toEqual([
    true,
    true,
    [],
  ]);
  await h.ok('deploy rte --set rte.namespace=moved');
  expect([await uids(), h.nodes.doubled.size]).toEqual([before, 0]);
  await h.ok('status --wait');
});

test('the NRTs of NFD outlast the namespace that it leaves, which was their owner', async () => {
  await h.ok('deploy nfd --wait');
  const before = await h.api.list(TOPOLOGY);
  await h.ok('deploy nfd --set nfd.namespace=moved');
  await flushNamespaces(h.api);
  expect(await h.has({ ...NAMESPACE, name: 'tas-nfd' })).toBe(false);
  const after = await h.api.list(TOPOLOGY);
  expect(after.map(({ metadata }) => metadata.uid)).toEqual(before.map(({ metadata }) => metadata.uid));
  expect(JSON.stringify(after.map(({ metadata }) => metadata.ownerReferences))).not.toContain('tas-nfd');
});
