import { countBy, meanBy } from 'es-toolkit';
import type { Played } from './play.js';

/** Histories whose commands are mostly refused would prove little. */
export const MOST_REFUSED = 1 / 3;

export function shareRefused(histories: readonly Played[]): number {
  const results = histories.flatMap((each) => each.results);
  return results.filter(({ outcome }) => outcome === 'refused').length / results.length;
}

export function printed({ seed, transcript }: Played): string {
  return [`# Seed ${seed}. Play it again with: npm run histories -- ${seed}`, ...transcript].join('\n');
}

/** How the commands ended, and the seeds of each kind of violation. */
export function summary(histories: readonly Played[]): string {
  const seedsWhere = (holds: (history: Played) => boolean) =>
    histories
      .filter(holds)
      .map(({ seed }) => seed)
      .sort((a, b) => a - b)
      .join(' ');
  const endings = countBy(
    histories.flatMap(({ results }) => results),
    ({ outcome, errors }) =>
      outcome === 'refused' || outcome === 'failed' ? `${outcome}, ${errors[0]?.reason ?? ''}` : outcome,
  );
  const kinds = [...new Set(histories.flatMap((each) => each.kinds))].sort();
  const failed = seedsWhere(({ results }) => results.some(({ outcome }) => outcome === 'failed'));
  return [
    `${histories.filter((each) => each.kinds.length > 0).length} of ${histories.length} histories had a violation.`,
    ...kinds.map((kind) => `  ${kind}: seeds ${seedsWhere((each) => each.kinds.includes(kind))}`),
    `A history took ${meanBy(histories, ({ seconds }) => seconds).toFixed(1)} s on average.`,
    'The commands ended so:',
    ...Object.entries(endings)
      .sort()
      .map(([ending, count]) => `  ${ending}: ${count}`),
    ...(failed ? [`A command failed after it had written in seeds ${failed}.`] : []),
  ].join('\n');
}
