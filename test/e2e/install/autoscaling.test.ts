import yaml from 'js-yaml';
import { beforeEach, describe, expect, test } from 'vitest';
import type { StatusReport } from '../../../src/check/status.js';
import { DAEMON_SET, NODE, TOPOLOGY } from '../../../src/kube/kinds.js';
import { keyOf, type KubeObject, refOf } from '../../../src/kube/objects.js';
import type { Workload } from '../../../src/kube/types.js';
import type { TopologyObject } from '../../../src/numa/zones.js';
import type { MaintainReport } from '../../../src/prepare/maintain.js';
import type { ValidateReport } from '../../../src/prepare/validate.js';
import { ALIGNED, UNALIGNED } from '../../cluster/kubelets.js';
import type { Taint } from '../../cluster/models.js';
import type { NodeOptions } from '../../cluster/nodes.js';
import { KUBERNETES_VERSION } from '../../cluster/programs.js';
import { changes, Harness, NFD, POOL_RECORD, RTE, SCHEDULER } from '../harness.js';
import { object, pod, podSpec, rbac, workload } from '../objects.js';

const h = new Harness({ workers: 0 });
const POOL = 'karpenter.sh/nodepool';
const RESTRICTED = { ...ALIGNED, topologyManagerPolicy: 'restricted' };
const DISRUPTED: Taint = { key: 'karpenter.sh/disrupted', effect: 'NoSchedule' };
const KINDS = {
  web: { labels: { [POOL]: 'general' }, kubelet: UNALIGNED },
  gpu: {
    labels: { [POOL]: 'gpu' },
    kubelet: RESTRICTED,
    taints: [{ key: 'nvidia.com/gpu', effect: 'NoSchedule' }],
  },
  dpdk: { labels: { [POOL]: 'dpdk' }, taints: [{ key: 'dedicated', value: 'dpdk', effect: 'NoSchedule' }] },
} satisfies Record<string, NodeOptions>;

/** Adds nodes with names like gpu-0. */
function join(...names: `${keyof typeof KINDS}-${number}`[]) {
  return Promise.all(names.map((name) => h.nodes.add(name, KINDS[name.split('-')[0] as keyof typeof KINDS])));
}

async function leave(...names: string[]): Promise<void> {
  for (const name of names) await h.delete({ ...NODE, name });
  // The pod garbage collector would take a minute to do this.
  for (const name of names)
    await h.kubectl(`delete pod -A --field-selector spec.nodeName=${name} --wait=false`);
}

const taint = (name: string, taints: Taint[]) => h.edit({ ...NODE, name }, { spec: { taints } });
const status = (code = 0) => h.json<StatusReport>(code, 'status --wait -T 30s -E 200ms');

async function policies(): Promise<Record<string, unknown>> {
  const topologies = await h.api.list<TopologyObject>(TOPOLOGY);
  return Object.fromEntries(
    topologies.map(({ metadata, attributes }) => [metadata.name, attributes?.[0]?.value]),
  );
}

