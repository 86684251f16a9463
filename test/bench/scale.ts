import pLimit from 'p-limit';
import { readKubelet } from '../../src/kubelet/sources.js';
import { Cluster } from '../cluster/cluster.js';
import { eventually } from '../cluster/processes.js';
import { measure, median, printHead, printMachine, printRow, seconds, succeeded } from './measure.js';
import { addWorkloads, PODS_PER_NODE } from './workloads.js';

const SIZES = (process.env.TASD_BENCH_NODES ?? '500,1000,5000').split(',').map(Number);
const SCALE_RUNS = Number(process.env.TASD_BENCH_RUNS ?? 3);
const KUBELET_DELAY_MS = 20;
/** `npm run bench:scale -- audit` measures only the first deploy and `audit`. */
const ONLY_AUDIT = process.argv[2] === 'audit';
const commandsFor = (size: number, config: string): string[] => [
  'init',
  `deploy --wait -f ${config}`,
  'status',
  'validate',
  'topology',
  'snapshot',
  'status -o prometheus --skip-kubelets',
  'verify',
  `diff -f ${config}`,
  'maintain -l kubernetes.io/os=linux --always --dry-run',
  'explain docs/examples/pods/database.yaml',
  `explain --count ${2 * size} docs/examples/pods/database.yaml`,
];
/** With 50 images, as a kubelet reports at most, a Node is some 12 KB. */
const images = Array.from({ length: 50 }, (_item, index) => {
  const name = `registry.example.com/platform/services/application-${index}`;
  return {
    names: [`${name}@sha256:${String(index).padStart(64, 'a')}`, `${name}:v1.${index}.0`],
    sizeBytes: 100_000_000 + index,
  };
});

async function report(
  cluster: Cluster,
  size: number,
  title: string,
  command: string,
  runs: number,
): Promise<number> {
  const results = [];
  for (let round = 0; round < runs; round++) results.push(await measure(cluster, command));
  const ms = median(results.map((result) => result.ms));
  const peak = Math.max(...results.map(({ megabytes }) => megabytes));
  printRow(
    title,
    String(size),
    seconds(ms),
    seconds(median(results.map(({ cpuMs }) => cpuMs))),
    `${Math.round(peak)} MB`,
    String(results[0]?.lines),
  );
  return ms;
}

async function measureAudit(cluster: Cluster, nodes: readonly string[]): Promise<void> {
  await addWorkloads(cluster, nodes);
  const snapshot = cluster.plane.file(
    'snapshot.json',
    (await succeeded(cluster.tasd('snapshot -T 10m'))).stdout,
  );
  const pods = `${nodes.length * PODS_PER_NODE} pods`;
  await report(cluster, nodes.length, `\`audit\`, ${pods}`, 'audit', SCALE_RUNS);
  await report(cluster, nodes.length, `\`audit --from\`, ${pods}`, `audit --from ${snapshot}`, SCALE_RUNS);
}

async function measureFleet(size: number): Promise<string | undefined> {
  const cluster = await Cluster.start(0);
  try {
    const names = Array.from({ length: size }, (_item, index) => `worker-${index}`);
    await pLimit(16).map(names, (name) => cluster.nodes.add(name, { status: { images } }));
    await eventually(() => cluster.nodes.all.size === size);
    cluster.nodes.kubelets.delayMs = KUBELET_DELAY_MS;
    await succeeded(cluster.tasd('deploy api --wait'));
    const config = cluster.plane.file('tasd.yaml', (await succeeded(cluster.tasd('init'))).stdout);
    await report(cluster, size, '`deploy --wait`, first', `deploy --wait -f ${config}`, 1);
    const times = new Map<string, number>();
    for (const command of ONLY_AUDIT ? [] : commandsFor(size, config))
      times.set(
        command,
        await report(cluster, size, `\`${command.replace(/ (docs|-f ).*/, '')}\``, command, SCALE_RUNS),
      );
    await measureAudit(cluster, names);
    if (size !== 1000 || ONLY_AUDIT) return undefined;

    const started = performance.now();
    for (const name of names) await readKubelet(cluster.api, name);
    const serial = performance.now() - started;
    return `Reading ${size} kubelets one by one takes ${seconds(serial)}; validate is ${(serial / (times.get('validate') ?? NaN)).toFixed(1)}x as fast.`;
  } finally {
    await cluster.stop();
  }
}

printMachine();
printHead('Command', 'Nodes', 'Time', "tasd's CPU time", 'Peak memory', 'Lines of output');
const remarks = [];
for (const size of SIZES) remarks.push(await measureFleet(size));
console.log(`\n${remarks.join('')}`);
