import { maxBy, omit, uniq } from 'es-toolkit';
import { groupBy } from '../base/data.js';
import type { Requirement } from './types.js';

type Labels = Readonly<Record<string, string>>;

/**
 * Yields node affinity terms that together match exactly the nodes which no selector matches.
 * It splits on the commonest key first, so selectors that share their keys need at most one term each.
 */
export function* complementOf(selectors: readonly Labels[]): Generator<Requirement[]> {
  if (selectors.some((selector) => Object.keys(selector).length === 0)) return;
  const uses = groupBy(selectors.flatMap(Object.keys).sort(), String);
  const [key] = maxBy([...uses.values()], (group) => group.length) ?? [];
  if (key === undefined) {
    yield [];
    return;
  }
  const indifferent = selectors.filter((selector) => !Object.hasOwn(selector, key));
  const values = uniq(selectors.flatMap((selector) => selector[key] ?? [])).sort();
  for (const rest of complementOf(indifferent)) yield [{ key, operator: 'NotIn', values }, ...rest];
  for (const value of values) {
    const remaining = selectors
      .filter((selector) => selector[key] === value)
      .map((selector) => omit(selector, [key]));
    for (const rest of complementOf([...indifferent, ...remaining]))
      yield [{ key, operator: 'In', values: [value] }, ...rest];
  }
}