describe('a mixed cluster', () => {
  beforeEach(() => join('web-0', 'web-1', 'gpu-0', 'gpu-1', 'dpdk-0'));

  test('is refused without a config, and each hint leads to init', async () => {
    expect(await h.json(1, 'deploy --wait')).toMatchObject({
      errors: [
        {
          reason: 'UncheckedNodes',
          nodes: ['dpdk-0'],
          hint: expect.stringMatching(/--toleration dedicated=dpdk:NoSchedule.*tasd init/) as unknown,
        },
      ],
    });
    expect(await h.has(RTE)).toBe(false);
    const { warnings } = await h.json(0, 'deploy --wait --toleration dedicated=dpdk:NoSchedule');
    expect(warnings).toEqual([expect.stringMatching(/web-0, web-1.*tasd init/)]);
    expect(await policies()).toEqual({
      'web-0': 'none',
      'web-1': 'none',
      'gpu-0': 'restricted',
      'gpu-1': 'restricted',
      'dpdk-0': 'single-numa-node',
    });

    const { errors } = await h.json<ValidateReport>(3, 'validate');
    const { findings } = await h.json<StatusReport>(3, 'status');
    const ofWeb = [...errors, ...findings].filter(({ node }) => node === 'web-0');
    expect(ofWeb.length).toBeGreaterThan(errors.filter(({ node }) => node === 'web-0').length);
    expect(ofWeb.filter(({ hint }) => !hint.includes('tasd init'))).toEqual([]);
    expect((await h.ok('init')).stderr).toContain('Next: tasd config get');
  });

  describe('with the config from init', () => {
    let file = '';

    beforeEach(async () => {
      const reader = await h.asAccount(
        'default/reader',
        (await h.ok('rbac init --service-account default/reader')).stdout,
      );
      const { stdout, stderr } = await h.ok('init', reader);
      expect(stderr).toMatch(/gpu +2 +restricted +nvidia.com\/gpu\n[^]*Next: tasd setup -f tasd.yaml --wait/);
      file = h.file(stdout);
      expect(await h.json(0, `setup -f ${file} --wait`)).toMatchObject({ warnings: [] });
    });

    test('has the same objects and the right policies while nodes come and go', async () => {
      const rendered = yaml.loadAll(
        (await h.ok(`render -f ${file} -P kubernetes:v${KUBERNETES_VERSION}`)).stdout,
      ) as KubeObject[];
      const contents = (objects: KubeObject[]) =>
        objects.map(({ data, spec, rules }) => ({ data, spec, rules }));
      const expectStable = async (expected: Record<string, string>) => {
        // The garbage collector deletes the NRT of a node that has left. It learns of a new CRD only every 30 seconds.
        await expect.poll(policies, { timeout: 75_000 }).toEqual(expected);
        await h.ok(`diff -f ${file}`);
        expect(await status()).toMatchObject({ findings: [], warnings: [] });
        expect(await Promise.all(rendered.map((each) => h.get(refOf(each))))).toMatchObject(
          JSON.parse(JSON.stringify(contents(rendered))) as object[],
        );
      };
      expect(rendered.map(keyOf)).toContain(keyOf(POOL_RECORD));
      await expectStable({ 'gpu-0': 'restricted', 'gpu-1': 'restricted', 'dpdk-0': 'single-numa-node' });

      await taint('gpu-0', [...KINDS.gpu.taints, DISRUPTED]);
      await h.kubectl('delete pod -A --field-selector spec.nodeName=gpu-0 --wait=false');
      await h.nodes.add('arm-0', {
        ...KINDS.web,
        labels: { 'kubernetes.io/arch': 'arm64', 'kubernetes.io/os': 'windows' },
      });
      await expectStable({ 'gpu-0': 'restricted', 'gpu-1': 'restricted', 'dpdk-0': 'single-numa-node' });

      await leave('gpu-0', 'gpu-1', 'dpdk-0');
      await expectStable({});
      expect(await h.json(0, 'validate --pool gpu')).toMatchObject({ checked: 0 });
      for (const command of ['topology', 'maintain'])
        expect((await h.ok(`${command} --pool gpu`)).stdout).toBe('The pool has no node now.\n');
      expect((await h.json(1, 'verify --pool gpu')).errors).toMatchObject([{ reason: 'NoNodes' }]);
      expect(await h.json(0, `deploy -f ${file} --wait --updater-verbose 3`)).toMatchObject({ warnings: [] });
      await h.ok('rollback --wait');
      expect(
        (await h.json(1, `deploy -f ${file} --set pools.gpu.nodeSelector.size=big`)).errors,
      ).toMatchObject([{ reason: 'NoMatchingNodes' }]);

      await join('gpu-0', 'dpdk-1');
      await expectStable({ 'gpu-0': 'restricted', 'dpdk-1': 'single-numa-node' });
      expect([...h.nodes.doubled]).toEqual([]);
    });

    test('names a node that aligns and that nothing checks or uses', async () => {
      await h.nodes.add('stray', { labels: KINDS.web.labels });
      await h.nodes.add('barred', { ...KINDS.gpu, taints: [{ key: 'team', effect: 'NoSchedule' }] });
      await h.nodes.add('arm', { ...KINDS.gpu, labels: { [POOL]: 'gpu', 'kubernetes.io/arch': 'arm64' } });
      expect((await h.json<StatusReport>(3, 'status')).findings).toMatchObject([
        { node: 'arm', message: expect.stringContaining('not built for arm64') as unknown },
        { severity: 'error', reason: 'UncheckedNodes', node: 'barred' },
        { severity: 'warning', reason: 'AlignsUnused', node: 'stray' },
      ]);
      await h.ok(`diff -f ${file}`);
    });

    test('names the NRT of a node that has another kubelet or another pool by now', async () => {
      h.nodes.kubelets.configs.set('gpu-0', ALIGNED);
      h.nodes.kubelets.configs.set('gpu-1', ALIGNED);
      const target = '--set pools.gpu.kubelet.topologyManagerPolicy=single-numa-node';
      expect((await h.exits(3, `setup -f ${file} ${target} --wait`)).stdout).toMatch(/gpu-0[^]*restricted/);
      await h.ok(`setup -f ${file} ${target} --updater-verbose 3 --wait`);
      expect(await policies()).toMatchObject({ 'gpu-0': 'single-numa-node' });

      await h.kubectl(`label node gpu-1 ${POOL}=general --overwrite`);
      expect((await h.exits(3, 'diff --reuse-config')).stdout).toBe(
        '# NodeResourceTopology gpu-1 would be deleted.\n',
      );
    });

    test('is refused for a new taint in a pool, until the printed flag is added', async () => {
      const taints: Taint[] = [...KINDS.dpdk.taints, { key: 'team', value: 'ran', effect: 'NoExecute' }];
      await h.nodes.add('dpdk-1', { ...KINDS.dpdk, taints });
      const [refusal] = (await h.json(1, `deploy -f ${file}`)).errors;
      const [, setting = ''] = /--set '([^']+)'/.exec(refusal?.hint ?? '') ?? [];
      await h.ok(['deploy', '-f', file, '--wait', '--set', setting]);
      expect(await h.topologies()).toEqual(['dpdk-0', 'dpdk-1', 'gpu-0', 'gpu-1']);
    });

    test('shows the stale NRT of a node whose updater was evicted for good, and of no other', async () => {
      await taint('gpu-0', [{ key: 'node.kubernetes.io/out-of-service', effect: 'NoExecute' }]);
      await h.ok(`diff -f ${file}`);
      await taint('gpu-1', [{ key: 'team', effect: 'NoExecute' }]);
      const { code, stdout } = await h.tasd(`diff -f ${file}`);
      expect([code, stdout.trim()]).toEqual([3, '# NodeResourceTopology gpu-1 would be deleted.']);
    });

    test('is judged pool by pool from a snapshot too', async () => {
      await h.nodes.add('gpu-2', { ...KINDS.gpu, taints: [{ key: 'team', effect: 'NoSchedule' }] });
      for (const source of ['', ` --from ${h.file((await h.ok('snapshot')).stdout)}`]) {
        await h.ok(`validate --pool dpdk${source}`);
        await h.ok(`validate -l ${POOL}=dpdk${source}`);
        const { errors } = await h.json(3, `validate --pool gpu${source}`);
        expect(errors).toMatchObject([{ reason: 'UncheckedNodes', nodes: ['gpu-2'] }]);
      }
    });

    test('lets RTE ask its kubelet for as long as any pool does', async () => {
      const tell = (pool: string, policy: string) =>
        `--set pools.${pool}.kubelet.topologyManagerPolicy=${policy} --set pools.${pool}.kubelet.topologyManagerScope=${String(ALIGNED.topologyManagerScope)}`;
      const [dpdk, gpu] = [tell('dpdk', 'single-numa-node'), tell('gpu', 'restricted')];
      await h.ok(`deploy -f ${file} ${dpdk} --wait`);
      await join('gpu-2');
      await expect.poll(policies).toMatchObject({ 'gpu-2': 'restricted' });
      expect((await h.json(1, `deploy -f ${file} ${dpdk} ${gpu} --pool dpdk`)).errors).toMatchObject([
        { reason: 'OtherPools', message: expect.stringContaining('right to ask its kubelet') as unknown },
      ]);
    });

    test('keeps the targets when the updater is removed, and does not guess them without their record', async () => {
      await h.ok('remove rte scheduler --wait');
      expect((await h.json(1, 'deploy rte --reuse-config')).errors).toContainEqual(
        expect.objectContaining({
          reason: 'Protected',
          message: expect.stringContaining('the pool gpu') as unknown,
        }),
      );
      await h.ok('setup --reuse-config --dry-run');
      await leave('dpdk-0');
      const typo = `-f ${file} --set pools.gpu.nodeSelector.size=bgi`;
      await h.ok(`deploy api ${typo}`);
      expect((await h.json(1, `deploy ${typo}`)).errors).toMatchObject([
        { reason: 'NoMatchingNodes', message: expect.stringContaining('size=bgi') as unknown },
      ]);
      await h.ok(`deploy api -f ${file}`);
      await h.ok(`deploy -f ${file} --dry-run`);
      await join('dpdk-0');
      await h.ok('deploy api --reuse-config');
      const maintain = 'maintain -l kubernetes.io/os=linux --dry-run';
      const { nodes } = await h.json<MaintainReport>(0, maintain);
      expect(nodes.filter(({ kubeletConfig = {} }) => Object.keys(kubeletConfig).length > 0)).toEqual([]);
      await h.delete(POOL_RECORD);
      expect((await h.json(1, maintain)).errors).toMatchObject([{ reason: 'DamagedPools' }]);
      await h.ok(`deploy -f ${file}`);
      await h.ok(maintain);
    });

    test('switches every pool to NFD, and names what stops applying', async () => {
      await h.ok(
        'deploy --reuse-config --set rte.labels.old=1 --set updater.labels.team=numa --set pools.gpu.image=rte:1',
      );
      const [refusal] = (await h.json(1, 'deploy --reuse-config --updater-type nfd')).errors;
      const [unset = ''] = /--set \S+/.exec(refusal?.hint ?? '') ?? [];
      expect([refusal?.reason, unset]).toEqual(['OtherImage', '--set pools.gpu.image=null']);
      expect(await h.json<object>(0, 'config get')).toMatchObject({
        pools: { dpdk: expect.not.objectContaining({ updater: 'RTE' }) as unknown },
      });
      const { warnings } = await h.json(0, `deploy --reuse-config --updater-type nfd --wait ${unset}`);
      expect(warnings).toEqual([
        expect.stringMatching(/do not apply to nfd.*: rte.labels\..*updater.labels/),
      ]);
      expect(await h.names(DAEMON_SET)).toEqual([`${NFD.name}-dpdk`, `${NFD.name}-gpu`]);
      expect(
        (await h.get<Workload>({ ...NFD, name: `${NFD.name}-gpu` })).spec.template.metadata?.labels,
      ).toMatchObject({ team: 'numa' });
      await h.ok('diff --reuse-config');
      expect([...h.nodes.doubled]).toEqual([]);
    });
  });
});

