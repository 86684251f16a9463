import { describe, expect, test } from 'vitest';
import { CONFIG_MAP, NODE, SECRET } from '../../../src/kube/kinds.js';
import { refOf } from '../../../src/kube/objects.js';
import type { Pod, Workload } from '../../../src/kube/types.js';
import type { Fate } from '../../cluster/nodes.js';
import { eventually } from '../../cluster/processes.js';
import { actions, Harness, RTE, RTE_NAMESPACE } from '../harness.js';
import { recordedFailure } from '../objects.js';

const h = new Harness({ workers: 10 });
const CANARY = '--updater-verbose 9 --canary-soak 500ms --canary';
const isNew = ({ spec }: Pod) => spec?.containers[0]?.args?.includes('-v=9') ?? false;
const onNewVersion = () =>
  [...h.nodes.pods.values()]
    .filter(isNew)
    .flatMap(({ spec }) => spec?.nodeName ?? [])
    .sort();
const newPodsGet = (fate: Fate) => (h.nodes.fate = (pod) => (isNew(pod) ? fate : 'run'));

async function replacedSince(before: Record<string, unknown>, namespace?: string): Promise<string[]> {
  const now = await h.podsByNode(namespace);
  return Object.keys(before)
    .filter((node) => now[node] !== before[node])
    .sort();
}

async function dropLock(): Promise<void> {
  await h.kubectl('delete lease tasd-lock -n kube-system');
}

test('a bad canary on 1 of 10 nodes is undone, config included, and the other nine pods are untouched', async () => {
  const old = `rte --rte-config-file ${h.file('podExclude: []')}`;
  await h.ok(`deploy ${old} --wait`);
  const before = await h.podsByNode();
  newPodsGet(recordedFailure('crash-loop'));
  const report = await h.json(1, `deploy rte --rte-config-file ${h.file('bad: yes')} ${CANARY} 1`);
  expect(report).toMatchObject({
    errors: [{ reason: 'CrashLoop', nodes: ['worker-0'] }],
    rollback: { ok: true },
  });
  expect([await replacedSince(before), onNewVersion(), [...h.nodes.doubled]]).toEqual([['worker-0'], [], []]);
  expect((await h.get({ ...CONFIG_MAP, namespace: RTE_NAMESPACE, name: 'rte-config' })).data).toEqual({
    'config.yaml': 'podExclude: []',
  });
  await h.ok(`diff ${old}`);
  await h.ok('status --wait');
});

test('a canary deletes no pod before the controller has seen the new template', async () => {
  await h.ok('deploy rte --wait');
  const before = await h.podsByNode();
  const { running } = await h.cluster.plane.withControllersPaused(async () => {
    const running = h.tasd(`deploy rte ${CANARY} 1`);
    await eventually(() => running.stderr().includes('not yet seen by its controller'));
    expect(await replacedSince(before)).toEqual([]);
    return { running };
  });
  expect((await running).code).toBe(0);
});

test('a good canary is promoted only after it has proved itself, and ends as a plain deploy would', async () => {
  await h.ok('deploy rte --wait --canary 1');
  await h.label('worker-9', { pool: 'other' });
  for (let index = 0; index < 9; index++) await h.label(`worker-${index}`, { pool: 'numa' });
  const before = await h.podsByNode();
  newPodsGet('hold');
  const running = h.tasd(`deploy rte --node-selector pool=numa -o json ${CANARY} 20%`);
  await eventually(() => onNewVersion().join() === 'worker-0,worker-1');
  expect(await replacedSince(before)).toEqual(['worker-0', 'worker-1']);
  newPodsGet('run');
  const { code, stdout } = await running;
  expect([code, ...actions(JSON.parse(stdout) as never).slice(-2)]).toEqual([
    0,
    `configured DaemonSet ${RTE.name}`,
    'deleted NodeResourceTopology worker-9',
  ]);
  await eventually(() => onNewVersion().length === 9);
  expect([(await h.get<Workload>(RTE)).spec.updateStrategy?.type, [...h.nodes.doubled]]).toEqual([
    'RollingUpdate',
    [],
  ]);
  await h.ok('diff rte --updater-verbose 9 --node-selector pool=numa');
});

test('a promoted canary is over, even if its rollout fails, so the next one goes back only to it', async () => {
  await h.ok('deploy rte --wait');
  h.nodes.fate = (pod) =>
    isNew(pod) && pod.spec?.nodeName === 'worker-9' ? recordedFailure('crash-loop') : 'run';
  await h.exits(1, `deploy rte -f ${h.config({ updater: { maxUnavailable: '100%' } })} ${CANARY} 1`);
  h.nodes.fate = ({ spec }) =>
    spec?.containers[0]?.args?.includes('-v=7') ? recordedFailure('crash-loop') : 'run';
  await h.kubectl(`rollout status -n ${RTE_NAMESPACE} daemonset/${RTE.name}`);
  const before = await h.podsByNode();
  await h.exits(1, 'deploy rte --reset-config --updater-verbose 7 --canary 1');
  expect([await replacedSince(before), onNewVersion().length]).toEqual([['worker-0'], 10]);
});

test('a canary that turns ready and then falls over is undone', async () => {
  await h.ok('deploy rte --wait');
  const running = h.tasd(`deploy rte ${CANARY} 1 --canary-soak 1m`);
  await eventually(() => running.stderr().includes('watching that it stays so'));
  newPodsGet(recordedFailure('crash-loop'));
  expect(await running).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/did not stay healthy[^]*Rolled back/) as unknown,
  });
});

