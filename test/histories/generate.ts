import { Dice } from './dice.js';
import { chooseExtrasAndPatches, chooseNodes, choosePools, type Config } from './edits.js';
import { anyAccident, anyCommand, deployOf } from './moves.js';
import { PLOTS } from './plots.js';
import type { Step } from './steps.js';

const STEPS = 6;
const PLOT_NAMES = Object.keys(PLOTS) as (keyof typeof PLOTS)[];

/** The seeds take the plots in turn. Three in twelve have none, and leave every step to chance. */
export function plotOf(seed: number): keyof typeof PLOTS | undefined {
  return PLOT_NAMES[seed % (PLOT_NAMES.length + 3)];
}

/** A first deploy, and then a plot's moves among other commands and accidents. A seed always gives the same steps. */
export function generate(seed: number): Step[] {
  const dice = new Dice(seed);
  const config: Config = {
    updater: { type: 'RTE', syncPeriod: '1s', maxUnavailable: '100%' },
    rte: {},
    nfd: {},
    scheduler: {},
  };
  dice.pick(choosePools, choosePools, chooseNodes)(dice, config);
  if (dice.percent(70)) chooseExtrasAndPatches(dice, config);
  const plot = plotOf(seed);
  const moves = plot ? PLOTS[plot](dice, config) : [];
  const components = !plot && dice.percent(33) ? ['topology-updater'] : undefined;
  const steps: Step[] = [deployOf(dice, config, { components })];
  while (steps.length < STEPS) {
    const left = STEPS - steps.length;
    const plotted = moves.length >= left || dice.percent(75) ? moves.shift() : undefined;
    steps.push((plotted ?? (left > 1 && dice.percent(40) ? anyAccident : anyCommand))(dice, config));
  }
  return steps;
}