test('the scheduler follows the installed updater, and leaves no pod behind without consent', async () => {
  await join('web-0', 'gpu-0');
  await h.ok('deploy --wait');
  await h.plant(pod('default/user', podSpec({}, { schedulerName: SCHEDULER.name, nodeName: 'web-0' })));
  const narrow = `--node-selector ${POOL}=gpu`;
  expect((await h.json(1, `deploy ${narrow}`)).errors).toMatchObject([
    { reason: 'Stranded', message: expect.stringContaining('default/user') as unknown },
  ]);
  expect((await h.json(0, `deploy rte --wait ${narrow}`)).warnings).toEqual([
    expect.stringContaining('tasd deploy scheduler --reuse-config'),
  ]);
  expect((await status()).findings).toContainEqual(
    expect.objectContaining({ reason: 'OutdatedProfile', node: 'web-0' }),
  );
  await h.ok('deploy scheduler --wait --allow-stranded');
  await h.ok(`diff ${narrow}`);

  const swap = await h.json(0, 'deploy --reuse-config --updater-type nfd --replace-updater');
  expect(changes(swap)).toContain(`created DaemonSet ${NFD.name}`);
  expect((await h.get<Workload>(NFD)).spec.template.spec.nodeSelector).toEqual({ [POOL]: 'gpu' });
});

