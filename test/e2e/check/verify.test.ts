import { expect, test } from 'vitest';
import type { ExplainReport } from '../../../src/check/explain.js';
import type { VerifyReport } from '../../../src/check/verify.js';
import { lockRef } from '../../../src/engine/state/lock.js';
import { NODE } from '../../../src/kube/kinds.js';
import { condition } from '../../../src/kube/objects.js';
import type { Pod } from '../../../src/kube/types.js';
import type { ValidateReport } from '../../../src/prepare/validate.js';
import { findProbes } from '../../../src/stack/probes.js';
import { ALIGNED, UNALIGNED } from '../../cluster/kubelets.js';
import { probeCpus, probeStatus } from '../../cluster/probes.js';
import { eventually } from '../../cluster/processes.js';
import { isUpdaterPod } from '../../cluster/programs-in-pods.js';
import { Harness } from '../harness.js';
import { guaranteed, namespace, object, pod, podSpec } from '../objects.js';

const h = new Harness({ workers: 2 });
const DEPLOY = 'deploy --wait --updater-sync-period 1s';

/** Each node's outcome, with the first link that does not hold. */
async function verdicts(code: number, flags = ''): Promise<string[]> {
  const { nodes } = await h.json<VerifyReport>(code, `verify ${flags}`);
  expect(await findProbes(h.api)).toEqual([]);
  return nodes.map(({ name, outcome, checks }) =>
    [name, outcome, ...checks.filter(({ message }) => message).map((each) => each.name)].join(' '),
  );
}

test('by default one node of each pool and policy is tried, with a pod that suits the node and the mirror', async () => {
  const wholeCores = { ...ALIGNED, cpuManagerPolicyOptions: { 'full-pcpus-only': 'true' } };
  await h.nodes.add('gpu-0', {
    labels: { pool: 'gpu' },
    taints: [{ key: 'gpu', effect: 'NoSchedule' }],
    kubelet: wholeCores,
  });
  await h.nodes.add('plain-0', { kubelet: UNALIGNED });
  await h.edit({ ...NODE, name: 'worker-0' }, { spec: { unschedulable: true } });
  const pools = { gpu: { nodeSelector: { pool: 'gpu' }, tolerations: [{ operator: 'Exists' }] }, rest: {} };
  await h.ok(
    `${DEPLOY} -f ${h.config({ pools, images: { registry: 'mirror.test/numa', pullSecrets: ['login'] } })}`,
  );
  const seen = new Map<string | undefined, Pod>();
  h.nodes.fate = (each) => {
    if (probeCpus(each)) seen.set(each.spec?.nodeName, each);
    return undefined;
  };

  expect(await verdicts(3)).toEqual(['gpu-0 aligned', 'plain-0 misaligned cpus', 'worker-1 aligned']);
  expect(seen.get('gpu-0')?.spec).toMatchObject({
    preemptionPolicy: 'Never',
    imagePullSecrets: [{ name: 'login' }],
    containers: [
      { image: 'mirror.test/numa/e2e-test-images/busybox:1.36.1-1', resources: { limits: { cpu: '2' } } },
    ],
  });
  h.nodes.kubelets.configs.set('gpu-0', { ...wholeCores, cpuManagerPolicyOptions: undefined });
  h.nodes.fate = (each) => (probeCpus(each) ? { status: probeStatus(each, wholeCores) } : undefined);
  expect(await verdicts(0, '--pool gpu')).toEqual(['gpu-0 aligned']);
});

test('it names the link that breaks, and passes nothing that it could not try', async () => {
  await Promise.all([
    h.nodes.add('full-0', { status: { allocatable: { cpu: '900m', memory: '1Gi', pods: '110' } } }),
    h.cluster.addWorkers(2, 2),
  ]);
  await h.ok(DEPLOY);
  await h.edit({ ...NODE, name: 'worker-0' }, { spec: { unschedulable: true } });
  h.nodes.fate = (each) => {
    if (each.spec?.nodeName === 'worker-1' && isUpdaterPod(each)) return 'idle';
    if (!probeCpus(each)) return undefined;
    // This probe has reported, and its last container is slow to start.
    if (each.spec?.nodeName === 'worker-1')
      return { status: { ...probeStatus(each, ALIGNED), phase: 'Pending' } };
    return each.spec?.nodeName === 'worker-2'
      ? { status: { phase: 'Failed', reason: 'TopologyAffinityError' } }
      : 'hold';
  };
  expect(await verdicts(3, '--all -T 20s')).toEqual([
    'full-0 unproven scheduled',
    'worker-0 unproven scheduled',
    'worker-1 misaligned published',
    'worker-2 misaligned admitted',
    'worker-3 unproven admitted',
  ]);
  expect(await verdicts(1, 'worker-0')).toEqual(['worker-0 unproven scheduled']);
});

