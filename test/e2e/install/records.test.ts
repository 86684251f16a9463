import { omit } from 'es-toolkit';
import yaml from 'js-yaml';
import { expect, test } from 'vitest';
import type { StatusReport } from '../../../src/check/status.js';
import { lockRef } from '../../../src/engine/state/lock.js';
import { deploy } from '../../../src/index.js';
import { pack, writeChunks } from '../../../src/install/revisions/chunks.js';
import { readHistory } from '../../../src/install/revisions/store.js';
import { CONFIG_MAP, SECRET } from '../../../src/kube/kinds.js';
import { type KubeObject, refOf } from '../../../src/kube/objects.js';
import { eventually } from '../../cluster/processes.js';
import type { Exchange } from '../../cluster/relay.js';
import { changes, Harness, NFD, POOL_RECORD, RTE, SCHEDULER } from '../harness.js';
import { configMap, object } from '../objects.js';

// What is installed is what the records say, also when someone has deleted an object or a record.

const h = new Harness({ workers: 0 });
const INDEX = refOf({ ...CONFIG_MAP, namespace: 'kube-system', name: 'tasd-history' });
const daemonSetOf = (pool: string) => ({ ...RTE, name: `${RTE.name}-${pool}` });
const parts = async () =>
  (await h.names(SECRET, 'kube-system')).filter((name) => name.startsWith('tasd-revision'));
const storedConfig = async () => (await h.ok('config get')).stdout;

/** Deploys one pool of one node for each name, and gives the config. */
async function deployPools(...names: string[]): Promise<string> {
  for (const pool of names) await h.nodes.add(`${pool}-0`, { labels: { pool } });
  const pools = Object.fromEntries(names.map((pool) => [pool, { nodeSelector: { pool } }]));
  const file = h.config({ pools, components: ['topology-updater'] });
  await h.ok(`deploy --wait -f ${file}`);
  return file;
}

test('a pool whose DaemonSet was deleted is broken, and outlives the removal of another', async () => {
  await deployPools('gpu', 'big-gpu');
  await h.delete(daemonSetOf('big-gpu'));
  expect((await h.json<StatusReport>(3, 'status --pool big-gpu')).errors).toEqual([]);
  await h.delete({ ...INDEX, name: 'tasd-rte' });

  expect(changes(await h.json(0, 'remove --pool gpu'))).toEqual([
    `deleted DaemonSet ${RTE.name}-gpu`,
    'deleted NodeResourceTopology gpu-0',
  ]);
  expect(await h.topologies()).toEqual(['big-gpu-0']);
  expect(changes(await h.json(0, 'deploy --reuse-config'))).toEqual([
    'configured ConfigMap tasd-pools',
    `created DaemonSet ${RTE.name}-big-gpu`,
  ]);
});

test('a change to a pool that the run leaves out is refused, and a lost history deletes no pool', async () => {
  const file = await deployPools('a', 'b');
  const { stderr } = await h.exits(2, 'deploy --reuse-config --pool a --set pools.b.verbose=7');
  expect(stderr).toContain('Add --pool b');
  await h.exits(2, 'deploy api --reuse-config --set pools.b=null');

  await h.delete(INDEX);
  expect((await h.json(1, 'deploy rte')).errors).toMatchObject([{ reason: 'Protected' }]);
  await h.ok(`deploy -f ${file} --pool a`);
  expect((await h.json(1, 'deploy --reuse-config')).errors).toMatchObject([{ reason: 'NoHistory' }]);
  expect(await h.has(daemonSetOf('b'))).toBe(true);

  await h.ok(`deploy -f ${file}`);
  expect(changes(await h.json(0, 'deploy --reuse-config'))).toEqual([]);
});

test("two components keep extras of the same name, and each keeps the other's history.keep", async () => {
  const extra = [h.file(configMap('notes'))];
  await h.ok(
    `deploy --allow-empty -f ${h.config({ rte: { extra }, scheduler: { extra }, history: { keep: 30 } })}`,
  );
  expect(changes(await h.json(0, 'deploy --reuse-config --allow-empty'))).toEqual([]);

  for (let verbose = 1; verbose <= 11; verbose++)
    await deploy({
      components: ['scheduler'],
      resetConfig: true,
      config: { scheduler: { verbose } },
      env: { KUBECONFIG: h.cluster.plane.kubeconfig },
    });
  expect((await readHistory(h.api)).revisions.length).toBeGreaterThan(11);
});

