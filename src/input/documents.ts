import { constants } from 'node:buffer';
import yaml from 'js-yaml';
import { isFields, parseJson } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { lineOf, type Path } from './lines.js';
import { MIB, readSource, type Source } from './source.js';
import { MAX_DEPTH, strayError, syntaxError } from './syntax-errors.js';

/** One YAML or JSON document. */
export interface Document {
  readonly value: unknown;
  /** The same tree with every scalar as it was typed, so that `1.10` or `007` can stay text. */
  spelled(): unknown;
  /** Where a value stands, for an error: "tasd.yaml:4". */
  place(path: Path): string;
}

const MAX_ALIASED_VALUES = 100_000;
/** `config get` prints all extras inline, and they have no limit together. It can print no more than one string holds. */
const CONFIG_LIMIT = constants.MAX_STRING_LENGTH;

// js-yaml exports its types, but its type declarations leave them out.
const { types } = yaml as unknown as { types: Record<'null' | 'merge', yaml.Type> };
// Kubernetes reads 0644 as octal, where YAML 1.2 would make it 644.
const octal = new yaml.Type('!octal', {
  kind: 'scalar',
  resolve: (text: string) => /^0[0-7]+$/.test(text),
  construct: (text: string) => parseInt(text, 8),
});
const SPELLED = yaml.FAILSAFE_SCHEMA.extend({ implicit: [types.null, types.merge] });
const TYPED = SPELLED.extend({ implicit: [octal] }).extend({
  implicit: (yaml.CORE_SCHEMA as unknown as { implicit: yaml.Type[] }).implicit,
});

// The kubelet reads YAML 1.1, in which yes and off are booleans too.
const oldBoolean = new yaml.Type('!boolean', {
  kind: 'scalar',
  resolve: (text: string) => /^(y|n|yes|no|on|off)$/i.test(text),
  construct: (text: string) => /^(y|yes|on)$/i.test(text),
});
const LENIENT = TYPED.extend({ implicit: [oldBoolean] });

/** `lenient` reads as the kubelet does, for which the last of two equal keys counts. `onRepeat` is told of the first such. */
export interface Reading {
  readonly lenient?: boolean;
  readonly onRepeat?: (message: string) => void;
}

/** Without aliases a text holds fewer values than characters, so whatever exceeds that came from them. */
function expansionLimit(source: Source): (value: unknown) => void {
  let values = source.text.length + MAX_ALIASED_VALUES;
  let characters = source.text.length + 16 * MIB;
  const count = (value: unknown, depth = 0): void => {
    if (typeof value === 'string') characters -= value.length;
    if (--values < 0 || characters < 0 || depth > MAX_DEPTH) {
      throw usageError(
        `${source.name} expands past the limit of ${MAX_ALIASED_VALUES} aliased values, 16 MiB or ${MAX_DEPTH} levels.`,
        'Use fewer nested aliases, and none that contains itself.',
      );
    }
    if (isFields(value)) for (const key of Object.keys(value)) characters -= key.length;
    if (typeof value === 'object' && value !== null)
      for (const item of Object.values(value)) count(item, depth + 1);
  };
  return count;
}

/** Counts aliases as they are read, since the parser itself expands a list of them that is used as a key. */
function aliasCounter(source: Source): yaml.LoadOptions['listener'] {
  const count = expansionLimit(source);
  let previous: yaml.EventType | undefined;
  return (event, { kind, result }) => {
    if (event === 'close' && previous === 'open' && !kind) count(result);
    previous = event;
  };
}

function load(source: Source, schema: yaml.Schema, { lenient, onRepeat }: Reading, json = false): unknown[] {
  const options = { schema, json, maxDepth: MAX_DEPTH, listener: aliasCounter(source) };
  try {
    return yaml.loadAll(source.text, null, options);
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    if (!lenient || json || !error.reason.includes('duplicated')) throw syntaxError(source, error);
    onRepeat?.(syntaxError(source, error).message);
    return load(source, schema, {}, true);
  }
}

/** The documents of a source, without the empty ones. */
export function parseDocuments(source: Source, reading: Reading = {}): Document[] {
  // Large JSON is kubectl's output, which the native parser reads several times faster.
  const json = source.text.length > 4 * MIB ? parseJson(source.text) : undefined;
  const values = json === undefined ? load(source, reading.lenient ? LENIENT : TYPED, reading) : [json];
  expansionLimit(source)(values);
  let spelled: unknown[] | undefined;
  return values
    .map((value, index) => ({
      value,
      spelled: () => (spelled ??= load(source, SPELLED, {}, reading.lenient))[index],
      place: (path: Path) => `${source.name}:${lineOf(source.text, SPELLED, index, path)}`,
    }))
    .filter(({ value }) => value !== null && value !== undefined);
}

/** To YAML, a stray comment and the compact JSON after it are together one valid string, which no file is meant to be. */
export function parseFile(source: Source, reading?: Reading): Document[] {
  const documents = parseDocuments(source, reading);
  const stray = typeof documents[0]?.value === 'string' && strayError(source);
  if (stray) throw stray;
  return documents;
}

export async function readDocuments(path: string, limit?: number): Promise<Document[]> {
  return parseFile(await readSource(path, limit));
}

/** The only document of a file. The default limit is that of a tasd.yaml. */
export async function readDocument(path: string, limit = CONFIG_LIMIT): Promise<Document> {
  const source = await readSource(path, limit);
  const [first, second] = parseFile(source);
  if (!first) throw usageError(`${source.name} is empty.`, 'Check that it is the right file.');
  if (second) throw usageError(`${second.place([])}: a second document begins here.`, 'Keep one document.');
  return first;
}

/** A part of a document, such as one item of a List. */
export function partOf(document: Document, at: Path): Document {
  return {
    value: valueAt(document.value, at),
    spelled: () => valueAt(document.spelled(), at),
    place: (path) => document.place([...at, ...path]),
  };
}

/** Data that was not read from a file, to be checked in the same way. */
export function documentOf(value: unknown, place: (path: Path) => string): Document {
  return { value, spelled: () => value, place };
}

export function valueAt(root: unknown, path: Path): unknown {
  return path.reduce<unknown>(
    (value, key) => (value as Record<PropertyKey, unknown> | null | undefined)?.[key],
    root,
  );
}