test('a selector outlives its updater, as a pool does', async () => {
  await join('web-0', 'gpu-0');
  const deploy = `deploy --wait --node-selector ${POOL}=gpu`;
  await h.ok(deploy);
  await h.ok('remove rte --wait');
  expect(await h.json(3, 'validate')).toMatchObject({ checked: 1, errors: [{ node: 'gpu-0' }] });
  await leave('gpu-0');
  await h.ok(deploy);
});

test('a Fargate node whose kubelet does not answer fails nothing', async () => {
  const key = 'eks.amazonaws.com/compute-type';
  await h.nodes.add('cpu-0');
  await h.nodes.add('fargate-0', {
    labels: { [key]: 'fargate' },
    taints: [{ key, value: 'fargate', effect: 'NoSchedule' }],
  });
  h.nodes.kubelets.configs.delete('fargate-0');
  expect(await h.json(0, 'setup --wait')).toMatchObject({ warnings: [] });
  expect(await status()).toMatchObject({ findings: [], warnings: [] });
});

test("a pool can be left to someone else's updater", async () => {
  await join('web-0', 'gpu-0', 'dpdk-0');
  await h.ok('deploy api');
  const subjects = [{ kind: 'ServiceAccount', name: 'theirs', namespace: 'default' }];
  const placement = { nodeSelector: KINDS.gpu.labels, tolerations: KINDS.gpu.taints };
  await h.plant(
    object('v1', 'ServiceAccount', 'default/theirs'),
    rbac('ClusterRoleBinding', 'theirs', {
      roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
      subjects,
    }),
    workload(
      'DaemonSet',
      'default/theirs',
      podSpec({ command: ['nfd-topology-updater'] }, { ...placement, serviceAccountName: 'theirs' }),
    ),
  );
  const { stdout, stderr } = await h.ok('init');
  expect(stderr).toContain('DaemonSet default/theirs');
  const deploy = `deploy -f ${h.file(stdout)} --wait`;
  expect((await h.json(1, deploy)).errors).toMatchObject([
    { reason: 'SecondUpdater', hint: expect.stringMatching(/pools.gpu.*updater: none/) as unknown },
  ]);
  await h.ok(`${deploy} --set pools.gpu.updater=none --set pools.gpu.kubelet=null`);
  expect(await status()).toMatchObject({ findings: [], warnings: [] });
});

