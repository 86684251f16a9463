// npm run histories -- FIRST[-LAST]... [--jobs N] [--verbose]
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { range } from 'es-toolkit';
import { findPrograms } from '../cluster/programs.js';
import type { Played } from './play.js';
import { MOST_REFUSED, printed, shareRefused, summary } from './summary.js';

/** In fewer histories, chance alone can have too many commands refused. */
const ENOUGH_HISTORIES = 10;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    jobs: { type: 'string', default: String(Math.min(availableParallelism(), 4)) },
    verbose: { type: 'boolean' },
  },
});
const seeds = positionals.flatMap((word) => {
  const [first = 0, last = first] = word.split('-').map(Number);
  return range(first, last + 1);
});
if (
  seeds.length === 0 ||
  !positionals.every((word) => /^\d+(-\d+)?$/.test(word)) ||
  !/^[1-9]\d*$/.test(values.jobs)
) {
  console.error('Name seeds or ranges of seeds, as in: npm run histories -- 1-200 317 --jobs 2');
  process.exit(2);
}

const histories: Played[] = [];

async function work(): Promise<void> {
  // The control planes share the cores, so spare Go threads only spin.
  const worker = fork(new URL('worker.ts', import.meta.url), {
    env: { GOMAXPROCS: '1', GOGC: '400', GOMEMLIMIT: '700MiB', ...process.env },
  });
  worker.on('message', (played: Played | 'ready') => {
    worker.send(seeds.shift() ?? 'end');
    if (played === 'ready') return;
    histories.push(played);
    console.log(
      played.kinds.length > 0 || values.verbose ? `${printed(played)}\n` : `# Seed ${played.seed} passed.`,
    );
  });
  const [code] = (await once(worker, 'exit')) as [number | null];
  if (code === 0) return;
  console.error('A worker ended early, and the history that it was playing is missing from the summary.');
  process.exitCode = 1;
}

await findPrograms();
await Promise.all(range(Math.min(Number(values.jobs), seeds.length)).map(work));
console.log(summary(histories));
const idle = histories.length >= ENOUGH_HISTORIES && shareRefused(histories) > MOST_REFUSED;
if (idle) console.error('More than a third of the commands were refused, so these histories prove little.');
if (idle || histories.some(({ kinds }) => kinds.length > 0)) process.exitCode = 1;
