import { isFields } from '../data.js';
import { MIB } from './source.js';

export const MAX_DEPTH = 100;
const MAX_VALUES = 100_000;

export const EXPANSION_LIMIT = `${MAX_VALUES} repeated values, 16 MiB or ${MAX_DEPTH} levels`;

/**
 * Limits how large aliases or copies can make a small input. The returned function adds a value to the total, and
 * says whether the total is still within the limit.
 * `length` is the length of the input text, and raises the limit. A text holds fewer values than characters, so input
 * without aliases never exceeds the limit on size.
 */
export function expansionBudget(length = 0): (value: unknown, depth?: number) => boolean {
  let values = length + MAX_VALUES;
  let characters = length + 16 * MIB;
  const fits = (value: unknown, depth = 0): boolean => {
    if (typeof value === 'string') characters -= value.length;
    if (--values < 0 || characters < 0 || depth > MAX_DEPTH) return false;
    if (typeof value !== 'object' || value === null) return true;
    if (isFields(value)) for (const key of Object.keys(value)) characters -= key.length;
    return Object.values(value).every((item) => fits(item, depth + 1));
  };
  return fits;
}