test('without pools too, status names a node that the image is not built for', async () => {
  await h.nodes.add('amd');
  await h.ok('deploy --wait');
  await h.nodes.add('arm', { labels: { 'kubernetes.io/arch': 'arm64' } });
  expect((await status()).findings).toMatchObject([{ node: 'arm', reason: 'Uncovered' }]);
});

test('a node that two pools select fails neither a diff nor a rollback that leaves the pools as they are', async () => {
  await join('gpu-0');
  await h.nodes.add('nic-0', { labels: { sriov: 'yes' } });
  const pools = { gpu: { nodeSelector: KINDS.gpu.labels }, nic: { nodeSelector: { sriov: 'yes' } } };
  const config = `-f ${h.config({ pools })}`;
  await h.ok(`deploy ${config} --wait`);
  await h.ok(`deploy ${config} --wait --set scheduler.verbose=2`);
  await h.nodes.add('both', { labels: { ...KINDS.gpu.labels, sriov: 'yes' } });
  expect((await h.json(0, 'rollback')).warnings).toContainEqual(expect.stringContaining('both select'));
  expect((await h.ok(`diff ${config}`)).stderr).toContain('both select');
  for (const command of [`deploy ${config}`, `diff ${config} --set pools.nic.verbose=5`])
    expect((await h.json(1, command)).errors).toMatchObject([{ reason: 'PoolOverlap' }]);
  expect([...h.nodes.doubled]).toEqual([]);
});

