import yaml from 'js-yaml';
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import type { StatusReport } from '../../../src/check/status.js';
import { status as runStatus } from '../../../src/index.js';
import { Informer } from '../../../src/kube/client/informer.js';
import { DAEMON_SET, NODE, POD } from '../../../src/kube/kinds.js';
import { isTerminating, refOf } from '../../../src/kube/objects.js';
import type { Node, Pod, Workload } from '../../../src/kube/types.js';
import type { MaintainReport } from '../../../src/prepare/maintain.js';
import { ALIGNED, type KubeletConfig, NODE_ADDRESS, UNALIGNED } from '../../cluster/kubelets.js';
import type { Fate } from '../../cluster/nodes.js';
import { eventually } from '../../cluster/processes.js';
import { EXPIRY, Harness, SCHEDULER } from '../harness.js';
import { guaranteed, object, pod, podSpec, topology, workload } from '../objects.js';

const h = new Harness();
const ALL = '-l kubernetes.io/os=linux';
let folder = '';
let tests = 0;

const node = (name: string) => h.get<Node>({ ...NODE, name });
const phaseOf = async (name: string) =>
  (JSON.parse((await node(name)).metadata.annotations?.['tasd/maintenance'] ?? '{}') as { phase?: string })
    .phase;
const cordoned = async () =>
  (await h.api.list<Node>(NODE))
    .filter(({ spec }) => spec?.unschedulable)
    .map(({ metadata }) => metadata.name);
const runs = () =>
  existsSync(`${folder}.log`) ? readFileSync(`${folder}.log`, 'utf8').trim().split('\n') : [];

/** Flags for a command that logs its run and hands the fragment to the simulated kubelet. */
function exec(before = 'true'): string[] {
  return [
    '--exec',
    `echo "$TASD_NODE $TASD_NODE_ADDRESS" | tee -a ${folder}.log && ${before} && cp "$TASD_KUBELET_CONFIG" ${folder}.tmp.$$ && mv ${folder}.tmp.$$ ${folder}.$TASD_NODE`,
  ];
}

const maintain = (flags: string, more: string[] = exec()) => ['maintain', ...flags.split(' '), ...more];

async function plantRunning(...objects: object[]): Promise<void> {
  await h.plant(...objects);
  await eventually(
    () =>
      [...h.nodes.pods.values()].filter(
        ({ metadata, status }) => metadata.namespace === 'default' && status?.phase === 'Running',
      ).length >= objects.length,
  );
}

beforeEach(() => {
  folder = `${h.cluster.plane.directory}/exec-${tests++}`;
  const { configs } = h.nodes.kubelets;
  for (const name of configs.keys()) configs.set(name, UNALIGNED);
  const timer = setInterval(() => {
    for (const name of [...configs.keys()].filter((each) => existsSync(`${folder}.${each}`))) {
      configs.set(name, {
        ...configs.get(name),
        ...(yaml.load(readFileSync(`${folder}.${name}`, 'utf8')) as KubeletConfig),
      });
    }
  }, 50);
  onTestFinished(() => clearInterval(timer));
});

test.each([1, 2])('takes default nodes to aligned ones, never with more than %i cordoned', async (most) => {
  await h.nodes.add('aligned');
  await h.ok('deploy --wait --sched-resync-period 5s');
  const [pods, { generation = 0 }] = [await h.podsByNode(), (await h.get<Workload>(SCHEDULER)).metadata];
  const running = h.ok(maintain(`${ALL} --max-unavailable ${most}`));
  let [peak, done] = [0, false];
  const informer = new Informer(h.api);
  const nodes = informer.follow<Node>(NODE, {});
  const counting = informer.until(
    () =>
      (peak = Math.max(peak, [...nodes.values()].filter(({ spec }) => spec?.unschedulable).length)) > 0 &&
      done,
  );
  const { stdout, stderr } = await running.finally(() => (done = true));
  await counting.finally(() => informer.close());
  expect([peak, await cordoned(), await phaseOf('worker-0')]).toEqual([most, [], undefined]);
  expect(stdout).toMatch(/^skipped +aligned \(passes validate\)\ncompleted +worker-0, worker-1, worker-2\n$/);
  expect(stderr.match(/(?<=worker-1: )\w+$/gm)).toEqual([
    'Draining',
    'Reconfiguring',
    'Verifying',
    'Completed',
  ]);
  expect(stderr).toContain(`worker-0 | worker-0 ${NODE_ADDRESS}`);
  const after = await h.podsByNode();
  expect([after.aligned === pods.aligned, after['worker-0'] === pods['worker-0']]).toEqual([true, false]);
  expect((await h.get(SCHEDULER)).metadata.generation).toBeGreaterThan(generation);
  await h.ok('validate');
  await h.ok('status --wait');
  await h.ok(maintain(ALL));
  expect(runs()).toHaveLength(3);
  await h.ok(maintain('aligned --always'));
  expect(runs()).toHaveLength(4);
});

