import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { TOPOLOGY } from '../../src/kube/kinds.js';
import type { TopologyObject } from '../../src/numa/zones.js';
import { guaranteed, object, podSpec } from '../e2e/objects.js';
import { Cluster } from './cluster.js';
import { WITH_MUTATING_POLICIES } from './control-plane.js';
import { eventually } from './processes.js';
import { KUBERNETES_VERSION } from './programs.js';
import { CLI, ROOT } from './run.js';

async function show(cluster: Cluster, command: string): Promise<void> {
  console.log(`\n$ tasd ${command}`);
  const env = { ...process.env, KUBECONFIG: cluster.plane.kubeconfig };
  const [code] = (await once(
    spawn(process.execPath, [CLI, ...command.split(' ')], { cwd: ROOT, env, stdio: 'inherit' }),
    'exit',
  )) as [number];
  if (code !== 0) throw new Error(`tasd ${command} exited with ${code}.`);
}

/** Publishes what the updater would if pods held part of both zones. */
async function occupy({ api }: Cluster, node: string, available: Record<string, string>[]): Promise<void> {
  const live = await api.get<TopologyObject>({ ...TOPOLOGY, name: node });
  for (const [index, zone] of (live?.zones ?? []).entries()) {
    for (const resource of zone.resources ?? [])
      resource.available = available[index]?.[resource.name] ?? resource.available;
  }
  if (live) await api.patch(live, { zones: live.zones });
}

/** The way of docs/workloads.md, from a workload that is not aligned to one that is. */
async function alignWorkload(cluster: Cluster): Promise<void> {
  const kubectl = async (command: string) => {
    console.log(`\n$ kubectl ${command}`);
    process.stdout.write(await cluster.kubectl(command.replace('docs/', `${ROOT}docs/`)));
  };
  const rolledOut = async () => {
    await cluster.kubectl('rollout status deployment/pricer -n trading');
    await eventually(
      async () => (await cluster.kubectl('get pods -n trading -o name')).trim().split('\n').length === 2,
    );
  };
  await kubectl('apply -f docs/examples/pricer.yaml');
  await rolledOut();
  await show(cluster, 'audit');
  await show(cluster, 'deploy routing --reuse-config --wait');
  await kubectl('label namespace trading tasd/routing=enabled');
  const trial = 'create --dry-run=server -n trading -o yaml -f -';
  // The API server takes a moment to load a new policy.
  await eventually(async () =>
    (
      await cluster.kubectl(
        trial,
        object('v1', 'Pod', 'trading/trial', { spec: podSpec(guaranteed('1', '1Gi')) }),
      )
    ).includes('topology-aware-scheduler'),
  );
  await kubectl('set resources deployment/pricer -n trading -c proxy --limits cpu=200m,memory=64Mi');
  await rolledOut();
  await show(cluster, 'audit --fail-on warning');
  await kubectl('delete namespace trading');
}

console.log(`Starting Kubernetes ${KUBERNETES_VERSION} on 127.0.0.1, with two simulated nodes.`);
const cluster = await Cluster.start(2);
await cluster.plane.restartApiServer(WITH_MUTATING_POLICIES);
const stopped = Promise.race(['SIGINT', 'SIGTERM'].map((signal) => once(process, signal)));
try {
  await show(cluster, 'deploy rte --wait');
  await show(cluster, 'deploy scheduler --wait');
  await show(cluster, 'status');
  await occupy(cluster, 'worker-0', [
    { cpu: '3', memory: '20Gi' },
    { cpu: '5', memory: '6Gi' },
  ]);
  await show(cluster, 'topology');
  await show(cluster, 'explain docs/examples/pods/database.yaml');
  await show(cluster, 'verify');
  await alignWorkload(cluster);
  await show(cluster, 'remove --wait');
  if (process.argv.includes('--keep')) {
    console.log(`\nThe cluster stays up until you press Ctrl-C. In another terminal:\n`);
    console.log(
      `  export KUBECONFIG=${cluster.plane.kubeconfig}\n  export PATH=${cluster.plane.bin}:$PATH\n  ${CLI} deploy --wait`,
    );
    await stopped;
  }
} finally {
  await cluster.stop();
}