test('a quota that refuses the probe is not put down to missing rights', async () => {
  await h.ok(DEPLOY);
  await h.plant(
    namespace('tight'),
    object('v1', 'ResourceQuota', 'tight/none', { spec: { hard: { pods: '0' } } }),
  );
  await h.kubectl([
    'patch',
    'quota/none',
    '-n',
    'tight',
    '--subresource=status',
    '--type=merge',
    '-p',
    JSON.stringify({ status: { hard: { pods: '0' }, used: { pods: '0' } } }),
  ]);
  const { nodes } = await h.json<VerifyReport>(1, 'verify -n tight');
  expect(nodes[0]?.checks[0]?.hint).toMatch(/^Raise the ResourceQuota.*verify -n NAMESPACE/);
});

test('nothing is left after Ctrl-C, and the next verify or remove clears up after a kill', async () => {
  expect((await h.json(1, 'verify')).errors).toMatchObject([{ reason: 'NoScheduler' }]);
  await h.ok(DEPLOY);
  const cutOff = async (signal: NodeJS.Signals) => {
    h.nodes.fate = (each) => (probeCpus(each) ? 'hold' : undefined);
    const running = h.tasd('verify --all');
    await eventually(async () => (await findProbes(h.api)).length === 3);
    running.child.kill(signal);
    const { code } = await running;
    h.nodes.fate = () => undefined;
    // The expiry of a killed run's lock has a test of its own.
    if (code === null) await h.delete(lockRef());
    return [code, (await findProbes(h.api)).length];
  };
  expect([await cutOff('SIGINT'), await cutOff('SIGKILL')]).toEqual([
    [130, 0],
    [null, 3],
  ]);
  expect(await verdicts(0)).toEqual(['worker-0 aligned']);
  await cutOff('SIGKILL');
  await h.ok('remove');
  await h.expectOnly([]);
});

test("explain counts the pods on a node, and quotes the scheduler's word on a Pending one", async () => {
  await h.ok(DEPLOY);
  const busy = podSpec({ resources: { requests: { cpu: '14' } } });
  await h.plant(...[0, 1].map((n) => pod(`default/busy-${n}`, { ...busy, nodeName: `worker-${n}` })));
  await h.plant(
    pod('default/waiting', podSpec(guaranteed('4'), { schedulerName: 'topology-aware-scheduler' })),
  );
  await eventually(() => condition(h.nodes.pods.get('default/waiting') ?? pod('none'), 'PodScheduled'));
  const { nodes, notes } = await h.json<ExplainReport>(3, 'explain pod/waiting');
  expect([nodes[0], notes[0]]).toMatchObject([
    { fits: true, admitted: true, eligible: false },
    expect.stringMatching(/^The scheduler says: .*Insufficient cpu/),
  ]);
});

test("validate holds the config that its fix would give to the kubelet's rules", async () => {
  h.nodes.kubelets.configs.set('worker-0', {
    ...UNALIGNED,
    topologyManagerPolicyOptions: { misspelt: 'true' },
  });
  const { errors } = await h.json<ValidateReport>(3, 'validate');
  expect(errors.filter(({ reason }) => reason === 'KubeletWouldNotStart')).toMatchObject([
    { node: 'worker-0' },
  ]);
});

test("an extra's own affinity is blamed for its having no node", async () => {
  const { errors } = await h.json(1, 'deploy rte --wait --extra test/data/inputs/extra-own-affinity.yaml');
  expect(errors.map(({ message, hint }) => `${message} ${hint}`)).toEqual([
    expect.stringMatching(/^(?!.*--node-selector).*its own node affinity: example\.com\/accel/),
  ]);
});