describe("a DaemonSet's pinned pod", () => {
  const agent = (cpu: string) =>
    workload(
      'DaemonSet',
      'default/agent',
      podSpec(guaranteed(cpu), { nodeSelector: { 'kubernetes.io/hostname': 'worker-0' } }),
    );

  test('that the fixed kubelet would refuse stops the run before the drain', async () => {
    await h.ok('deploy rte --wait');
    await plantRunning(agent('10'));
    const { errors } = await h.json(1, maintain('worker-0'));
    expect(errors[0]?.message).toMatch(/refuse the pod default\/agent-\w+ with TopologyAffinityError/);
    expect([await cordoned(), runs()]).toEqual([[], []]);
  });

  test.each(['TopologyAffinityError', 'OutOfcpu'])(
    'that is refused late with %s fails the node, and stops the next one',
    async (reason) => {
      await plantRunning(agent('10'));
      // The restarted kubelet answers before it looks at its pods, so the pod is still shown as Running.
      let afterRestart: Fate = 'hold';
      h.nodes.fate = () => (runs().length > 0 ? afterRestart : undefined);
      const running = h.tasd(maintain(`${ALL} -o json`));
      await eventually(() => running.stderr().includes('the kubelet has not admitted default/agent-'));
      afterRestart = { status: { phase: 'Failed', reason } };
      const { code, stdout } = await running;
      const { errors, warnings } = JSON.parse(stdout) as MaintainReport;
      expect(warnings.join()).toContain('cannot tell whether the fixed kubelet will admit');
      expect([code, errors]).toMatchObject([1, [{ reason: 'DaemonSetRefused' }]]);
      expect([await cordoned(), runs().length]).toEqual([['worker-0'], 1]);
    },
  );

  test('that is gone after the change holds the node, until its DaemonSet is kept off it', async () => {
    await plantRunning(agent('10'));
    await h.exits(1, maintain('worker-0', exec('false')));
    const ref = { ...DAEMON_SET, namespace: 'default', name: 'agent' };
    const change = (spec: object) => h.edit(ref, { spec: { template: { spec } } });
    await change({ schedulerName: 'finds-no-room' });
    await eventually(async () => !(await h.podsByNode('default'))['worker-0']);
    // The second drain that this causes does not see the DaemonSet.
    await h.kubectl('uncordon worker-0');
    const running = h.tasd(maintain('worker-0'));
    await eventually(() => running.stderr().includes('the DaemonSet default/agent has no pod here'));
    expect(await cordoned()).toEqual(['worker-0']);
    await change({ nodeSelector: { 'kubernetes.io/hostname': 'worker-1' } });
    expect([(await running).code, await cordoned()]).toEqual([0, []]);
  });

  test('that was refused no longer holds the node once it is on its way out', async () => {
    await plantRunning(agent('10'));
    const status = { phase: 'Failed', reason: 'TopologyAffinityError' };
    const [name = ''] = await h.names(POD, 'default');
    const ref = { ...POD, namespace: 'default', name };
    await h.edit(ref, { metadata: { finalizers: ['tasd.test/hold'] } });
    h.nodes.fate = () => (runs().length > 0 ? { status } : undefined);
    expect((await h.json(1, maintain('worker-0'))).errors).toMatchObject([{ reason: 'DaemonSetRefused' }]);
    await h.delete({ ...DAEMON_SET, namespace: 'default', name: 'agent' });
    await eventually(async () => (await h.api.list<Pod>(POD, { namespace: 'default' })).every(isTerminating));
    await h.ok(maintain('worker-0'));
    expect([await h.has(ref), await cordoned()]).toEqual([true, []]);
  });

  test('that stays through the change is watched on a Ready node, and named', async () => {
    await h.ok('deploy rte --wait');
    await plantRunning(agent('2'));
    const running = h.tasd(maintain('worker-0'));
    await eventually(() => running.stderr().includes('whether the kubelet refuses a pod'));
    await h.nodes.setReady('worker-0', false);
    await eventually(() => running.stderr().includes('the node is NotReady'));
    await h.nodes.setReady('worker-0', true);
    const { code, stderr } = await running;
    expect(code).toBe(0);
    expect(stderr).toMatch(/keep their old placement until they restart: default\/agent-/);
  });
});

