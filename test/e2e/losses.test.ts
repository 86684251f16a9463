import { afterEach, expect, test } from 'vitest';
import { CONFIG_MAP, DEPLOYMENT, NAMESPACE, SECRET, TOPOLOGY, VOLUME_CLAIM } from '../../src/kube/kinds.js';
import { refOf } from '../../src/kube/objects.js';
import { flushNamespaces } from '../cluster/reset.js';
import { API_OBJECTS, changes, Harness, RTE, SCHEDULER } from './harness.js';
import { configMap, definition, object, pod, podSpec, recordedFailure, workload } from './objects.js';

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
afterEach(releaseClaims);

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

test('an undone run deletes the volume that it made, and leaves an earlier one listed', async () => {
  await h.ok(`deploy rte --extra ${h.file(claim('default/old'))}`);
  h.nodes.fate = () => recordedFailure('crash-loop');
  const failing = `deploy rte --atomic --updater-verbose 2 --extra ${h.file(claim('default/new'))}`;
  expect(changes((await h.json(1, failing)).rollback ?? { objects: [] })).toContain(
    'deleted PersistentVolumeClaim new',
  );
  expect(await kept('remove rte')).toEqual(['kept PersistentVolumeClaim old']);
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
