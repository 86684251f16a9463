import { differenceBy } from 'es-toolkit';
import { canonical, type Fields, isFields, isList, valueAt } from '../../base/data.js';
import { type FlatSettings, resolvePath } from './paths.js';
import { API_VERSION } from './schema.js';

export const HEADER = { apiVersion: API_VERSION, kind: 'Config' };

/**
 * Appends extras. An extra that is given again unchanged keeps its place, unless another version of the same object
 * has come after it.
 */
function addExtras(old: unknown[], added: unknown[]): unknown[] {
  const nameOf = (extra: unknown) =>
    isFields(extra)
      ? canonical([extra.kind, ...['namespace', 'name'].map((key) => valueAt(extra, ['metadata', key]))])
      : extra;
  const latest = new Map(old.map((extra) => [nameOf(extra), canonical(extra)]));
  return [...old, ...added.filter((extra) => latest.get(nameOf(extra)) !== canonical(extra))];
}

/** Appends patches. A patch that is given again moves to the end, so that it overrides the patches that followed it. */
function addPatches(old: unknown[], added: unknown[]): unknown[] {
  return [...differenceBy(old, added, canonical), ...added];
}

/**
 * Merges `layer` over `base`. Maps are merged key by key, and `null` deletes a key. Extras and patches are appended.
 * Any other value replaces the old one.
 */
export function mergeLayer(base: Fields, layer: Fields): Fields {
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(layer)) {
    const old = merged.get(key);
    if (value === null) merged.delete(key);
    else if (isFields(value)) merged.set(key, mergeLayer(isFields(old) ? old : {}, value));
    else if (key === 'extra' && isList(old) && isList(value)) merged.set(key, addExtras(old, value));
    else if (key === 'patches' && isList(old) && isList(value)) merged.set(key, addPatches(old, value));
    else merged.set(key, value);
  }
  return Object.fromEntries(merged);
}

/**
 * Sets the setting at a dotted path, replacing a whole map or list. Extras are appended instead, since replacing them
 * would prune the installed ones.
 */
export function withSetting(base: Fields, path: string, value: unknown): Fields {
  const { keys } = resolvePath(path);
  const at = (leaf: unknown) => keys.reduceRight((inner, key) => ({ [key]: inner }), leaf) as Fields;
  return mergeLayer(keys.at(-1) === 'extra' ? base : mergeLayer(base, at(null)), at(value));
}

/** Turns settings by dotted path into the nested form of tasd.yaml. */
export function unflatten(settings: FlatSettings): Fields {
  return Object.entries(settings).reduce<Fields>(
    (config, [path, value]) => withSetting(config, path, value),
    HEADER,
  );
}