describe('draining', () => {
  const onWorker = (more: object = {}) =>
    podSpec({}, { nodeSelector: { 'kubernetes.io/hostname': 'worker-0' }, ...more });
  const inDefault = () => h.names(POD, 'default');

  test('a real PodDisruptionBudget blocks it and is named, and then releases it', async () => {
    const budget = object('policy/v1', 'PodDisruptionBudget', 'default/keep-db', {
      spec: { minAvailable: 1, selector: { matchLabels: { app: 'db' } } },
    });
    await plantRunning(workload('Deployment', 'default/db', onWorker()));
    await h.plant(budget);
    await h.kubectl('wait --for jsonpath={.status.currentHealthy}=1 pdb/keep-db');
    const { errors } = await h.json(1, maintain(`worker-0 --drain-timeout ${EXPIRY}`));
    expect(errors[0]?.message).toMatch(/default\/db-.* is blocked: The disruption budget keep-db needs 1/);
    expect([await cordoned(), runs()]).toEqual([['worker-0'], []]);
    const running = h.tasd(maintain('worker-0 --drain-timeout 0'));
    await eventually(() => running.stderr().includes('keep-db'));
    await h.kubectl('delete pdb/keep-db');
    expect((await running).code).toBe(0);
  });

  test("a webhook's 429 for one pod holds up no other, and gets its own hint", async () => {
    await plantRunning(pod('default/guest', onWorker()), pod('default/db', onWorker()));
    const relay = await h.relay();
    let refusals = 2;
    relay.handle = (exchange) =>
      exchange.path.includes('/guest/eviction') || (exchange.path.includes('/db/eviction') && refusals-- > 0)
        ? exchange.answer(429, {
            kind: 'Status',
            message: 'admission webhook "vm" denied the request: migrating',
          })
        : exchange.forward();
    const { errors } = await h.json(1, maintain(`worker-0 --force --drain-timeout ${EXPIRY}`), relay.via);
    expect(errors[0]?.hint).toContain('An admission webhook holds the eviction back');
    expect(await inDefault()).toEqual(['guest']);
  });

  test('a pod under two budgets is named as such', async () => {
    await plantRunning(workload('Deployment', 'default/db', onWorker()));
    const spec = { minAvailable: 0, selector: { matchLabels: { app: 'db' } } };
    await h.plant(
      ...['a', 'b'].map((name) => object('policy/v1', 'PodDisruptionBudget', `default/${name}`, { spec })),
    );
    expect((await h.json(1, maintain('worker-0'))).errors[0]?.hint).toContain('only one PodDisruptionBudget');
  });

  test('a node that is uncordoned while a budget holds it is cordoned again, and empty when the command runs', async () => {
    await plantRunning(workload('Deployment', 'default/db', onWorker()));
    const spec = { minAvailable: 1, selector: { matchLabels: { app: 'db' } } };
    await h.plant(object('policy/v1', 'PodDisruptionBudget', 'default/keep-db', { spec }));
    const running = h.tasd(maintain('worker-0', exec('false')));
    await eventually(() => running.stderr().includes('is blocked'));
    await h.kubectl('uncordon worker-0');
    await expect.poll(cordoned, { timeout: 10_000 }).toEqual(['worker-0']);
    await h.kubectl('delete pdb/keep-db');
    expect((await running).stderr).toContain('uncordoned during its drain');
    expect([runs().length, await h.api.list(POD, { fields: 'spec.nodeName=worker-0' })]).toEqual([1, []]);
  });

  test('pods that keep arriving stop it, unless they tolerate the cordon', async () => {
    const relay = await h.relay();
    let [arrivals, tolerations]: [number, object[]] = [0, []];
    relay.handle = async (exchange) => {
      if (exchange.path.startsWith('/api/v1/pods?') && !exchange.headers.accept?.includes('Partial'))
        await h.plant(pod(`default/p${arrivals++}`, podSpec({}, { nodeName: 'worker-0', tolerations })));
      await exchange.forward();
    };
    const { errors } = await h.json(1, maintain('worker-0 --force'), relay.via);
    expect([errors, runs()]).toMatchObject([[{ reason: 'PodsReturn' }], []]);
    tolerations = [{ operator: 'Exists' }];
    expect((await h.ok(maintain('worker-0 --force'), relay.via)).stderr).toContain('tolerate the cordon');
  });

  test('a dry run lists the pods for all nodes together, and reads a DaemonSet once', async () => {
    await h.plant(workload('DaemonSet', 'default/agent'), pod('default/bare', onWorker()));
    await eventually(() => [...h.nodes.pods.values()].filter(({ spec }) => spec?.nodeName).length === 4);
    const relay = await h.relay();
    const { nodes } = await h.json<MaintainReport>(0, maintain(`${ALL} --dry-run --force`), relay.via);
    expect(nodes.map(({ pods }) => pods)).toEqual([['default/bare'], [], []]);
    expect(relay.log.flatMap(({ path }) => /\/(pods|daemonsets)\b/.exec(path)?.[1] ?? [])).toEqual([
      // The list that tells the pools.
      'daemonsets',
      // Those that stay on the nodes, and those that would be evicted.
      'pods',
      'pods',
      'daemonsets',
    ]);
  });

  test('emptyDir data and bare pods stop it before any eviction; DaemonSet and mirror pods stay', async () => {
    await plantRunning(
      workload('Deployment', 'default/plain', onWorker()),
      workload('Deployment', 'default/cache', onWorker({ volumes: [{ name: 'data', emptyDir: {} }] })),
      workload('DaemonSet', 'default/agent', onWorker()),
      pod('default/bare', onWorker()),
      pod('default/mirror', podSpec({}, { nodeName: 'worker-0' }), {
        annotations: { 'kubernetes.io/config.mirror': 'x' },
      }),
    );
    const before = await inDefault();
    const reasons = async (flags: string) =>
      (await h.json(1, maintain(`worker-0 ${flags}`.trim()))).errors.map(({ reason }) => reason).sort();
    const preview = await h.json<MaintainReport>(
      0,
      maintain('worker-0 --dry-run --force --delete-emptydir-data'),
    );
    expect([preview.nodes[0]?.pods.map((name) => name.split('-')[0]), await cordoned()]).toEqual([
      ['default/bare', 'default/cache', 'default/plain'],
      [],
    ]);
    expect(await reasons('')).toEqual(['EmptyDirData', 'UnmanagedPods']);
    expect(await reasons('--force')).toEqual(['EmptyDirData']);
    expect(await reasons('--delete-emptydir-data')).toEqual(['UnmanagedPods']);
    expect(await reasons('--force --delete-emptydir-data --no-ignore-daemonsets')).toEqual(['DaemonSetPods']);
    expect(await inDefault()).toEqual(before);
    await h.ok(maintain('worker-0 --force --delete-emptydir-data'));
    expect(
      (await inDefault()).filter((name) => before.includes(name)).map((name) => name.split('-')[0]),
    ).toEqual(['agent', 'mirror']);
  });

  test.each([
    ['', 77],
    ['--grace-period 5', 5],
  ])('with "%s" a pod gets %i seconds', async (flags, seconds) => {
    await plantRunning(pod('default/slow', onWorker({ terminationGracePeriodSeconds: 77 })));
    h.nodes.lingers = () => true;
    const { errors } = await h.json(
      1,
      maintain(`worker-0 --force --drain-timeout ${EXPIRY} ${flags}`.trim()),
    );
    expect(errors[0]?.message).toContain('default/slow');
    expect((await h.get<Pod>({ ...POD, namespace: 'default', name: 'slow' })).metadata).toMatchObject({
      deletionGracePeriodSeconds: seconds,
    });
  });
});

