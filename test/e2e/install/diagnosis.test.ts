import { expect, onTestFinished, test } from 'vitest';
import { valueAt } from '../../../src/base/data.js';
import { SERVICE_ACCOUNT } from '../../../src/kube/kinds.js';
import { refOf } from '../../../src/kube/objects.js';
import { eventually } from '../../cluster/processes.js';
import { ROOT } from '../../cluster/run.js';
import { Harness, refuses, RTE, RTE_NAMESPACE } from '../harness.js';
import { namespace, object, pod, podSpec, recordedFailure, workload } from '../objects.js';

const h = new Harness();

/** The one error of a deploy that must fail long before its deadline. */
async function failure(flags = '') {
  const { errors } = await h.json(1, `deploy rte --wait -T 90s ${flags}`);
  expect(errors).toHaveLength(1);
  return { ...errors[0], text: `${errors[0]?.message ?? ''} ${errors[0]?.hint ?? ''}` };
}

test.each([
  ['image-pull-not-found', 'ImagePull', /cannot be pulled: .*not found.*--image-registry/],
  ['image-pull-unreachable', 'ImagePull', /connection refused/],
  [
    'crash-loop',
    'CrashLoop',
    /exit code 255\): main.go:113\] failed to execute: error getting topology Manager Policy.*--previous/,
  ],
  ['failed-mount', 'FailedMount', /pod-resources is not a directory.*--kubelet-dir/],
  ['readiness-gate-false', 'ReadinessGate', /NodeTopologyUpdated is False/],
  ['readiness-gate-no-socket', 'ReadinessGate', /PodresourcesFetched is not set.*--kubelet-dir/],
])('%s fails early with its cause, its nodes and the fix', async (name, reason, text) => {
  h.nodes.fate = ({ spec }) => (spec?.nodeName === 'worker-1' ? recordedFailure(name) : 'run');
  expect(await failure('--updater-sync-period 100ms')).toMatchObject({
    reason,
    nodes: ['worker-1'],
    text: expect.stringMatching(text) as unknown,
  });
});

test("a wrong host path is named, although another volume's event came later", async () => {
  const { status, events } = recordedFailure('failed-mount');
  const message = 'MountVolume.SetUp failed for volume "kube-api-access" : failed to sync configmap cache';
  h.nodes.fate = () => ({ status, events });
  await h.ok('deploy rte');
  await eventually(
    async () => (await h.kubectl(`get events -n ${RTE_NAMESPACE}`)).split('FailedMount').length > 3,
  );
  // Events are listed by name.
  for (const [node, uid] of Object.entries(await h.podsByNode())) {
    const involvedObject = { kind: 'Pod', namespace: RTE_NAMESPACE, uid };
    const fields = { involvedObject, type: 'Warning', reason: 'FailedMount', message };
    await h.plant(object('v1', 'Event', `${RTE_NAMESPACE}/z-${node}`, fields));
  }
  expect((await failure()).text).toMatch(/pod-resources is not a directory.*--kubelet-dir/);
});

test('many nodes with one cause make one short error', async () => {
  await h.cluster.addWorkers(27, 3);
  h.nodes.fate = () => recordedFailure('crash-loop');
  await h.ok('deploy rte');
  await eventually(
    () => [...h.nodes.pods.values()].filter(({ status }) => status?.containerStatuses).length === 30,
  );
  const { nodes, text } = await failure();
  expect(nodes).toHaveLength(30);
  expect(text).toContain(
    'on 30 nodes (worker-0, worker-1, worker-2, worker-3, worker-4, worker-5, worker-6, worker-7, worker-8, worker-9 and 20 more)',
  );
});

test('one passing pull error is no failure', async () => {
  const { status, events } = recordedFailure('image-pull-unreachable');
  h.nodes.fate = () => ({ status, events: events.map((event) => ({ ...event, count: 1 })) });
  const running = h.tasd('deploy rte --wait -v 4');
  await eventually(() => /events\?watch=true.* 200/.test(running.stderr()));
  h.nodes.fate = () => 'run';
  expect((await running).code).toBe(0);
});

