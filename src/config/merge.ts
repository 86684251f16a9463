import { isDeepStrictEqual } from 'node:util';
import { type Fields, isFields, isList } from '../base/data.js';
import { type Flat, resolvePath } from './paths.js';
import { API_VERSION } from './schema.js';

export const HEADER = { apiVersion: API_VERSION, kind: 'Config' };

/** Maps merge, `null` deletes, extras and patches add up, and any other value replaces the old one. */
export function mergeLayer(base: Fields, layer: Fields): Fields {
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(layer)) {
    const old = merged.get(key);
    if (value === null) merged.delete(key);
    else if (isFields(value)) merged.set(key, mergeLayer(isFields(old) ? old : {}, value));
    else if (/^(extra|patches)$/.test(key) && isList(old) && isList(value))
      merged.set(key, [
        ...old,
        ...value.filter((item) => !old.some((each) => isDeepStrictEqual(each, item))),
      ]);
    else merged.set(key, value);
  }
  return Object.fromEntries(merged);
}

/** An override replaces a whole map or list, but for the extras: replacing those would prune them. */
export function withSetting(base: Fields, path: string, value: unknown): Fields {
  const { keys } = resolvePath(path);
  const at = (leaf: unknown) => keys.reduceRight((inner, key) => ({ [key]: inner }), leaf) as Fields;
  return mergeLayer(keys.at(-1) === 'extra' ? base : mergeLayer(base, at(null)), at(value));
}

/** Settings by path as a tasd.yaml. */
export function unflatten(settings: Flat): Fields {
  return Object.entries(settings).reduce<Fields>(
    (config, [path, value]) => withSetting(config, path, value),
    HEADER,
  );
}