test('a kill in each phase is resumed there, and a command that succeeded is not run again', async () => {
  await plantRunning(pod('default/slow', podSpec({}, { nodeName: 'worker-0' })));
  const gate = `${folder}.go`;
  const command = maintain(
    'worker-0 --force',
    exec(`if [ ! -e ${gate} ]; then while kill -0 $PPID; do sleep 0.1; done; exit 1; fi`),
  );
  const killOnce = async (phase: string, reached: () => unknown) => {
    const running = h.tasd(command);
    await eventually(async () => (await phaseOf('worker-0')) === phase && reached());
    running.child.kill('SIGKILL');
    await running;
    await h.kubectl('delete lease tasd-maintain -n kube-system');
    expect([await phaseOf('worker-0'), await cordoned()]).toEqual([phase, ['worker-0']]);
  };
  h.nodes.lingers = () => true;
  await killOnce('Draining', () => [...h.nodes.pods.values()].some(isTerminating));
  h.nodes.lingers = () => false;
  await killOnce('Reconfiguring', () => runs().length === 1);
  await h.nodes.setReady('worker-0', false);
  h.cluster.plane.file(gate.split('/').at(-1) ?? '', '');
  await killOnce('Verifying', () => true);
  await h.nodes.setReady('worker-0', true);
  await h.ok(command);
  expect([runs().length, await cordoned()]).toEqual([2, []]);
});