test('a deleted part still protects its config, and the advised deploy stores it anew', async () => {
  const file = h.config({ components: ['rte'], updater: { verbose: 4 } });
  await h.ok(`deploy --allow-empty -f ${file}`);
  const part = (await parts()).find((name) => name.includes('-rte-')) ?? '';
  await h.delete({ ...SECRET, namespace: 'kube-system', name: part });
  expect((await h.json(1, 'deploy rte')).errors).toMatchObject([{ reason: 'Protected' }]);
  expect((await h.exits(1, 'config get')).stderr).toContain('tasd deploy rte -f FILE');

  await writeChunks(h.api.writer, 'scheduler', 99, pack({ settings: {}, extras: [], objects: [] }));
  await h.ok(`deploy rte --allow-empty -f ${file}`);
  expect(await storedConfig()).toContain('verbose: 4');
  expect(await parts()).not.toContain('tasd-revision-99-scheduler-0');
});

test('a patch that is given again wins, and a config that patches a Secret can be read back', async () => {
  const mark = (value: string) => ({
    target: { kind: 'DaemonSet' },
    merge: { metadata: { annotations: { mark: value } } },
  });
  const secret = object('v1', 'Secret', 'login', { stringData: { user: 'a', password: 'b' } });
  const dropKey = {
    target: { kind: 'Secret' },
    json: [
      { op: 'remove', path: '/stringData/password' },
      { op: 'replace', path: '/stringData', value: { user: 'z' } },
    ],
  };
  await h.ok(
    `deploy rte --allow-empty -f ${h.config({ rte: { extra: [h.file(secret)], patches: [dropKey, mark('A')] } })}`,
  );
  for (const value of ['B', 'A'])
    await h.ok(`deploy rte --allow-empty --reuse-config -f ${h.config({ rte: { patches: [mark(value)] } })}`);
  expect((await h.get(RTE)).metadata.annotations).toMatchObject({ mark: 'A' });
  expect(changes(await h.json(0, 'deploy --allow-empty -f -', { input: await storedConfig() }))).toEqual([]);
});

/** Starts a run, and holds it at the first write that `isDue` names until the returned function is called. */
async function pausedAt(isDue: (exchange: Exchange) => boolean, command: string, code = 0) {
  const relay = await h.relay();
  const held: Exchange[] = [];
  relay.handle = (exchange) =>
    exchange.writes && isDue(exchange) ? held.push(exchange) : exchange.forward();
  const running = h.exits(code, command, relay.via);
  await eventually(() => held.length > 0);
  return async () => {
    relay.handle = (exchange) => exchange.forward();
    await Promise.all(held.map((exchange) => exchange.forward()));
    await running;
  };
}

/** Starts a run, and returns once it has asked for the lock. */
async function waitingForLock(command: string) {
  const relay = await h.relay();
  const outcome = h.tasd(`${command} -o json`, relay.via);
  await eventually(() => relay.log.some(({ path }) => path.includes('/leases/')));
  return { outcome };
}

test('--reuse-config builds on the revision that another run was storing when it started', async () => {
  await h.ok('deploy rte --allow-empty');
  const reuse = 'deploy rte --allow-empty --reuse-config --set';
  const goOn = await pausedAt(({ path }) => path.includes('/secrets/'), `${reuse} updater.verbose=5`);
  const { outcome } = await waitingForLock(`${reuse} updater.syncPeriod=7s`);
  await goOn();
  expect((await outcome).code).toBe(0);
  expect(yaml.load(await storedConfig())).toMatchObject({ updater: { verbose: 5, syncPeriod: '7s' } });
});

test('a rollback that waited for a removal does not bring the component back', async () => {
  await h.ok('deploy --allow-empty');
  await h.ok('deploy --allow-empty --updater-verbose 3');
  const goOn = await pausedAt(({ path }) => path.includes('/deployments/'), 'remove scheduler');
  const { outcome } = await waitingForLock('rollback');
  await goOn();
  expect(JSON.parse((await outcome).stdout)).toMatchObject({ errors: [{ reason: 'HistoryChanged' }] });
  await expect.poll(() => h.has(SCHEDULER)).toBe(false);
});

test("a run whose request for the lock is overtaken by a whole run is refused, and keeps that run's revision", async () => {
  await h.ok('deploy rte --allow-empty');
  const reuse = 'deploy rte --allow-empty --reuse-config --set';
  const goOn = await pausedAt(({ path }) => path.includes('/leases/'), `${reuse} updater.verbose=5`, 1);
  await h.ok(`${reuse} updater.syncPeriod=7s`);
  await goOn();
  expect((yaml.load(await storedConfig()) as { updater: object }).updater).toEqual({ syncPeriod: '7s' });
  await h.ok('diff --reuse-config');
});

