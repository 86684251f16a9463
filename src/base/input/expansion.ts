import { isFields } from '../data.js';
import { MIB } from './source.js';

export const MAX_DEPTH = 100;
const MAX_VALUES = 100_000;

export const EXPANSION_LIMIT = `${MAX_VALUES} repeated values, 16 MiB or ${MAX_DEPTH} levels`;

/**
 * Bounds what aliases or copies make of a small text. The result counts a value, and says whether the limit still holds.
 * A text holds fewer values than characters, so its `length` is granted on top.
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