test('the command does not outlive a killed run', async () => {
  const running = h.tasd(
    maintain('worker-0', [
      '--exec',
      `trap 'echo stopped > ${folder}.log' TERM; echo started; sleep 60 & wait`,
    ]),
  );
  await eventually(() => running.stderr().includes('started'));
  running.child.kill('SIGKILL');
  await expect.poll(runs, { timeout: 10_000 }).toEqual(['stopped']);
  await h.kubectl('delete lease tasd-maintain -n kube-system');
});

test('Ctrl-Z is declined, and SIGSTOP ends the command before the lock expires', async () => {
  const command = `trap 'echo stopped > ${folder}.log; exit 0' TERM; echo started; sleep 60 & wait`;
  const running = h.tasd(maintain('worker-0', ['--exec', command]));
  onTestFinished(() => void running.child.kill('SIGKILL'));
  await eventually(() => running.stderr().includes('started'));
  running.child.kill('SIGTSTP');
  await eventually(() => running.stderr().includes('cannot be suspended'));
  running.child.kill('SIGSTOP');
  // A pause counts as a suspension from 4 s on. The command may be ended sooner, if the lock was renewed long before.
  await Promise.all([expect.poll(runs, { timeout: 9000 }).toEqual(['stopped']), setTimeout(4500)]);
  running.child.kill('SIGCONT');
  expect(await running).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('tasd was suspended') as unknown,
  });
});

/** Flags for a command whose shell exits with 0 on SIGTERM, and leaves a process that ignores it and goes on logging. */
const stubborn = () => [
  '--exec',
  `trap 'exit 0' TERM; (trap '' TERM; for i in $(seq 300); do echo tick >> ${folder}.log; sleep 0.1; done) & echo started; wait`,
];

async function expectNoMoreTicks(): Promise<void> {
  const ticks = runs().length;
  await setTimeout(500);
  expect([ticks > 0, runs().length]).toEqual([true, ticks]);
}

test('a run that loses the API server has ended its command when the next takes the lock', async () => {
  const relay = await h.relay();
  const first = h.tasd(maintain('worker-0 -o json', stubborn()), relay.via);
  onTestFinished(() => void first.child.kill('SIGKILL'));
  await eventually(() => runs().length > 0);
  relay.handle = (exchange) => exchange.stall();
  await h.ok('maintain worker-0 --abort');
  await expectNoMoreTicks();
  const { code, stdout } = await first;
  expect([code, JSON.parse(stdout)]).toMatchObject([1, { errors: [{ reason: 'LockLost' }] }]);
});

test('an interrupted run ends all that its command started, and does not count the command as done', async () => {
  const running = h.tasd(maintain('worker-0', stubborn()));
  await eventually(() => runs().length > 0);
  running.child.kill('SIGINT');
  expect([(await running).code, await phaseOf('worker-0')]).toEqual([130, 'Reconfiguring']);
  await expectNoMoreTicks();
});

