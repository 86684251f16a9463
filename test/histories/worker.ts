// Plays the seeds that range.ts sends, on a control plane of its own.
import { on } from 'node:events';
import { register } from 'node:module';
import { Cluster } from '../cluster/cluster.js';
import { Baseline } from '../cluster/reset.js';
import { play, type Played } from './play.js';

register('./yaml-hook.ts', import.meta.url);
const { Stage } = await import('./stage.js');

const seeds = on(process, 'message') as AsyncIterable<[number | 'end']>;
const cluster = await Cluster.start(0);
process.on('SIGINT', () => void cluster.stop().finally(() => process.exit(130)));
try {
  const stage = await Stage.open(cluster, await Baseline.take(cluster.api));
  process.send?.('ready');
  for await (const [seed] of seeds) {
    if (seed === 'end') break;
    const played = await play(stage, seed).catch((error: unknown): Played => {
      const transcript = [String(error instanceof Error ? error.stack : error)];
      return { seed, transcript, kinds: ['the history could not be played'], results: [] };
    });
    process.send?.(played);
  }
  stage.close();
} finally {
  await cluster.stop();
  process.disconnect();
}