test('a pod whose own account lacks a right never turns ready, until a rerun restores the right', async () => {
  const config = h.config({
    rte: { patches: [{ target: { kind: 'Role' }, json: [{ op: 'remove', path: '/rules/1' }] }] },
  });
  const { errors } = await h.json(1, `deploy rte --wait -T 6s -f ${config}`);
  expect(errors).toMatchObject([{ reason: 'Timeout' }]);
  await h.ok('deploy rte --wait --reset-config');
});

test('Pod Security refusing the pods fails early, and no longer once the namespace allows them', async () => {
  await h.plant(namespace(RTE_NAMESPACE, { 'pod-security.kubernetes.io/enforce': 'baseline' }));
  expect(await failure()).toMatchObject({
    reason: 'PodSecurity',
    text: expect.stringMatching(/violates PodSecurity.*enforce=privileged/) as unknown,
  });
  await h.kubectl(
    `label --overwrite namespace ${RTE_NAMESPACE} pod-security.kubernetes.io/enforce=privileged`,
  );
  await h.ok('deploy rte --wait');
});

test("a quota refusing a DaemonSet's or a Deployment's pods fails early", async () => {
  for (const name of [RTE_NAMESPACE, 'tas-scheduler']) {
    await h.plant(
      namespace(name),
      object('v1', 'ResourceQuota', `${name}/none`, { spec: { hard: { pods: '0' } } }),
    );
    // A quota binds only once its controller has written its status.
    await eventually(() => refuses(h.api.previewApply(pod(`${name}/probe`)), 'exceeded quota'));
  }
  expect(await failure()).toMatchObject({
    reason: 'Quota',
    text: expect.stringContaining('exceeded quota: none') as unknown,
  });
  expect((await h.json(1, 'deploy scheduler --wait -T 90s')).errors).toMatchObject([{ reason: 'Quota' }]);
});

test('a quota that has room again a moment later fails no wait', async () => {
  const other = pod(`${RTE_NAMESPACE}/other`);
  await h.plant(namespace(RTE_NAMESPACE));
  await eventually(() => h.has({ ...SERVICE_ACCOUNT, namespace: RTE_NAMESPACE, name: 'default' }));
  await h.plant(
    other,
    object('v1', 'ResourceQuota', `${RTE_NAMESPACE}/one`, { spec: { hard: { pods: '1' } } }),
  );
  await eventually(() => refuses(h.api.previewApply(pod(`${RTE_NAMESPACE}/probe`)), 'exceeded quota'));
  const relay = await h.relay();
  let isTried = false;
  relay.handle = async (exchange) => {
    await exchange.forward();
    isTried ||= exchange.method === 'POST' && exchange.path.includes('/pods?');
  };
  const running = h.ok('deploy rte --wait --node-selector kubernetes.io/hostname=worker-0', relay.via);
  await eventually(() => isTried);
  await h.delete(refOf(other));
  await running;
});

test('a quota that stays full fails the wait before its deadline', async () => {
  const quota = object('v1', 'ResourceQuota', `${RTE_NAMESPACE}/one`, { spec: { hard: { pods: '1' } } });
  await h.plant(namespace(RTE_NAMESPACE), quota);
  await eventually(async () => valueAt(await h.get(refOf(quota)), ['status', 'hard']));
  expect(await failure()).toMatchObject({ reason: 'Quota' });
});

test('an unschedulable pod fails early', async () => {
  const config = h.config({
    rte: { resources: { requests: { cpu: 99 } }, nodeSelector: { 'kubernetes.io/hostname': 'worker-2' } },
  });
  expect(await failure(`-f ${config}`)).toMatchObject({
    reason: 'Unschedulable',
    nodes: ['worker-2'],
    text: expect.stringContaining('Insufficient cpu') as unknown,
  });
});

test('a NotReady node fails early, and --max-unready tolerates and lists it', async () => {
  await h.nodes.setReady('worker-2', false);
  h.nodes.fate = ({ spec }) => (spec?.nodeName === 'worker-2' ? 'hold' : 'run');
  expect(await failure()).toMatchObject({ reason: 'NodeNotReady', nodes: ['worker-2'] });
  await h.exits(1, 'deploy rte --wait --max-unready 33%');
  expect((await h.json(0, 'deploy rte --wait --max-unready 34%')).warnings).toEqual([
    expect.stringContaining('(worker-2): the node is NotReady'),
  ]);
  await h.ok('deploy rte --wait --max-unready 1 --updater-verbose 2');
  const upgraded = [...h.nodes.pods.values()].filter(({ spec }) =>
    spec?.containers[0]?.args?.includes('-v=2'),
  );
  expect(upgraded.map(({ spec }) => spec?.nodeName)).toEqual(
    expect.arrayContaining(['worker-0', 'worker-1']),
  );
});

