import { parseJson, toJson } from './json.js';

export type Fields = Record<string, unknown>;

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function isList(value: unknown): value is unknown[] {
  return Array.isArray(value);
}

/** `Map.groupBy` needs Node 21, and the library functions that return an object reorder numeric keys. */
export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string): Map<string, [T, ...T[]]> {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Merges maps recursively. Any other value of `over`, a list included, replaces that of `base`. */
export function overlay(base: Fields, over: Fields): Fields {
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(over)) {
    const old = merged.get(key);
    if (value !== undefined) merged.set(key, isFields(old) && isFields(value) ? overlay(old, value) : value);
  }
  return Object.fromEntries(merged);
}

/** A copy as the API server would receive it: no undefined values, no shared references. */
export function asJson<T>(value: T): T {
  return parseJson(toJson(value)) as T;
}

/** JSON with sorted keys, so that equal data gives equal text. Stored hashes depend on this exact order of keys. */
export function canonical(value: unknown): string {
  return toJson(value, undefined, (_key, item: unknown) =>
    isFields(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
  );
}

/** Returns a function that finds the items with a key, where an item may have several keys. */
export function indexBy<T>(
  items: readonly T[],
  keysOf: (item: T) => readonly string[],
): (key: string) => T[] {
  const entries = items.flatMap((item) => [...new Set(keysOf(item))].map((key) => ({ key, item })));
  const index = groupBy(entries, ({ key }) => key);
  return (key) => index.get(key)?.map(({ item }) => item) ?? [];
}

export function valueAt(root: unknown, path: readonly PropertyKey[]): unknown {
  return path.reduce<unknown>(
    (value, key) => (value as Record<PropertyKey, unknown> | null | undefined)?.[key],
    root,
  );
}