test("--reuse-config finishes a failed run that dropped an updater's last pool", async () => {
  await h.nodes.add('b-0', { labels: { pool: 'b' } });
  const pools = { a: { nodeSelector: { pool: 'a' } }, b: { nodeSelector: { pool: 'b' }, updater: 'nfd' } };
  await h.ok(`deploy --allow-empty -f ${h.config({ pools, components: ['topology-updater'] })}`);
  const drop = 'deploy --allow-empty --reuse-config --set pools.b=null';
  const relay = await h.relay();
  relay.handle = (exchange) =>
    exchange.method === 'DELETE' && exchange.path.includes('/daemonsets/')
      ? exchange.answer(400, {})
      : exchange.forward();
  await h.exits(1, drop, relay.via);
  expect(changes(await h.json(0, drop))).toContain(`deleted DaemonSet ${NFD.name}-b`);
});

test('after a killed rollback, status misses only what is wanted, and a rerun prunes the rest', async () => {
  const missing = async () =>
    (await h.json<StatusReport>(3, 'status')).findings
      .filter(({ reason }) => /^(Missing|DamagedPools)$/.test(reason))
      .map(({ message }) => message);
  const extras = (...names: string[]) => h.file(...names.map((name) => configMap(`default/${name}`)));
  const deployRte = 'deploy rte --allow-empty --reset-config --extra';
  await h.ok(`${deployRte} ${extras('wanted')}`);
  await h.ok(`${deployRte} ${extras('wanted', 'pruned', 'spared')} --node-selector pool=numa`);

  const relay = await h.relay();
  const killed = h.tasd('rollback --allow-empty', relay.via);
  relay.handle = (exchange) =>
    exchange.method === 'DELETE' && exchange.path.includes('/spared') ? undefined : exchange.forward();
  const inDefault = (name: string) => ({ ...CONFIG_MAP, namespace: 'default', name });
  await eventually(async () => !(await h.has(inDefault('pruned'))) && !(await h.has(POOL_RECORD)));
  killed.child.kill('SIGKILL');
  await killed;
  await h.delete(lockRef());
  await h.delete(inDefault('wanted'));

  expect(await missing()).toEqual(['ConfigMap default/wanted is missing.']);
  expect(changes(await h.json(0, 'rollback 1 --allow-empty'))).toEqual([
    'created ConfigMap wanted',
    'deleted ConfigMap spared',
  ]);
});

test('a stack that "kubectl create" restored is taken back with its history, and loses no key', async () => {
  const login = { ...SECRET, namespace: 'default', name: 'login' };
  const labels = { 'app.kubernetes.io/managed-by': 'kustomize' };
  const secret = object('v1', 'Secret', 'default/login', { stringData: { own: 'a' } }, { labels });
  const deployRte = 'deploy rte --allow-empty --reset-config --extra';
  await h.ok(`${deployRte} ${h.file(secret)}`);
  await h.ok(
    `${deployRte} ${h.file(secret, configMap('default/later', {}, { labels }))} --updater-verbose 4`,
  );
  await h.edit(login, { stringData: { theirs: 'b' } }, 'operator');

  const listed = await h.kubectl('get cm,secret,ds,sa -A -l app.kubernetes.io/part-of -o json');
  const { items } = JSON.parse(listed) as { items: KubeObject[] };
  await h.kubectl('delete -f -', listed);
  const backup = items.map((each) => ({
    ...each,
    metadata: omit(each.metadata, ['uid', 'resourceVersion']),
  }));
  await h.kubectl('create -f -', { apiVersion: 'v1', kind: 'List', items: backup });

  const fix = 'tasd deploy --adopt --reuse-config';
  expect((await h.json<StatusReport>(3, 'status')).findings[0]?.hint).toContain(fix);
  expect((await h.json(1, 'remove')).errors[0]?.hint).toContain(fix);
  const { warnings, ...report } = await h.json(0, 'rollback --adopt --allow-empty');
  expect(changes(report)).toContain('deleted ConfigMap later');
  expect(warnings.join()).not.toContain('kubectl-create');
  expect((await h.get(login)).data).toEqual({ own: btoa('a'), theirs: btoa('b') });
  expect(changes(await h.json(0, 'rollback 2 --allow-empty'))).toEqual([
    `configured DaemonSet ${RTE.name}`,
    'created ConfigMap later',
  ]);
  await h.ok('remove rte');
  expect((await parts()).filter((name) => name.includes('-rte-'))).toEqual([]);
});
