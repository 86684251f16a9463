import { mapValues, omit, pick } from 'es-toolkit';
import { beforeEach, expect, test } from 'vitest';
import type { StatusReport } from '../../../src/check/status.js';
import type { TopologyReport } from '../../../src/check/topology.js';
import { readHistory } from '../../../src/install/revisions/store.js';
import { POD, TOPOLOGY } from '../../../src/kube/kinds.js';
import { condition } from '../../../src/kube/objects.js';
import type { Pod } from '../../../src/kube/types.js';
import type { MaintainReport } from '../../../src/prepare/maintain.js';
import type { ValidateReport } from '../../../src/prepare/validate.js';
import { poolOf } from '../../../src/stack/components/parts/pool.js';
import { listInstalled } from '../../../src/stack/installed.js';
import { UNALIGNED } from '../../cluster/kubelets.js';
import { eventually } from '../../cluster/processes.js';
import { isUpdaterPod } from '../../cluster/programs-in-pods.js';
import { changes, Harness, NFD, POOL_RECORD, RTE } from '../harness.js';
import { blocks } from '../manual.js';
import { topology } from '../objects.js';

const h = new Harness({ workers: 0 });
const GPU = { nodeSelector: { pool: 'gpu' }, tolerations: [{ key: 'nvidia.com/gpu', operator: 'Exists' }] };
const DPDK = { nodeSelector: { pool: 'dpdk' } };

const config = (pools?: object, more?: object) => h.config({ pools, updater: { syncPeriod: '1s' }, ...more });
const deploy = (pools?: object, flags = '') =>
  h.json(0, `deploy --wait -f ${config(pools, { components: ['topology-updater'] })} ${flags}`);

/** The pool of each node's updater pod, and its UID. */
async function writers(): Promise<Record<string, { pool?: string; uid?: string }>> {
  const pods = (await h.api.list<Pod>(POD)).filter((each) => isUpdaterPod(each) && each.spec?.nodeName);
  return Object.fromEntries(
    pods.map((each) => [each.spec?.nodeName ?? '', { pool: poolOf(each) ?? 'none', uid: each.metadata.uid }]),
  );
}

const poolsByNode = async () => mapValues(await writers(), ({ pool }) => pool);
const topologyUids = async () =>
  Object.fromEntries((await h.api.list(TOPOLOGY)).map(({ metadata }) => [metadata.name, metadata.uid]));

beforeEach(async () => {
  await h.nodes.add('gpu-0', {
    labels: { pool: 'gpu' },
    taints: [{ key: 'nvidia.com/gpu', effect: 'NoSchedule' }],
  });
  await h.nodes.add('dpdk-0', { labels: { pool: 'dpdk' } });
  await h.nodes.add('dpdk-1', { labels: { pool: 'dpdk' } });
  await h.nodes.add('other-0');
  return () => expect([...h.nodes.doubled]).toEqual([]);
});

test("the manual's example runs, and each step touches only its own pool", async () => {
  const path = h.file(blocks('pools', 'yaml')[0]);
  const [install, status, canary, topology, remove, rollback] = (blocks('pools', 'sh')[0] ?? '')
    .split('\n')
    .map((line) => line.replace('tasd ', '').replace('tasd.yaml', path));
  await h.ok(install ?? '');
  expect(await poolsByNode()).toEqual({
    'gpu-0': 'gpu',
    'dpdk-0': 'dpdk',
    'dpdk-1': 'dpdk',
    'other-0': 'rest',
  });
  expect((await h.ok(status ?? '')).stdout).toMatch(
    /rte\/dpdk +v\S+ +ready 2\/2\nrte\/gpu +v\S+ +ready 1\/1\nnfd\/rest +v\S+ +ready 1\/1/,
  );
  expect((await h.json(1, 'deploy')).errors).toMatchObject([{ reason: 'Protected' }]);

  const before = await writers();
  expect(changes(await h.json(0, canary ?? ''))).toEqual([
    'configured DaemonSet resource-topology-exporter-dpdk',
  ]);
  expect(pick(await writers(), ['gpu-0', 'other-0'])).toEqual(pick(before, ['gpu-0', 'other-0']));
  await h.ok('diff -f -', { input: (await h.ok('config get')).stdout });
  expect((await h.json<TopologyReport>(0, topology ?? '')).nodes.map(({ name }) => name)).toEqual(['gpu-0']);

  const kept = omit(await topologyUids(), ['gpu-0']);
  const removal = await h.json(0, remove ?? '');
  expect(removal.warnings).toEqual([expect.stringContaining('The pool rest takes every node')]);
  expect(changes(removal)).toEqual([
    'deleted DaemonSet resource-topology-exporter-gpu',
    'deleted NodeResourceTopology gpu-0',
  ]);
  expect([await topologyUids(), (await h.ok('config get')).stdout.includes('gpu')]).toEqual([kept, false]);
  expect((await h.json<StatusReport>(0, 'status')).findings).toMatchObject([
    { reason: 'Uncovered', node: 'gpu-0' },
    { reason: 'OutdatedProfile', node: 'gpu-0' },
  ]);
  expect((await h.json(0, remove ?? '')).warnings).toEqual(['No pool "gpu" is installed.']);

  await h.ok(rollback ?? '');
  expect((await h.json<StatusReport>(0, 'status')).findings).toEqual([]);
  await h.ok('remove --pool rest');
  expect(await listInstalled(h.api)).toEqual(['api', 'rte', 'scheduler']);
  await h.ok('rollback');
  expect(await h.has({ ...NFD, name: `${NFD.name}-rest` })).toBe(true);

  await h.delete({ ...RTE, name: `${RTE.name}-gpu` });
  await eventually(async () => !(await writers())['gpu-0']);
  expect(changes(await h.json(0, 'remove --pool gpu'))).toEqual(['deleted NodeResourceTopology gpu-0']);
});

