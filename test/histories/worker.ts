// Plays the seeds that range.ts sends, on a control plane of its own.
import { on } from 'node:events';
import { register } from 'node:module';
import { play, type Played } from './play.js';

register('./yaml-hook.ts', import.meta.url);
const { Stage } = await import('./stage.js');

const seeds = on(process, 'message') as AsyncIterable<[number | 'end']>;
const stage = await Stage.open();
process.on('SIGINT', () => void stage.close().finally(() => process.exit(130)));
try {
  process.send?.('ready');
  for await (const [seed] of seeds) {
    if (seed === 'end') break;
    const played = await play(stage, seed).catch((error: unknown): Played => {
      const transcript = [String(error instanceof Error ? error.stack : error)];
      return { seed, transcript, kinds: ['the history could not be played'], results: [], seconds: 0 };
    });
    process.send?.(played);
  }
} finally {
  await stage.close();
  process.disconnect();
}
