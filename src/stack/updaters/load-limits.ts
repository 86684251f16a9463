import { milliseconds } from '../../base/time.js';
import { DEFAULT_CONFIG } from '../config/config.js';

// What the updaters cost the API server in a large cluster.
// docs/performance.md has the measurements behind these limits.

/** The limit on the number of RTE pods times the number of nodes, where each pod watches every Node. */
const MOST_WATCHED = 100_000;
const MOST_SCANS_A_SECOND = 100;
const LONGER_PERIODS = ['2s', '5s', '10s'];

/** Whether the API server would suffer if this many pods each watched every Node. */
export function isTooManyWatches(pods: number, nodes: number): boolean {
  return pods * nodes > MOST_WATCHED;
}

const scansOf = (pods: number, period: string) =>
  milliseconds(period) > 0 ? (pods * 1000) / milliseconds(period) : 0;

/** The sync period for this many updater pods, if the default is too short for them. */
export function longerPeriodFor(pods: number): string | undefined {
  const isWithinLimit = (period: string) => scansOf(pods, period) <= MOST_SCANS_A_SECOND;
  return isWithinLimit(DEFAULT_CONFIG.updater.syncPeriod)
    ? undefined
    : (LONGER_PERIODS.find(isWithinLimit) ?? LONGER_PERIODS.at(-1));
}