test('nodes move when pools are gained, renamed, traded, narrowed, dropped and lost, and only vacated nodes lose their NRT', async () => {
  await deploy();
  const first = await topologyUids();
  await h.plantAs('resource-topology-exporter', topology('elsewhere'));
  await deploy({ dpdk: DPDK, rest: {} });
  await deploy({ gpu: GPU, fast: DPDK, rest: { updater: 'nfd' } });
  await deploy({ gpu: { ...GPU, ...DPDK }, fast: GPU, rest: { updater: 'nfd' } });
  expect(await poolsByNode()).toEqual({
    'gpu-0': 'fast',
    'dpdk-0': 'gpu',
    'dpdk-1': 'gpu',
    'other-0': 'rest',
  });
  expect(await topologyUids()).toMatchObject(first);

  const narrow = { nodeSelector: { 'kubernetes.io/hostname': 'dpdk-0' } };
  await deploy({
    gpu: narrow,
    other: { updater: 'nfd', nodeSelector: { 'kubernetes.io/hostname': 'other-0' } },
  });
  expect(await h.topologies()).toEqual(['dpdk-0', 'elsewhere', 'other-0']);
  await deploy();
  expect([await poolsByNode(), await listInstalled(h.api)]).toEqual([
    { 'dpdk-0': 'none', 'dpdk-1': 'none', 'gpu-0': 'none', 'other-0': 'none' },
    ['api', 'rte'],
  ]);
  expect(await h.has(POOL_RECORD)).toBe(false);
});

test.each([
  'deploy topology-updater --reuse-config',
  'deploy topology-updater --reuse-config --set pools.gpu.nodeSelector.pool=gpu --set pools.gpu.updater=nfd --set pools.dpdk.kubelet.topologyManagerPolicy=single-numa-node',
  'rollback 1',
])('%s names the target that it forgets because its updater was removed', async (command) => {
  const gpu = { ...GPU, kubelet: { topologyManagerPolicy: 'restricted' } };
  await h.ok(`deploy topology-updater -f ${config({ gpu, dpdk: { ...DPDK, updater: 'nfd' } })}`);
  await h.ok('remove rte');
  const forgets = expect.stringContaining('the target of the pool gpu.') as unknown;
  expect((await h.json(0, command)).warnings).toContainEqual(forgets);
  expect((await h.json(0, command)).warnings).not.toContainEqual(forgets);
});

test("--reuse-config names a pool that takes on the shared target which another pool's run stored", async () => {
  await h.ok(`deploy rte -f ${config({ gpu: GPU, dpdk: DPDK })}`);
  const dpdk = { ...DPDK, kubelet: { topologyManagerPolicy: 'single-numa-node' } };
  const shared = { kubelet: { topologyManagerPolicy: 'restricted' } };
  await h.ok(`deploy --pool gpu -f ${config({ gpu: GPU, dpdk }, shared)}`);
  const warns = async (flags: string) =>
    (await h.ok(`deploy --reuse-config --pool dpdk --dry-run ${flags}`)).stderr.includes(
      'target of the pool dpdk',
    );
  const asked = '--set pools.dpdk.kubelet.topologyManagerPolicy=restricted';
  expect([await warns(''), await warns(asked)]).toEqual([true, false]);
});

