import { range } from 'es-toolkit';
import pLimit from 'p-limit';
import { when } from '../../src/kube/client/errors.js';
import { Cluster } from '../cluster/cluster.js';
import { guaranteed, object, podSpec } from '../e2e/objects.js';

export const PODS_PER_NODE = 20;

const env = Array.from({ length: 20 }, (_item, index) => ({
  name: `SETTING_${index}`,
  value: 'x'.repeat(40),
}));

/** Ten pods make a workload. One workload in ten wants alignment, and each has amounts of its own. */
export async function addWorkloads({ api }: Cluster, nodes: readonly string[]): Promise<void> {
  await pLimit(32).map(range(nodes.length * PODS_PER_NODE), (index) => {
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
    return api.create(pod).catch(when([409], undefined));
  });
}
