import { range } from 'es-toolkit';
import pLimit from 'p-limit';
import { when } from '../../src/kube/client/errors.js';
import { Client } from '../cluster/client.js';
import type { Cluster } from '../cluster/cluster.js';
import { guaranteed, object, podSpec } from '../e2e/objects.js';

export const PODS_PER_NODE = 20;

const env = Array.from({ length: 20 }, (_item, index) => ({
  name: `SETTING_${index}`,
  value: 'x'.repeat(40),
}));

const RUNNING = {
  phase: 'Running',
  conditions: ['Initialized', 'ContainersReady', 'Ready'].map((type) => ({ type, status: 'True' })),
};

/**
 * Ten pods make a workload. One workload in ten wants alignment, and each has amounts of its own.
 * The controllers and the simulated nodes stop first, because each would keep a copy of every pod.
 */
export async function addWorkloads(cluster: Cluster, nodes: readonly string[]): Promise<void> {
  const { api } = cluster;
  cluster.nodes.freeze();
  await cluster.plane.stopControllers();
  const client = new Client(cluster.plane, cluster.plane.tokens.admin);
  await pLimit(32).map(range(nodes.length * PODS_PER_NODE), async (index) => {
    const number = Math.floor(index / 10);
    const cpu = index < nodes.length * 2 ? '2' : '100m';
    const owner = {
      apiVersion: 'example.com/v1',
      kind: 'Service',
      name: `app-${number}`,
      uid: `app-${number}`,
      controller: true,
    };
    const spec = podSpec(
      { env, ...guaranteed(cpu, `${64 + (number % 1000)}Mi`) },
      { nodeName: nodes[index % nodes.length] },
    );
    const pod = object('v1', 'Pod', `default/pod-${index}`, { spec }, { ownerReferences: [owner] });
    // A busy API server may store a pod and still time out, and the retry then finds it.
    await api.create(pod).catch(when([409], undefined));
    await client.send('PATCH', `/api/v1/namespaces/default/pods/pod-${index}/status`, { status: RUNNING });
  });
  client.close();
}