test('a dry run shows the kubelet fields that the command would get', async () => {
  const { nodes } = await h.json<MaintainReport>(0, maintain('worker-0 --dry-run'));
  expect((await h.ok(maintain(`${ALL} --dry-run`))).stdout).toMatch(
    /kubelet fields on worker-0, worker-1, worker-2:\n[^]*cpuManagerPolicy: static/,
  );
  await h.ok(maintain('worker-0'));
  expect(yaml.load(readFileSync(`${folder}.worker-0`, 'utf8'))).toEqual({
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    ...nodes[0]?.kubeletConfig,
  });
});

test("printed commands quote their values, and carry the run's cluster flags", async () => {
  await h.baseline.restore();
  const { kubeconfig } = await h.relay();
  const { context } = await h.json(3, 'status');
  const cluster = `--kubeconfig ${kubeconfig} --context ${context}`;
  const { stdout } = await h.exits(3, ['validate', '--kubelet-dir', '/fast disk', ...cluster.split(' ')]);
  expect(stdout).toContain("rm -f '/fast disk/cpu_manager_state' '/fast disk/memory_manager_state'\n");
  expect(stdout).toContain(`kubectl uncordon NODE ${cluster}\n`);
  const { clusters } = await h.json<{ clusters: StatusReport[] }>(3, `status --contexts ${context}`);
  expect(clusters[0]?.findings[0]?.hint).toContain(`"tasd deploy --wait --context ${context}"`);
  const { findings } = await runStatus({ config: { cluster: { kubeconfig, context } } });
  expect(findings[0]?.hint).toContain(`"tasd deploy --wait ${cluster}"`);
});

test('a fix that would harm a node is refused before any drain, and what cannot be checked is a warning', async () => {
  await h.ok('deploy api --wait');
  const zones = Array.from({ length: 9 }, (_, id) => ({ name: `node-${id}`, type: 'Node' }));
  const slice = (driver: string, nodeName: string) =>
    object('resource.k8s.io/v1', 'ResourceSlice', nodeName, {
      spec: { driver, nodeName, pool: { name: nodeName, generation: 1, resourceSliceCount: 1 } },
    });
  // Older control planes serve no ResourceSlices.
  const slices = (await h.api.discovery.find(h.api, slice('', '')))
    ? [slice('dra.cpu', 'worker-2'), slice('gpu.test', 'worker-0')]
    : [];
  await h.plant(topology('worker-1', { zones }), ...slices);
  // The harness resets only the kinds that every control plane serves.
  for (const each of slices) onTestFinished(() => h.delete(refOf(each)));
  const { errors } = await h.json(1, maintain(ALL));
  expect([errors, await cordoned(), runs()]).toMatchObject([
    [
      { reason: 'KubeletWouldNotStart', nodes: ['worker-1'] },
      ...(slices.length > 0 ? [{ reason: 'CpuDriver', nodes: ['worker-2'] }] : []),
    ],
    [],
    [],
  ]);

  const rule = (verbs: string, resources: string) => ({
    apiGroups: ['*'],
    verbs: verbs.split(' '),
    resources: resources.split(' '),
  });
  const documented = await h.asUserWith(
    rule('get create patch delete', 'leases'),
    rule('get list patch', 'nodes deployments'),
    rule('get', 'nodes/proxy configmaps'),
    rule('list delete', 'pods'),
    rule('create', 'pods/eviction'),
    rule('get list', 'daemonsets noderesourcetopologies'),
  );
  expect((await h.json(0, maintain('worker-0'), documented)).warnings).toEqual([
    expect.stringContaining('cannot count the NUMA zones of 1 node (worker-0)'),
  ]);

  if (slices.length === 0) return;
  const containers = [{ name: 'driver', image: 'mirror/driver', args: ['/dracpu'] }];
  const nodeSelector = { 'kubernetes.io/hostname': 'worker-2' };
  await h.plant(workload('DaemonSet', 'default/driver', { containers, nodeSelector }));
  expect((await h.json(1, maintain('worker-2'), documented)).errors).toMatchObject([{ reason: 'CpuDriver' }]);
});

