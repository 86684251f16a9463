import * as z from 'zod/mini';
import { isFields, isList, valueAt } from '../data.js';
import { UsageError } from '../errors.js';
import type { Problem } from '../finding.js';
import { toJson } from '../json.js';
import { nearest, suggest } from '../text.js';
import { numberOf } from '../yaml-scalars.js';
import type { Document } from './documents.js';
import type { Path } from './lines.js';

type InputSchema = z.core.$ZodType;
type Complain = (path: Path, message: string, hint: string) => void;

const BOOLEANS = new Map([
  ...['true', 'yes', 'on'].map((word) => [word, true] as const),
  ...['false', 'no', 'off'].map((word) => [word, false] as const),
]);
const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  number: 'a number',
  bigint: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a map',
  record: 'a map',
};
const MOST_PROBLEMS = 20;

/** Whether an unknown key is a typo, in a map that allows unknown keys. Only a near miss of a long known key counts. */
function isTypo(key: string, known: readonly string[]): boolean {
  const best = nearest(key, known);
  return best !== undefined && best.word.length >= 8 && best.edits <= 2;
}

/** Converts each value to the type that the schema expects, where that is unambiguous. It also reports unknown keys. */
function coerce(
  schema: InputSchema,
  value: unknown,
  path: Path,
  document: Document,
  complain: Complain,
): unknown {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  const child = (inner: InputSchema, item: unknown, key: PropertyKey) =>
    coerce(inner, item, [...path, key], document, complain);
  const word = typeof value === 'string' ? value.trim().toLowerCase() : undefined;
  switch (def.type) {
    case 'optional':
    case 'default':
    case 'prefault':
      return value === null ? undefined : coerce(def.innerType, value, path, document, complain);
    case 'string':
      return ['number', 'bigint', 'boolean'].includes(typeof value)
        ? String(valueAt(document.spelled(), path) ?? value)
        : value;
    case 'number':
      if (word === undefined) return value;
      return /^[-+]?\d+$/.test(word) ? Number(word) : (numberOf(word) ?? value);
    case 'boolean':
      return BOOLEANS.get(word ?? '') ?? value;
    case 'enum':
      return Object.values(def.entries).find((option) => String(option).toLowerCase() === word) ?? value;
    case 'array':
      return isList(value) ? value.map((item, index) => child(def.element, item, index)) : value;
    case 'record':
      if (!isFields(value)) return value;
      // Zod would silently drop this key.
      if (Object.hasOwn(value, '__proto__'))
        complain([...path, '__proto__'], 'is not a valid key', 'Rename it.');
      return Object.fromEntries(
        Object.entries(value).map(([key, item]) => [key, child(def.valueType, item, key)]),
      );
    case 'object': {
      if (!isFields(value)) return value;
      const known = Object.keys(def.shape);
      const strict = def.catchall?._zod.def.type === 'never';
      return Object.fromEntries(
        Object.entries(value).flatMap(([key, item]) => {
          const inner = known.includes(key) ? def.shape[key] : undefined;
          if (inner) return [[key, child(inner, item, key)]];
          if (!strict && !isTypo(key, known)) return [[key, item]];
          complain([...path, key], 'is not a known key', suggest(key, known));
          return [];
        }),
      );
    }
    default:
      return value;
  }
}

function describe(issue: z.core.$ZodIssue, found: unknown, secret: boolean): [message: string, hint: string] {
  // A document that is a single scalar is the wrong file, and may be a token or a password. So it is never quoted.
  const hidden = secret || issue.path.length === 0;
  const scalar = !hidden
    ? toJson(found)
    : issue.code === 'invalid_type'
      ? (TYPE_NAMES[typeof found] ?? 'empty')
      : 'what it is';
  const shown = isList(found) ? 'a list' : isFields(found) ? 'a map' : scalar;
  const options = issue.code === 'invalid_value' ? issue.values.map(String) : undefined;
  if (found === undefined) return ['is missing', options ? `Set it to ${options.join(' or ')}.` : 'Add it.'];
  if (options) return [`cannot be ${shown}`, suggest(typeof found === 'string' ? found : '', options)];
  switch (issue.code) {
    case 'invalid_type':
      return [`must be ${TYPE_NAMES[issue.expected] ?? issue.expected}, not ${shown}`, 'Correct the value.'];
    case 'invalid_key':
      return ['is not a valid key', issue.issues[0]?.message ?? issue.message];
    case 'too_small':
      return [
        `cannot be ${shown}`,
        `Give at least ${issue.minimum}${issue.origin === 'string' ? ' character' : ''}.`,
      ];
    case 'too_big':
      return [`cannot be ${shown}`, `Give at most ${issue.maximum}.`];
    default:
      return [isFields(found) || isList(found) ? 'is not valid' : `cannot be ${shown}`, issue.message];
  }
}

function formatPath(path: Path): string {
  const text = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`)).join('');
  return text.replace(/^\./, '') || 'the document';
}

/**
 * Validates a document against a schema, and returns its value. Otherwise it throws a UsageError with the place and
 * the fix of each mistake. With `secret`, the error quotes no value.
 */
export function check<S extends InputSchema>(
  schema: S,
  document: Document,
  { secret = false } = {},
): z.output<S> {
  const problems: Problem[] = [];
  const complain: Complain = (path, message, hint) => {
    if (problems.length === MOST_PROBLEMS) return;
    problems.push({
      reason: 'InvalidInput',
      message: `${document.place(path)}: ${formatPath(path)} ${message}.`,
      hint,
    });
  };
  const value = coerce(schema, document.value, [], document, complain);
  const result = z.safeParse(schema, value);
  for (const issue of result.error?.issues ?? [])
    complain(issue.path, ...describe(issue, valueAt(value, issue.path), secret));
  if (!result.success || problems.length > 0) throw new UsageError(...problems);
  return result.data;
}