test('a tolerated node whose new pod is broken stalls the rollout, and no other pod is replaced', async () => {
  await h.ok('deploy rte --wait');
  h.nodes.fate = ({ spec }) =>
    spec?.containers[0]?.args?.includes('-v=2') ? recordedFailure('crash-loop') : 'run';
  const { errors } = await h.json(1, 'deploy rte --wait --max-unready 1 --updater-verbose 2');
  expect(errors).toMatchObject([
    { reason: 'RolloutStalled' },
    { reason: 'CrashLoop', nodes: [expect.any(String)] },
  ]);
});

test('--max-unready does not count the pods of an edited template as good', async () => {
  await h.ok('deploy rte --wait');
  const daemonSet = `daemonset/${RTE.name} -n ${RTE.namespace ?? ''}`;
  await h.kubectl(`set image ${daemonSet} *=edited:1`);
  await h.kubectl(`rollout status ${daemonSet}`);
  h.nodes.fate = () => 'hold';
  const { errors } = await h.json(1, 'deploy rte --force-conflicts --wait --max-unready 1 --timeout 5s');
  expect(errors).toMatchObject([{ reason: 'Timeout' }]);
});

test('hints suit the workload, and name no pod that a rollback deletes', async () => {
  h.nodes.fate = () => 'hold';
  const extra = h.file(workload('DaemonSet', 'picky', podSpec({}, { nodeSelector: { pool: 'none' } })));
  expect((await failure(`--extra ${extra}`)).text).toMatch(
    /picky matches no node.* Check its node selector, affinity/,
  );
  h.nodes.fate = () => recordedFailure('crash-loop');
  const { hint } = await failure('--atomic');
  expect(hint).toBe('The rollback deletes the new pods; to look at them, run again without --atomic.');
});

test('a DaemonSet deleted during the wait is a failure', async () => {
  h.nodes.fate = () => 'hold';
  const running = h.tasd('deploy rte --wait');
  await eventually(() => running.stderr().includes('ready 0/3'));
  await h.delete(RTE);
  expect(await running).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('was deleted while tasd waited') as unknown,
  });
});

test('a paused Deployment fails the wait, with the way to resume it', async () => {
  await h.ok('deploy scheduler --wait');
  await h.kubectl('rollout pause deployment/topology-aware-scheduler -n tas-scheduler');
  expect((await h.exits(1, 'deploy scheduler --wait --sched-verbose 2')).stderr).toContain(
    'kubectl rollout resume',
  );
});

test('a server that demands a quota for critical pods fails early, with the way out', async () => {
  const { plane } = h.cluster;
  await plane.restartApiServer({
    'admission-control-config-file': `${ROOT}test/data/admission-critical-pods-need-quota.yaml`,
  });
  onTestFinished(() => plane.restartApiServer());
  expect(await failure()).toMatchObject({
    reason: 'Quota',
    text: expect.stringContaining('priorityClassName') as unknown,
  });
  await h.ok(`deploy rte --wait -f ${h.config({ rte: { priorityClassName: '' } })}`);
});

test('a wait does not pass the old pods of a workload with the strategy OnDelete', async () => {
  const agent = (image: string) =>
    h.file(
      workload('DaemonSet', 'default/agent', podSpec({ image }), { updateStrategy: { type: 'OnDelete' } }),
    );
  await h.ok(`deploy scheduler --wait --extra ${agent('agent:1')}`);
  const deploy = `deploy scheduler --wait --extra ${agent('agent:2')}`;
  expect((await h.json(1, deploy)).errors).toMatchObject([
    { reason: 'OldPods', message: expect.stringContaining('3 pods') as unknown },
  ]);
  await h.kubectl('delete pods -n default -l app=agent --wait=false');
  await h.ok(deploy);
});