test('an NFD canary that is ready but publishes nothing is undone', async () => {
  await h.ok('deploy nfd --wait --updater-sync-period 1s');
  const before = await h.podsByNode('tas-nfd');
  newPodsGet('idle');
  expect((await h.json(1, `deploy nfd --updater-sync-period 100ms ${CANARY} 1`)).errors).toMatchObject([
    { reason: 'NothingPublished' },
  ]);
  expect([await replacedSince(before, 'tas-nfd'), (await h.topologies()).length]).toEqual([['worker-0'], 10]);
});

test("every node's error is reported when pods cannot be replaced", async () => {
  await h.ok('deploy rte --wait');
  const relay = await h.relay();
  relay.handle = (exchange) =>
    exchange.method === 'DELETE' && exchange.path.includes('/pods/')
      ? exchange.answer(403, { kind: 'Status', message: 'no' })
      : exchange.forward();
  const { errors } = await h.json(1, `deploy rte ${CANARY} 3`, relay.via);
  expect(errors.flatMap(({ nodes }) => nodes).sort()).toEqual(['worker-0', 'worker-1', 'worker-2']);
  await h.ok('diff rte');
});

async function killCanary(): Promise<void> {
  newPodsGet('hold');
  const running = h.tasd(`deploy rte ${CANARY} 1`);
  await eventually(() => onNewVersion().length === 1);
  running.child.kill('SIGKILL');
  await running;
  await dropLock();
}

test.each([
  ['finishes', 'run', 0, 10],
  ['undoes', recordedFailure('crash-loop'), 1, 0],
] as const)(
  'after a kill, status shows the canary and a rerun %s it',
  async (_name, fate, code, upgraded) => {
    await h.ok('deploy rte --wait');
    await killCanary();
    expect((await h.exits(3, 'status')).stdout).toContain(
      'A canary of rte on 1 node (worker-0) is unfinished',
    );
    const backup = refOf({ ...SECRET, namespace: 'kube-system', name: 'tasd-rte-canary' });
    expect(await h.has(backup)).toBe(true);
    newPodsGet(fate);
    await h.exits(code, `deploy rte ${CANARY} 1`);
    expect(await h.has(backup)).toBe(false);
    expect(onNewVersion()).toHaveLength(upgraded);
    await h.ok(code === 0 ? 'diff rte --updater-verbose 9' : 'diff rte');
    // The installed config is the one that runs, and not that of the killed run.
    await h.ok('diff --reuse-config');
    await h.ok('status --wait');
  },
);

test('a killed canary is not handed over, and its config reaches no other node untried', async () => {
  await h.ok('deploy --wait');
  const before = await h.podsByNode();
  await killCanary();
  expect((await h.json(1, 'remove --orphan')).errors).toMatchObject([{ reason: 'UnfinishedCanary' }]);
  await h.ok('deploy scheduler --sched-verbose 2');
  expect((await h.ok('config get rte')).stdout).not.toContain('verbose: 9');

  newPodsGet(recordedFailure('crash-loop'));
  expect((await h.json(1, 'deploy rte --updater-verbose 9')).rollback).toMatchObject({ ok: true });
  await h.ok('deploy --reuse-config --wait');
  expect([await replacedSince(before), onNewVersion()]).toEqual([['worker-0'], []]);
});

describe("an autoscaler takes the canary's node away", () => {
  const disrupt = (name: string) =>
    h.edit(
      { ...NODE, name },
      { spec: { taints: [{ key: 'karpenter.sh/disrupted', effect: 'NoSchedule' }] } },
    );

  async function startTrial(flags: string) {
    await h.ok('deploy rte --wait');
    const before = await h.podsByNode();
    const running = h.tasd(`deploy rte --updater-verbose 9 ${flags}`);
    await eventually(() => onNewVersion().includes('worker-0'));
    return { before, running };
  }

  test('during the soak, and a good version is tried on the next node', async () => {
    const { running } = await startTrial('--canary 1 --canary-soak 4s');
    await eventually(() => running.stderr().includes('watching that it stays so'));
    await h.delete({ ...NODE, name: 'worker-0' });
    await eventually(() => running.stderr().includes('worker-0 is leaving'));
    await h.kubectl('delete pod -A --field-selector spec.nodeName=worker-0 --wait=false');
    const { code, stderr } = await running;
    expect([code, onNewVersion().length], stderr).toEqual([0, 9]);
    expect(stderr).toMatch(/on worker-1 instead[^]*canary is healthy/);
  });

  test('before it has shown anything, and a bad version fails on the next node and is undone', async () => {
    h.nodes.fate = (pod) =>
      isNew(pod) ? (pod.spec?.nodeName === 'worker-0' ? 'hold' : recordedFailure('crash-loop')) : 'run';
    const { before, running } = await startTrial('--canary 1 -o json');
    await disrupt('worker-0');
    expect(JSON.parse((await running).stdout)).toMatchObject({
      errors: [{ reason: 'CrashLoop', nodes: ['worker-1'] }],
      rollback: { ok: true },
    });
    expect(await replacedSince(before)).toEqual(['worker-0', 'worker-1']);
    await expect.poll(onNewVersion).toEqual([]);
    await h.ok('status --wait');
  });
});