test.each(['maintenance', DISRUPTED.key])(
  'maintain does not give a node back while the taint %s keeps its old policy published',
  async (key) => {
    await join('gpu-0');
    await h.ok('deploy rte --wait');
    await taint('gpu-0', [{ key, effect: 'NoSchedule' }]);
    const maintain = 'maintain gpu-0 --set kubelet.topologyManagerPolicy=single-numa-node';
    await h.tasd(maintain);
    h.nodes.kubelets.configs.set('gpu-0', ALIGNED);
    expect((await h.json(1, `${maintain} -T 5s`)).errors[0]?.message).toContain(`${key}:NoSchedule`);
    await taint('gpu-0', []);
    await h.ok(maintain);
    expect(await policies()).toEqual({ 'gpu-0': 'single-numa-node' });
  },
);

test('the distribution stays as it was found, while its nodes come and go', async () => {
  const labels = { 'microk8s.io/cluster': 'true' };
  const socket = async () => JSON.stringify((await h.get<Workload>(RTE)).spec.template.spec.volumes);
  await h.nodes.add('first', { labels });
  await h.ok('deploy rte --wait');
  await leave('first');
  await h.ok('diff rte');
  await h.ok('deploy rte --updater-verbose 3');
  await h.ok('diff --reuse-config');
  expect(await socket()).toContain('/var/snap/microk8s');

  await h.ok('remove --wait');
  await h.nodes.add('plain');
  await h.ok('deploy rte --wait');
  await h.nodes.add('odd', { labels });
  await h.ok('diff rte');
  await h.ok('deploy rte --distribution k0s');
  expect(await socket()).toContain('/var/lib/k0s');
});

test('a workload that only its device ties to a pool is stranded with that pool, and with no other', async () => {
  const gpus = { 'nvidia.com/gpu': '1' };
  await join('gpu-0');
  await h.nodes.add('cpu-0', { labels: { [POOL]: 'cpu' } });
  await h.kubectl([
    'patch',
    'node',
    'gpu-0',
    '--subresource=status',
    '-p',
    JSON.stringify({ status: { capacity: gpus } }),
  ]);
  const pools = { gpu: { nodeSelector: KINDS.gpu.labels }, cpu: { nodeSelector: { [POOL]: 'cpu' } } };
  const deploy = `deploy -f ${h.config({ pools })}`;
  await h.ok(`${deploy} --wait`);
  const placement = { schedulerName: SCHEDULER.name, tolerations: KINDS.gpu.taints };
  await h.plant(
    workload('Deployment', 'default/train', podSpec({ resources: { limits: gpus } }, placement), {
      replicas: 0,
    }),
  );
  for (const gone of [[], ['gpu-0']]) {
    await leave(...gone);
    const { errors } = await h.json(1, `${deploy} --set pools.gpu=null --dry-run`);
    expect(errors).toMatchObject([{ reason: 'Stranded' }]);
    await h.ok(`${deploy} --set pools.cpu=null --dry-run`);
  }
  await leave('cpu-0');
  expect((await h.json(1, `${deploy} --set pools.gpu=null`)).errors).toMatchObject([{ reason: 'Stranded' }]);
});

test("a switch that goes pool by pool keeps RTE's tolerations", async () => {
  await join('web-0', 'gpu-0', 'dpdk-0');
  const pools = { gpu: { nodeSelector: KINDS.gpu.labels }, dpdk: { nodeSelector: KINDS.dpdk.labels } };
  await h.ok(`deploy -f ${h.config({ pools, rte: { tolerations: KINDS.dpdk.taints } })} --wait`);
  await h.ok('deploy --reuse-config --set pools.gpu.updater=NFD --wait');
  await h.ok('diff nfd --reuse-config');
  await h.ok('deploy --reuse-config --updater-type nfd --wait');
  await h.ok('diff --reuse-config');
  expect(await h.topologies()).toEqual(['dpdk-0', 'gpu-0']);
});
