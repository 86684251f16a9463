import { setTimeout } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import type { StatusReport } from '../../../src/check/status.js';
import type { ChangeReport } from '../../../src/install/pipeline/report.js';
import { CONFIG_MAP, DEPLOYMENT, NODE, ROLE, TOPOLOGY } from '../../../src/kube/kinds.js';
import { isTrue, type Ref, refOf } from '../../../src/kube/objects.js';
import type { Pod, Role, Workload } from '../../../src/kube/types.js';
import { ALIGNED, UNALIGNED } from '../../cluster/kubelets.js';
import { eventually } from '../../cluster/processes.js';
import { actions, API_OBJECTS, changes, Harness, NFD, RTE, RTE_NAMESPACE, SCHEDULER } from '../harness.js';
import { configMap, object, recordedFailure, topology } from '../objects.js';

const h = new Harness({ workers: 2 });
const NFD_FAST = 'nfd --updater-sync-period 1s';
const isNew = ({ spec }: Pod) => spec?.containers[0]?.args?.includes('-v=9') ?? false;
const versions = async () => (await h.api.list(TOPOLOGY)).map(({ metadata }) => metadata.uid);
const argsOf = async (ref: Ref) => (await h.get<Workload>(ref)).spec.template.spec.containers[0]?.args;

describe("success is about this run's work", () => {
  test('an NFD that turns Ready and then breaks is rolled back, although the old NRTs are there', async () => {
    await h.ok(`deploy ${NFD_FAST} --wait`);
    const before = await versions();
    h.nodes.fate = (pod) => (isNew(pod) ? 'idle' : 'run');
    const running = h.tasd(`deploy ${NFD_FAST} --updater-verbose 9 --atomic -o json`);
    await eventually(
      () => [...h.nodes.pods.values()].filter((pod) => isNew(pod) && isTrue(pod, 'Ready')).length === 2,
    );
    await setTimeout(1000);
    h.nodes.fate = (pod) => (isNew(pod) ? recordedFailure('crash-loop') : 'run');
    expect(JSON.parse((await running).stdout)).toMatchObject({
      errors: [{ reason: 'CrashLoop' }],
      rollback: { ok: true },
    });
    expect(await versions()).toEqual(before);
  });

  test('without fingerprints a new pod is still seen to write, and no NRT is deleted for that', async () => {
    const deploy = `deploy ${NFD_FAST} --updater-pfp-enable=false --wait`;
    await h.ok(deploy);
    const before = await versions();
    await h.ok(`${deploy} --updater-verbose 9 --canary 1 --canary-soak 0`);
    expect(await versions()).toEqual(before);
    expect(JSON.stringify(await h.api.list(TOPOLOGY))).not.toContain('tasd/awaits');
    const relay = await h.relay();
    await h.ok(`${deploy} --updater-verbose 9`, relay.via);
    expect(relay.writes).toEqual([]);
  });

  test('maintain returns a node only once its new NFD pod has written', async () => {
    h.nodes.kubelets.configs.set('worker-0', UNALIGNED);
    await h.ok(`deploy ${NFD_FAST} --wait`);
    h.nodes.kubelets.configs.set('worker-0', ALIGNED);
    await h.ok('maintain worker-0 --always --exec true');
    h.nodes.fate = () => 'idle';
    const { errors } = await h.json(1, 'maintain worker-0 --always --exec true');
    expect(errors).toMatchObject([{ reason: 'NothingPublished' }]);
    expect((await h.get({ ...NODE, name: 'worker-0' })).spec).toMatchObject({ unschedulable: true });
  });

  test('"kubectl rollout undo" during the wait is a failure', async () => {
    await h.ok('deploy rte --wait');
    h.nodes.fate = (pod) => (isNew(pod) ? 'hold' : 'run');
    const running = h.tasd('deploy rte --wait --updater-verbose 9 -o json');
    await eventually(() => [...h.nodes.pods.values()].some(isNew));
    await h.kubectl(`rollout undo daemonset/${RTE.name} -n ${RTE_NAMESPACE}`);
    expect(JSON.parse((await running).stdout)).toMatchObject({ errors: [{ reason: 'ChangedMeanwhile' }] });

    // Now kubectl owns the args, and a rollback must bring them back all the same.
    await h.ok('deploy rte --wait');
    const args = await argsOf(RTE);
    h.nodes.fate = ({ metadata }) =>
      metadata.namespace === NFD.namespace ? recordedFailure('crash-loop') : 'run';
    expect((await h.json(1, 'deploy nfd --replace-updater --atomic')).rollback).toMatchObject({ ok: true });
    expect(await argsOf(RTE)).toEqual(args);
    await h.ok('diff rte');
  });

  test('replicas need a leader, and keep their rights until they are replaced', async () => {
    h.nodes.fate = () => 'idle';
    const running = h.tasd('deploy scheduler -R 2 --wait -o json');
    await eventually(() => running.child.exitCode ?? running.stderr().includes('no leader yet'));
    expect(running.child.exitCode).toBeNull();
    h.nodes.fate = () => 'run';
    expect(JSON.parse((await running).stdout)).toMatchObject({
      ok: true,
      warnings: [expect.stringContaining('No updater runs')],
    });

    h.nodes.fate = ({ spec }) =>
      spec?.containers[0]?.args?.includes('-v=9') ? recordedFailure('image-pull-not-found') : 'run';
    const role = refOf({ ...ROLE, namespace: SCHEDULER.namespace, name: `${SCHEDULER.name}-leader-elect` });
    const leases = async () =>
      (await h.get<Role>(role)).rules?.flatMap(({ resourceNames = [] }) => resourceNames);
    await h.exits(1, 'deploy scheduler -R 2 --sched-leader-elect-resource other --sched-verbose 9');
    expect(await leases()).toEqual(['other', 'nrtmatch-scheduler']);
    expect(actions(await h.json(1, 'deploy scheduler --sched-verbose 9'))).toContain(
      `skipped Role ${role.name}`,
    );
    await h.ok('deploy scheduler -R 2 --sched-leader-elect-resource other');
    expect(await leases()).toEqual(['other']);
    await h.ok('deploy scheduler');
    expect(await h.has(role)).toBe(false);
  });

  test('with the inventories deleted, every command finds the objects by their marks', async () => {
    const forget = () => h.kubectl('delete configmap tasd-scheduler -n kube-system');
    const extra = `--extra ${h.file(object('scheduling.k8s.io/v1', 'PriorityClass', 'high', { value: 9 }))}`;
    h.nodes.fate = () => recordedFailure('crash-loop');
    await h.ok(`deploy scheduler ${extra}`);
    await forget();
    const { findings } = await h.json<StatusReport>(3, 'status');
    expect(findings.map(({ reason }) => reason)).toEqual(
      expect.arrayContaining(['LostInventory', 'NotReady']),
    );
    h.nodes.fate = () => 'run';
    await h.ok(`deploy scheduler ${extra} -f ${h.config({ scheduler: { namespace: 'moved' } })}`);
    await eventually(async () => (await h.names(DEPLOYMENT)).length === 1);
    await forget();
    await h.ok('remove scheduler');
    await h.expectOnly(API_OBJECTS);
  });

  test('a cache over NRTs without fingerprints fails deploy and status', async () => {
    const deploy = 'deploy --sched-resync-period 5s --node-selector kubernetes.io/hostname=worker-0';
    await h.ok(deploy);
    await h.plant(topology('worker-1'));
    expect((await h.json(1, deploy)).errors).toMatchObject([
      { reason: 'NoFingerprints', nodes: ['worker-1'] },
    ]);
    expect((await h.json<StatusReport>(3, 'status')).findings).toContainEqual(
      expect.objectContaining({ reason: 'NoFingerprints', node: 'worker-1' }),
    );
  });
});

