import { beforeAll, expect, test } from 'vitest';
import { Cluster } from '../cluster/cluster.js';
import { Loan } from '../cluster/reuse.js';
import { play, type Played } from '../histories/play.js';
import { Stage } from '../histories/stage.js';
import { MOST_REFUSED, printed, shareRefused } from '../histories/summary.js';

const SEEDS = [1, 2, 3, 4];

let stage: Stage;
const histories = new Map<number, Promise<Played>>();

function played(seed: number): Promise<Played> {
  const history = histories.get(seed) ?? play(stage, seed);
  histories.set(seed, history);
  return history;
}

beforeAll(async () => {
  const loan = await Loan.take();
  const cluster = new Cluster(loan.plane);
  stage = await Stage.open(cluster, loan.baseline);
  return async () => {
    await stage.reset();
    stage.close();
    cluster.nodes.close();
    await loan.giveBack();
  };
});

test.each(SEEDS)('the generated history of seed %i keeps every invariant', async (seed) => {
  const history = await played(seed);
  expect(history.kinds, printed(history)).toEqual([]);
});

test('most commands of these histories are carried out', async () => {
  const all: Played[] = [];
  for (const seed of SEEDS) all.push(await played(seed));
  expect(shareRefused(all), all.map(printed).join('\n\n')).toBeLessThanOrEqual(MOST_REFUSED);
});
