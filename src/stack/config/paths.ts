import type * as z from 'zod/mini';
import { isFields } from '../../base/data.js';
import { configSchema } from './schema.js';

/** Settings by their dotted paths, as in "updater.type". A map such as a node selector is one setting. */
export type FlatSettings = Readonly<Record<string, unknown>>;

type SchemaNode = z.core.$ZodTypes;

function unwrap(schema: SchemaNode): SchemaNode {
  const { def } = schema._zod;
  return 'innerType' in def ? unwrap(def.innerType as SchemaNode) : schema;
}

function childOf(schema: SchemaNode, key: string): SchemaNode | undefined {
  const { def } = unwrap(schema)._zod;
  return def.type === 'object' && Object.hasOwn(def.shape, key) ? (def.shape[key] as SchemaNode) : undefined;
}

/** The schema of each entry, if `schema` is a map of sections, like `pools`. */
function entryOf(schema: SchemaNode): SchemaNode | undefined {
  const { def } = unwrap(schema)._zod;
  return def.type === 'record' && def.valueType._zod.def.type === 'object'
    ? (def.valueType as SchemaNode)
    : undefined;
}

/** Turns a nested config, or any part of one, into settings by dotted path. */
export function flatten(settings: unknown, schema: SchemaNode = configSchema, prefix = ''): FlatSettings {
  const entry = entryOf(schema);
  const entries = Object.entries(isFields(settings) ? settings : {}).flatMap(
    ([key, value]): [string, unknown][] => {
      const inner = entry ?? childOf(schema, key);
      if (!inner || value === undefined) return [];
      const isSection =
        entry !== undefined || inner._zod.def.type === 'prefault' || entryOf(inner) !== undefined;
      return isSection && value !== null
        ? Object.entries(flatten(value, inner, `${prefix}${key}.`))
        : [[prefix + key, value]];
    },
  );
  return Object.fromEntries(entries);
}

/**
 * Splits a dotted path into its keys, and gives the schema's type at that path. After the name of a map such as
 * `labels`, the rest of the path is one key, dots included.
 */
export function resolvePath(
  path: string,
  schema: SchemaNode = configSchema,
): { keys: string[]; type?: string } {
  const { def } = unwrap(schema)._zod;
  const entry = entryOf(schema);
  if (def.type === 'record' && !entry) return { keys: [path.replaceAll('\\.', '.')], type: 'string' };
  const [key = '', ...rest] = path.split('.');
  const inner = entry ?? childOf(schema, key);
  if (!inner || rest.length === 0)
    return { keys: [key, ...rest], type: inner && unwrap(inner)._zod.def.type };
  const { keys, type } = resolvePath(rest.join('.'), inner);
  return { keys: [key, ...keys], type };
}

/** Whether a dotted path is `section`, or lies in it. */
export function isWithin(path: string, section: string): boolean {
  return `${path}.`.startsWith(`${section}.`);
}