describe('the way back', () => {
  test('leaves a "kubectl scale" that was made meanwhile', async () => {
    await h.ok('deploy scheduler --wait');
    h.nodes.fate = (pod) => (isNew(pod) ? 'hold' : 'run');
    const running = h.tasd('deploy scheduler --sched-verbose 9 --atomic');
    await eventually(() => [...h.nodes.pods.values()].some(isNew));
    await h.kubectl(`scale deployment/${SCHEDULER.name} -n tas-scheduler --replicas 2`);
    running.child.kill('SIGINT');
    expect((await running).stderr).toContain('Rolled back');
    expect([(await h.get<Workload>(SCHEDULER)).spec.replicas, (await argsOf(SCHEDULER))?.at(-1)]).toEqual([
      2,
      '-v=4',
    ]);
  });

  test('reports a workload that it could not restore', async () => {
    const deploy = (key: string) => `deploy rte --extra ${h.file(configMap('shared', { key }))}`;
    await h.ok(`${deploy('old')} --wait`);
    h.nodes.fate = (pod) => (isNew(pod) ? 'hold' : 'run');
    const running = h.tasd(`${deploy('new')} --updater-verbose 9 --atomic -o json`);
    await eventually(() => [...h.nodes.pods.values()].some(isNew));
    await h.delete({ ...CONFIG_MAP, namespace: RTE_NAMESPACE, name: 'shared' });
    await h.plant(configMap(`${RTE_NAMESPACE}/shared`));
    running.child.kill('SIGINT');
    const { rollback = { ok: true, objects: [] } } = JSON.parse((await running).stdout) as ChangeReport;
    expect([rollback.ok, ...changes(rollback)]).toEqual([
      false,
      'failed ConfigMap shared',
      `skipped DaemonSet ${RTE.name}`,
    ]);
  });

  test('of a canary holds large extras too', async () => {
    const deploy = (fill: string) =>
      `rte --extra ${h.file(...['a', 'b'].map((name) => configMap(name, { key: fill.repeat(600_000) })))}`;
    await h.ok(`deploy ${deploy('x')} --wait`);
    h.nodes.fate = (pod) => (isNew(pod) ? recordedFailure('crash-loop') : 'run');
    expect(await h.json(1, `deploy ${deploy('y')} --updater-verbose 9 --canary 1`)).toMatchObject({
      errors: [{ reason: 'CrashLoop' }],
      rollback: { ok: true },
    });
    await h.ok(`diff ${deploy('x')}`);
  });
});

test('pods whose DaemonSet was deleted still count as an updater', async () => {
  await h.ok('deploy rte --wait');
  const orphan = (ref: Ref) =>
    h.kubectl(`delete daemonset/${ref.name} -n ${ref.namespace ?? ''} --cascade=orphan`);
  await orphan(RTE);
  expect((await h.json(1, 'deploy nfd')).errors).toMatchObject([{ reason: 'UpdaterInstalled' }]);
  await h.ok(`deploy ${NFD_FAST} --replace-updater --wait`);
  await orphan(NFD);
  await h.ok('remove nfd');
  await h.expectOnly(API_OBJECTS);
  expect([...h.nodes.doubled]).toEqual([]);
});
