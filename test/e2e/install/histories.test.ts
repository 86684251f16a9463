import { beforeAll, describe, expect, test } from 'vitest';
import { KUBERNETES_MINOR } from '../../cluster/programs.js';
import { play, type Played } from '../../histories/play.js';
import { Stage } from '../../histories/stage.js';
import { MOST_REFUSED, printed, shareRefused } from '../../histories/summary.js';

/** A change to the generator gives the seeds other steps, so choose them again then. */
const SEEDS = [
  // A handover to Helm and back, with routing.
  746,
  // Data that has an owner, a node that joins, another tool's updater, and a scheduler that caches.
  2933,
  // A canary that is undone after it has made claims, and a placeholder that someone fills.
  2900,
  // A killed canary with a failing image, an admission policy, and a rollback.
  1986,
];

let stage: Stage;
const histories = new Map<number, Promise<Played>>();

function played(seed: number): Promise<Played> {
  const history = histories.get(seed) ?? play(stage, seed);
  histories.set(seed, history);
  return history;
}

// Older control planes cannot route.
describe.skipIf(KUBERNETES_MINOR < 34)('generated histories', () => {
  beforeAll(async () => {
    stage = await Stage.open();
    return () => stage.close();
  });

  test.each(SEEDS)('the history of seed %i keeps every invariant', async (seed) => {
    const history = await played(seed);
    expect(history.kinds, printed(history)).toEqual([]);
  });

  test('most commands of these histories are carried out', async () => {
    const all: Played[] = [];
    for (const seed of SEEDS) all.push(await played(seed));
    expect(shareRefused(all), all.map(printed).join('\n\n')).toBeLessThanOrEqual(MOST_REFUSED);
  });
});
