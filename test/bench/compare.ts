import { CONFIG_MAP, NAMESPACE } from '../../src/kube/kinds.js';
import { Cluster } from '../cluster/cluster.js';
import { startDelayLine } from '../cluster/delay.js';
import { eventually } from '../cluster/processes.js';
import { Baseline } from '../cluster/reset.js';
import { run, tasd } from '../cluster/run.js';
import { contenders } from './contenders.js';
import { compareFleet, comparePools } from './fleet.js';
import {
  median,
  printHead,
  printMachine,
  printRow,
  RUNS,
  seconds,
  settle,
  succeeded,
  time,
} from './measure.js';

async function race(
  cluster: Cluster,
  reset: () => Promise<void>,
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
      await reset();
    }
  }
  for (const [work, title] of [
    ['first', 'to ready'],
    ['rerun', 'unchanged rerun'],
  ] as const) {
    const times = entries.map((entry) => median(entry[work].slice(1)));
    const [own = NaN, executable = NaN, kubectl = NaN, helm = NaN, floor = NaN] = times;
    printRow(
      `\`${components}\` ${title}, ${route}`,
      ...times.map(seconds),
      [own, executable, floor].map((ms) => `${(Math.min(kubectl, helm) / ms).toFixed(2)}x`).join(', '),
    );
  }
}

async function compareRemoval(cluster: Cluster): Promise<void> {
  const [own, bare]: [number[], number[]] = [[], []];
  for (let round = 0; round < RUNS; round++) {
    await succeeded(cluster.tasd('deploy --wait'));
    await settle();
    own.push((await succeeded(cluster.tasd('remove rte scheduler --wait'))).ms);
    const namespace = await cluster.api.create({
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name: 'empty' },
    });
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

async function compareSingle(): Promise<void> {
  const cluster = await Cluster.start(3);
  const delayed = await startDelayLine(Number(new URL(cluster.plane.server).port), 50);
  try {
    await succeeded(cluster.tasd('deploy api --wait'));
    const baseline = await Baseline.take(cluster.api);
    const history = { ...CONFIG_MAP, namespace: 'kube-system', name: 'tasd-history' };
    const data = (await cluster.api.get(history))?.data;
    // The baseline deletes what is new. Without this, the history would point to parts that are gone.
    const reset = async () => {
      await baseline.restore();
      const live = await cluster.api.get(history);
      if (live) await cluster.api.patch(live, { data });
    };
    const distant = cluster.plane.kubeconfigFor({ cluster: { server: `https://127.0.0.1:${delayed.port}` } });
    printHead(
      `Median of ${RUNS}`,
      'tasd',
      'Executable',
      'kubectl',
      'Helm',
      'Floor',
      'tasd, executable and floor against the faster',
    );
    await race(cluster, reset, 'all', 'direct', cluster.plane.kubeconfig);
    await race(cluster, reset, 'all', '50 ms', distant);
    await race(cluster, reset, 'rte', 'direct', cluster.plane.kubeconfig);
    printHead('Work', 'tasd', 'Floor');
    await compareRemoval(cluster);
    await compareStart();
  } finally {
    delayed.close();
    await cluster.stop();
  }
}

const PARTS = { single: compareSingle, fleet: compareFleet, pools: comparePools };
const chosen = process.argv.slice(2);
printMachine();
for (const [name, compare] of Object.entries(PARTS))
  if (chosen.length === 0 || chosen.includes(name)) await compare();
