import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { NAMESPACE } from '../../src/kube/kinds.js';
import type { KubeObject } from '../../src/kube/objects.js';
import { Cluster } from '../cluster/cluster.js';
import { startDelayLine } from '../cluster/delay.js';
import { eventually } from '../cluster/processes.js';
import { cacheFolder, installFromConda } from '../cluster/programs.js';
import { Baseline } from '../cluster/reset.js';
import { run, tasd, words } from '../cluster/run.js';
import { median, printHead, printMachine, printRow, RUNS, seconds, succeeded } from './measure.js';

type Contender = (kubeconfig: string, first: boolean) => Promise<unknown>;

function findHelm(): string {
  const prefix = cacheFolder('helm');
  const helm = process.env.TASD_BENCH_HELM ?? join(prefix, 'bin', 'helm');
  const failure = existsSync(helm) ? undefined : installFromConda(prefix, ['kubernetes-helm']);
  if (failure) throw new Error(`Cannot install Helm: ${failure}. Set TASD_BENCH_HELM to its path.`);
  return helm;
}

/** The three tools, each set to install the same rendered objects and wait for them. */
async function contenders(
  cluster: Cluster,
  components: string,
): Promise<Record<'tasd' | 'kubectl' | 'Helm', Contender>> {
  const { directory, bin } = cluster.plane;
  const platform = (await succeeded(cluster.tasd('detect'))).stdout.trim();
  const { items } = JSON.parse(
    (await succeeded(tasd(`render ${components} -P ${platform} -o json`))).stdout,
  ) as { items: KubeObject[] };
  // The CRD is there beforehand for all three, since the API server holds the first objects of a new kind for 2 s.
  const objects = items.filter(({ kind }) => kind !== 'CustomResourceDefinition');
  const chart = join(directory, `chart-${components}`);
  const manifest = join(chart, 'templates', 'all.yaml');
  mkdirSync(join(chart, 'templates'), { recursive: true });
  writeFileSync(join(chart, 'Chart.yaml'), 'apiVersion: v2\nname: stack\nversion: 1.0.0\n');
  writeFileSync(manifest, objects.map((object) => `---\n${JSON.stringify(object)}\n`).join(''));

  const helm = findHelm();
  const call = (program: string, args: string, KUBECONFIG: string) =>
    succeeded(run(program, words(args), { env: { KUBECONFIG, HOME: directory } }));
  return {
    tasd: (KUBECONFIG) => succeeded(tasd(`deploy ${components} --wait`, { env: { KUBECONFIG } })),
    async kubectl(kubeconfig) {
      await call(join(bin, 'kubectl'), `apply --server-side -f ${manifest}`, kubeconfig);
      for (const { kind, metadata } of objects.filter((object) =>
        /^(DaemonSet|Deployment)$/.test(object.kind),
      )) {
        await call(
          join(bin, 'kubectl'),
          `rollout status ${kind}/${metadata.name} -n ${metadata.namespace ?? ''}`,
          kubeconfig,
        );
      }
    },
    Helm: (kubeconfig, first) =>
      call(helm, `${first ? 'install' : 'upgrade'} stack ${chart} --wait`, kubeconfig),
  };
}

async function time(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

/** Lets the controllers finish with the last run, so that they do not slow the next. */
const settle = () => new Promise((resolve) => setTimeout(resolve, 700));

async function race(
  cluster: Cluster,
  baseline: Baseline,
  components: string,
  route: string,
  kubeconfig: string,
): Promise<void> {
  const entries = Object.entries(await contenders(cluster, components)).map(([, install]) => ({
    install,
    first: [] as number[],
    rerun: [] as number[],
  }));
  // The first round only warms each tool's caches.
  for (let round = 0; round <= RUNS; round++) {
    const turn = round % entries.length;
    for (const { install, first, rerun } of [...entries.slice(turn), ...entries.slice(0, turn)]) {
      for (const times of [first, rerun]) {
        await settle();
        times.push(await time(() => install(kubeconfig, times === first)));
      }
      await baseline.restore();
    }
  }
  for (const [work, title] of [
    ['first', 'to ready'],
    ['rerun', 'unchanged rerun'],
  ] as const) {
    const [own = NaN, ...peers] = entries.map((entry) => median(entry[work].slice(1)));
    printRow(
      `\`${components}\` ${title}, ${route}`,
      ...[own, ...peers].map(seconds),
      `${(Math.min(...peers) / own).toFixed(2)}x`,
    );
  }
}

async function compareRemoval(cluster: Cluster): Promise<void> {
  const [own, bare]: [number[], number[]] = [[], []];
  for (let round = 0; round < RUNS; round++) {
    await succeeded(cluster.tasd('deploy --wait'));
    await settle();
    own.push((await succeeded(cluster.tasd('remove rte scheduler --wait'))).ms);
    const namespace = await cluster.api.apply(
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'empty' } },
      { over: null },
    );
    bare.push(
      await time(() =>
        cluster.api
          .delete(namespace)
          .then(() => eventually(async () => !(await cluster.api.get({ ...NAMESPACE, name: 'empty' })))),
      ),
    );
  }
  printRow(
    '`remove --wait`',
    seconds(median(own)),
    `${seconds(median(bare))} for deleting an empty namespace`,
  );
}

async function compareStart(): Promise<void> {
  const [own, bare]: [number[], number[]] = [[], []];
  for (let round = 0; round < 40; round++) {
    own.push((await succeeded(tasd('--help'))).ms);
    bare.push((await succeeded(run(process.execPath, ['-e', '0']))).ms);
  }
  printRow(
    '`--help`',
    `${Math.round(median(own))} ms`,
    `${Math.round(median(bare))} ms for \`node -e 0\` (${(median(own) / median(bare)).toFixed(2)}x)`,
  );
}

printMachine();
const cluster = await Cluster.start(3);
const delayed = await startDelayLine(Number(new URL(cluster.plane.server).port), 50);
try {
  await succeeded(cluster.tasd('deploy api --wait'));
  const baseline = await Baseline.take(cluster.api);
  const distant = cluster.plane.kubeconfigFor({ cluster: { server: `https://127.0.0.1:${delayed.port}` } });
  printHead(`Median of ${RUNS}`, 'tasd', 'kubectl', 'Helm', 'Against the faster');
  await race(cluster, baseline, 'all', 'direct', cluster.plane.kubeconfig);
  await race(cluster, baseline, 'all', '50 ms', distant);
  await race(cluster, baseline, 'rte', 'direct', cluster.plane.kubeconfig);
  printHead('Work', 'tasd', 'Floor');
  await compareRemoval(cluster);
  await compareStart();
} finally {
  delayed.close();
  await cluster.stop();
}