test('a caching scheduler that can run only on the node does not keep it cordoned', async () => {
  const config = h.config({ scheduler: { nodeSelector: { 'kubernetes.io/hostname': 'worker-0' } } });
  await h.ok(`deploy --wait --sched-resync-period 5s -f ${config}`);
  await h.ok(maintain('worker-0'));
  expect(await cordoned()).toEqual([]);
});

test('without --exec it prints the steps and exits 3, and the rerun verifies and goes on', async () => {
  await h.kubectl('cordon worker-0');
  expect((await h.exits(3, 'maintain worker-0 worker-1')).stdout).toMatch(
    /worker-0 is drained[^]*cpuManagerPolicy: static[^]*cpu_manager_state/,
  );
  h.nodes.kubelets.configs.set('worker-0', ALIGNED);
  const { nodes } = await h.json<MaintainReport>(3, 'maintain worker-0 worker-1');
  expect(nodes.map(({ outcome }) => outcome)).toEqual(['completed', 'waiting']);
  // The first was cordoned beforehand.
  expect(await cordoned()).toEqual(['worker-0', 'worker-1']);
});

test('the first failure stops further nodes and leaves its own cordoned, until --abort', async () => {
  const { errors, nodes } = await h.json<MaintainReport>(1, maintain(ALL, exec('exit 7')));
  expect(errors).toMatchObject([
    {
      message: 'The --exec command exited with code 7 for worker-0.',
      hint: expect.stringContaining('tasd maintain worker-0 --abort') as unknown,
    },
  ]);
  expect([nodes.map(({ outcome }) => outcome), await cordoned()]).toEqual([
    ['failed', 'pending', 'pending'],
    ['worker-0'],
  ]);
  expect((await h.json(1, maintain('worker-1'))).errors).toMatchObject([{ reason: 'TooManyUnavailable' }]);
  await h.ok(`maintain ${ALL} --abort`);
  expect([await cordoned(), await phaseOf('worker-0')]).toEqual([[], undefined]);
});

test.each(['uncordoned', 'cordoned'])(
  'a node that has got pods again is drained anew before the command runs, when %s',
  async (state) => {
    await h.exits(1, maintain('worker-0', exec('false')));
    if (state === 'uncordoned') await h.kubectl('uncordon worker-0');
    await plantRunning(pod('default/late', podSpec({}, { nodeName: 'worker-0' })));
    expect((await h.json(1, maintain('worker-0'))).errors).toMatchObject([{ reason: 'UnmanagedPods' }]);
    expect([runs().length, await phaseOf('worker-0')]).toEqual([1, 'Draining']);
    const { nodes } = await h.json<MaintainReport>(0, maintain('worker-0 --force'));
    expect(nodes).toMatchObject([{ outcome: 'completed', pods: ['default/late'] }]);
  },
);

test('verifying outlasts a node that registers anew, while a second run waits', async () => {
  await h.ok('deploy rte --wait');
  const first = h.tasd(maintain('worker-0', ['--exec', 'true']));
  await eventually(() => first.stderr().includes('CPU manager policy'));
  const second = h.tasd(maintain('worker-0'));
  await eventually(() => second.stderr().includes('Waiting for the lock'));
  await h.delete({ ...NODE, name: 'worker-0' });
  await eventually(() => first.stderr().includes('not registered'));
  await h.nodes.add('worker-0', { kubelet: UNALIGNED });
  await eventually(async () => (await phaseOf('worker-0')) === 'Verifying');
  h.nodes.kubelets.configs.set('worker-0', ALIGNED);
  expect([(await first).code, (await second).code, runs(), await cordoned()]).toEqual([0, 0, [], []]);
});

test('nothing from the cluster is pasted into the command, and a newer record is refused', async () => {
  await h.nodes.add('odd', { kubelet: UNALIGNED });
  expect(
    (await h.exits(1, maintain('odd', ['--exec', "echo '$TASD_NODE' $TASD_NODE; false"]))).stderr,
  ).toContain('odd | $TASD_NODE odd\n');
  await h.edit(
    { ...NODE, name: 'odd' },
    { metadata: { annotations: { 'tasd/maintenance': '{"format":2}' } } },
  );
  expect((await h.json(1, maintain('odd'))).errors).toMatchObject([{ reason: 'NewerFormat' }]);
});
