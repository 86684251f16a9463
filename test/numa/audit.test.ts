import { describe, expect, test } from 'vitest';
import { valueAt } from '../../src/base/data.js';
import type { AuditReport } from '../../src/check/audit.js';
import { ROOT } from '../cluster/run.js';
import { Harness } from './harness.js';
import { ALIGNING, NODE_NAME } from './machine.js';
import { podOf, runPod } from './pods.js';

const numa = new Harness();
const PODS = '/api/v1/namespaces/default/pods';

const cpus = (count: number) => ({ apps: [{ limits: { cpu: String(count), memory: '64Mi' } }] });
const measure = (code: number) => numa.json<AuditReport>(code, 'audit --measure -n default -T 3m');
const probes = async () =>
  (
    await numa.machine.client.send<{ items: object[] }>(
      'GET',
      '/api/v1/pods?labelSelector=app.kubernetes.io/name%3Dtasd-probe',
    )
  ).items;

/** What the process of a pod's container is told by the kernel, in the shape in which an audit reports it. */
async function ownStatus(name: string): Promise<object> {
  const pod = await numa.machine.client.send<object>('GET', `${PODS}/${name}`);
  const id = String(valueAt(pod, ['status', 'containerStatuses', 0, 'containerID'])).replace(/.*\//, '');
  const status = await numa.machine.run(
    `cat /proc/$(head -1 $(find /sys/fs/cgroup -type d -name ${id})/cgroup.procs)/status`,
  );
  const list = (key: string) => new RegExp(`${key}_allowed_list:\\s*(\\S+)`).exec(status)?.[1] ?? '';
  return {
    cpus: list('Cpus'),
    memoryZones: list('Mems')
      .split('-')
      .map((zone) => `node-${zone}`),
  };
}

async function expectMeasured(code: number, name: string, state: string, cpuZones: number): Promise<string> {
  const [workload] = (await measure(code)).workloads;
  expect(workload).toMatchObject({ name, state, measured: true, containers: [await ownStatus(name)] });
  expect(workload?.containers?.[0]?.cpuZones).toHaveLength(cpuZones);
  expect(await probes()).toEqual([]);
  return workload?.findings[0]?.message ?? '';
}

describe("audit --measure agrees with a container's own status", () => {
  test('for an aligned pod, also after runs that were interrupted and killed', async () => {
    await numa.configure(ALIGNING);
    const { metadata } = await runPod(numa.machine, cpus(2));
    for (const [signal, left] of [
      ['SIGINT', 0],
      ['SIGKILL', 1],
    ] as const) {
      const running = numa.machine.tasd('audit --measure');
      await expect.poll(probes, { timeout: 60_000, interval: 100 }).toHaveLength(1);
      running.child.kill(signal);
      await running;
      expect(await probes()).toHaveLength(left);
    }
    await expectMeasured(0, metadata.name, 'aligned', 1);
  });

  test('for a pod that the policy none has split', async () => {
    await numa.configure({ ...ALIGNING, topologyManagerPolicy: 'none', reservedSystemCPUs: '0-7' });
    const { metadata } = await runPod(numa.machine, cpus(2));
    expect(await expectMeasured(3, metadata.name, 'unaligned', 1)).toContain(
      'CPUs in node-1, and memory in node-0',
    );
  });

  test("for a DaemonSet's pod that lived through maintain, which its spec does not show", async () => {
    await numa.configure({
      cpuManagerPolicy: 'none',
      memoryManagerPolicy: 'None',
      topologyManagerPolicy: 'none',
    });
    const { client } = numa.machine;
    const [path, labels] = ['/apis/apps/v1/namespaces/default/daemonsets', { app: 'agent' }];
    const template = { metadata: { labels }, spec: podOf('', cpus(2), { hostNetwork: true }).spec };
    await client.send('POST', path, {
      apiVersion: 'apps/v1',
      kind: 'DaemonSet',
      metadata: { name: 'agent' },
      spec: { selector: { matchLabels: labels }, template },
    });
    try {
      const running = async () =>
        (
          await client.send<{ items: { metadata: { name: string } }[] }>(
            'GET',
            `${PODS}?fieldSelector=status.phase%3DRunning`,
          )
        ).items;
      await expect.poll(running, { timeout: 120_000 }).toHaveLength(1);
      await numa.json(0, ['maintain', NODE_NAME, '-T', '5m', '--exec', `${ROOT}docs/examples/align-node.sh`]);

      expect((await numa.json<AuditReport>(0, 'audit -n default')).workloads).toMatchObject([
        { state: 'aligned' },
      ]);
      const name = (await running())[0]?.metadata.name ?? '';
      // The CPU manager moves the container at its first reconciliation, up to 10 s after it starts. The memory stays.
      await expect.poll(() => ownStatus(name), { timeout: 120_000 }).not.toMatchObject({ cpus: '0-15' });
      const [{ workloads }, containers] = [await measure(3), [await ownStatus(name)]];
      expect(workloads).toMatchObject([
        { state: 'unaligned', findings: [{ reason: 'Misplaced' }], containers },
      ]);
    } finally {
      await client.send('DELETE', `${path}/agent`);
    }
  });
});