test('the record of the pools stays while an updater does, and the printed rights remove one updater of two', async () => {
  const file = config({ gpu: GPU, dpdk: { ...DPDK, updater: 'nfd' } }, { components: ['topology-updater'] });
  await h.ok(`deploy -f ${file}`);
  const roles = (await h.ok(`rbac remove -f ${file} --service-account default/remover`)).stdout;
  const remover = await h.asAccount('default/remover', roles);
  const ofRecord = async (command: string) =>
    changes(await h.json(0, command, remover)).filter((line) => line.endsWith(POOL_RECORD.name));

  expect(await ofRecord('remove api --keep-topology')).toEqual(['kept ConfigMap tasd-pools']);
  await h.ok('remove nfd', remover);
  await h.ok('validate --pool gpu');
  expect(await ofRecord('remove rte api --keep-topology')).toEqual(['deleted ConfigMap tasd-pools']);
});

test('overlap is refused before any write; a node relabelled into it keeps one pod, and status explains', async () => {
  const pools = { dpdk: DPDK, numa: { updater: 'nfd', nodeSelector: { numa: 'yes' } } };
  await h.label('other-0', { numa: 'yes' });
  await deploy(pools);
  await h.label('dpdk-0', { numa: 'yes' });
  await eventually(() =>
    [...h.nodes.pods.values()].some((each) => condition(each, 'PodScheduled')?.reason === 'Unschedulable'),
  );
  const { findings } = await h.json<StatusReport>(3, 'status');
  expect(findings.filter(({ node }) => node === 'dpdk-0')).toMatchObject([
    {
      reason: 'PoolOverlap',
      message:
        'The pools dpdk and numa all select the node. The pod of dpdk runs there, and keeps the others Pending.',
    },
  ]);

  const relay = await h.relay();
  const { errors } = await h.json(1, `deploy -f ${config(pools)}`, relay.via);
  expect(errors).toMatchObject([
    {
      reason: 'PoolOverlap',
      nodes: ['dpdk-0'],
      message: expect.stringMatching(/pool dpdk and the pool numa/) as string,
    },
  ]);
  expect(relay.log.filter(({ writes, path }) => writes && !path.includes('/leases/'))).toEqual([]);
});

test('--pool narrows diff, deploy, status, validate and maintain, and a canary tries each changed pool', async () => {
  const pools = (verbose: number) => ({
    gpu: { ...GPU, verbose },
    dpdk: { ...DPDK, verbose, kubelet: { dir: '/data' } },
  });
  await deploy({ ...pools(1), rest: {} });
  const changed = `-f ${config(pools(2))}`;
  expect(changes(await h.json(3, `diff --pool gpu ${changed}`))).toEqual([
    'configured DaemonSet resource-topology-exporter-gpu',
  ]);
  await h.ok(`deploy --pool gpu --wait ${changed}`);
  const { revisions } = await readHistory(h.api);
  await h.ok('deploy --reuse-config --pool rest');
  await h.ok('deploy rte --reuse-config');
  expect((await readHistory(h.api)).revisions).toEqual(revisions);
  expect(
    (await h.json(1, 'deploy --reuse-config --pool gpu --set rte.namespace=new')).errors[0]?.reason,
  ).toBe('OtherPools');
  expect(
    (await h.ok(`deploy rte --canary 1 --canary-soak 0 -f ${config({ ...pools(3), rest: {} })}`)).stderr,
  ).toContain('2 nodes (dpdk-0, gpu-0)');

  h.nodes.kubelets.configs.set('dpdk-0', UNALIGNED);
  expect(
    (await h.json<StatusReport>(0, 'status --pool gpu')).components.map(({ name, pool }) => pool ?? name),
  ).toEqual(['api', 'gpu']);
  await h.exits(3, 'status --pool dpdk');
  await h.exits(2, 'status --pool gpus');
  expect((await h.json<ValidateReport>(0, 'validate --pool gpu')).checked).toBe(1);
  expect((await h.exits(3, 'validate --pool dpdk')).stdout).toContain('rm -f /data/cpu_manager_state');
  const { nodes } = await h.json<MaintainReport>(3, 'maintain --pool dpdk');
  expect(
    nodes.map(({ name, outcome, instructions = [] }) => [
      name,
      outcome,
      JSON.stringify(instructions).includes('/data/'),
    ]),
  ).toEqual([
    ['dpdk-0', 'waiting', true],
    ['dpdk-1', 'skipped', false],
  ]);
});
