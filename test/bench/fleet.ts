import { range } from 'es-toolkit';
import { Cluster } from '../cluster/cluster.js';
import { startDelayLine } from '../cluster/delay.js';
import { fleetKubeconfig } from '../cluster/fleet.js';
import { Baseline } from '../cluster/reset.js';
import { tasd } from '../cluster/run.js';
import { type Contender, contenders } from './contenders.js';
import { measure, median, printHead, printRow, RUNS, seconds, settle, succeeded, time } from './measure.js';

const CLUSTERS = 5;
const POOL_NODES = 50;

/** An unchanged rerun on five clusters, each 50 ms away, against a loop over them. */
export async function compareFleet(): Promise<void> {
  const clusters = await Promise.all(range(CLUSTERS).map(() => Cluster.start(3)));
  const lines = await Promise.all(
    clusters.map(({ plane }) => startDelayLine(Number(new URL(plane.server).port), 50)),
  );
  try {
    const members = clusters.map(({ plane }, index) => ({
      plane,
      server: `https://127.0.0.1:${lines[index]?.port ?? 0}`,
    }));
    const [first] = clusters as [Cluster];
    const contexts = Object.fromEntries(members.entries());
    const KUBECONFIG = first.plane.file('fleet', fleetKubeconfig(contexts));
    const singles = members.map(({ plane, server }) => plane.kubeconfigFor({ cluster: { server } }));
    const peers = await contenders(first, 'all');
    const loop = (install: Contender) => async () => {
      for (const kubeconfig of singles) await install(kubeconfig, false);
    };
    const together = () =>
      succeeded(tasd(`deploy --wait --contexts ${Object.keys(contexts).join()}`, { env: { KUBECONFIG } }));
    const medianOf = async (work: () => Promise<unknown>) => {
      const times = [];
      // The first run installs, or warms the caches.
      for (let round = 0; round <= RUNS; round++) times.push(await settle().then(() => time(work)));
      return median(times.slice(1));
    };
    const [own, looped] = [await medianOf(together), await medianOf(loop(peers.tasd))];
    const kubectl = await medianOf(loop(peers.kubectl));
    printHead(`Unchanged rerun on ${CLUSTERS} clusters, 50 ms`, 'Time', '`--contexts` is');
    printRow('`tasd deploy --wait --contexts`', seconds(own), '');
    printRow('a loop over tasd', seconds(looped), `${(looped / own).toFixed(2)}x as fast`);
    printRow('a loop over kubectl', seconds(kubectl), `${(kubectl / own).toFixed(2)}x as fast`);
  } finally {
    for (const line of lines) line.close();
    await Promise.all(clusters.map((cluster) => cluster.stop()));
  }
}

/** The same nodes in few pools and in many. */
export async function comparePools(): Promise<void> {
  const cluster = await Cluster.start(0);
  try {
    await Promise.all(
      range(POOL_NODES).map((n) =>
        cluster.nodes.add(`worker-${n}`, { labels: { 'of-5': `${n % 5}`, 'of-50': `${n}` } }),
      ),
    );
    await succeeded(cluster.tasd('deploy api --wait'));
    const baseline = await Baseline.take(cluster.api);
    await settle(2000);
    printHead(`On ${POOL_NODES} nodes`, 'Pools', 'Time', 'Peak memory');
    for (const size of [5, 50]) {
      const pools = Object.fromEntries(
        range(size).map((n) => [`p${n}`, { nodeSelector: { [`of-${size}`]: `${n}` } }]),
      );
      const deploy = `deploy --wait -f ${cluster.plane.file('pools.yaml', { apiVersion: 'tasd/v1', kind: 'Config', pools })}`;
      for (const [title, command] of Object.entries({
        '`deploy --wait`': deploy,
        'its rerun': deploy,
        '`status`': 'status',
      })) {
        const { ms, megabytes } = await settle().then(() => measure(cluster, command));
        printRow(title, String(size), seconds(ms), `${Math.round(megabytes)} MB`);
      }
      await baseline.restore();
    }
  } finally {
    await cluster.stop();
  }
}
