import { describe, expect, test } from 'vitest';
import type { VerifyReport } from '../../src/check/verify.js';
import { findProbes } from '../../src/stack/probes.js';
import { TOPOLOGIES } from '../cluster/programs-in-pods.js';
import { Harness } from './harness.js';
import { ALIGNING, NODE_NAME } from './machine.js';
import { runPod } from './pods.js';

const numa = new Harness();

/** The node's proof, with the first link that does not hold. */
async function verify(code: number) {
  const { nodes } = await numa.json<VerifyReport>(code, 'verify');
  return { ...nodes[0], broken: nodes[0]?.checks.find(({ ok }) => !ok) };
}

function misaligned(name: string, words: string) {
  return {
    outcome: 'misaligned',
    broken: { name, ok: false, message: expect.stringContaining(words) as string },
  };
}

describe('verify proves alignment', () => {
  test('under single-numa-node, and leaves no probe behind', async () => {
    await numa.configure(ALIGNING);
    expect(await verify(0)).toMatchObject({ outcome: 'aligned', zone: 'node-0', cpus: '2', notes: [] });
    expect(await findProbes(numa.machine.plane.api)).toEqual([]);
  });

  test('with a whole core under full-pcpus-only, in the second zone when the first is reserved', async () => {
    const cpuManagerPolicyOptions = { 'full-pcpus-only': 'true' };
    await numa.configure({ ...ALIGNING, reservedSystemCPUs: '0-7', cpuManagerPolicyOptions });
    expect(await verify(0)).toMatchObject({ outcome: 'aligned', zone: 'node-1', cpus: '8-9' });
  });
});

describe('verify finds a node misaligned', () => {
  test('when a default kubelet pins nothing', async () => {
    await numa.configure({});
    expect(await verify(3)).toMatchObject(misaligned('cpus', 'may run on 0-15'));
  });

  test('when the CPUs are pinned and the memory is not', async () => {
    await numa.configure({ ...ALIGNING, memoryManagerPolicy: 'None', reservedMemory: undefined });
    expect(await verify(3)).toMatchObject(misaligned('memory', 'may come from the zones 0-1'));
  });

  test('when the policy none takes the CPUs from one zone and the memory from the other', async () => {
    await numa.configure({ ...ALIGNING, topologyManagerPolicy: 'none', reservedSystemCPUs: '0-7' });
    expect(await verify(3)).toMatchObject(misaligned('memory', 'CPUs are in node-1'));
  });

  test('when best-effort splits the CPUs between the zones', async () => {
    // Zone 0 has one free CPU, and the probe needs two. Zone 1 has less free memory than the probe needs.
    const totalKi = Number(
      await numa.machine.run("awk '/MemTotal/ { print $4 }' /sys/devices/system/node/node1/meminfo"),
    );
    const memory = `${totalKi - (128 + 16) * 1024}Ki`;
    await numa.configure({
      ...ALIGNING,
      topologyManagerPolicy: 'best-effort',
      cpuManagerPolicyOptions: { 'full-pcpus-only': 'true' },
      reservedSystemCPUs: '0-6',
      systemReserved: { memory },
      reservedMemory: [...ALIGNING.reservedMemory, { numaNode: 1, limits: { memory } }],
    });
    expect(await verify(3)).toMatchObject(misaligned('cpus', 'are in different zones'));
  });

  test('when the kubelet refuses a probe for which the zones show room', async () => {
    await numa.configure({ ...ALIGNING, topologyManagerPolicy: 'restricted' });
    // These hugepages need both zones. Neither zone can then serve a container alone, which no NRT shows.
    await runPod(numa.machine, {
      apps: [{ limits: { cpu: '500m', memory: '64Mi', 'hugepages-2Mi': '192Mi' } }],
    });
    await numa.updater.publish();
    expect(await verify(3)).toMatchObject(misaligned('admitted', 'TopologyAffinityError'));
  });

  test('when the updater has stopped publishing', async () => {
    await numa.updater.pause();
    await numa.configure(ALIGNING);
    expect(await verify(3)).toMatchObject(misaligned('published', "did not show the probe's CPUs"));
  });

  test('when the updater still publishes the policy that the kubelet had before', async () => {
    await numa.updater.pause();
    await numa.machine.configure({ ...ALIGNING, topologyManagerPolicy: 'restricted' });
    await numa.updater.publish();
    await numa.machine.configure(ALIGNING);
    expect(await verify(3)).toMatchObject(misaligned('published', 'has the policy restricted'));
  });

  test('when the node has no NodeResourceTopology', async () => {
    await numa.updater.pause();
    await numa.configure(ALIGNING);
    await numa.machine.client.send('DELETE', `${TOPOLOGIES}/${NODE_NAME}`);
    expect(await verify(3)).toMatchObject(misaligned('published', 'No NodeResourceTopology shows'));
  });
});

test('verify leaves a probe unproven that landed in one zone by chance', async () => {
  await numa.configure({ ...ALIGNING, topologyManagerPolicy: 'none' });
  const broken = { ok: null, message: expect.stringContaining('only by chance') as string };
  expect(await verify(1)).toMatchObject({ outcome: 'unproven', broken });
});
