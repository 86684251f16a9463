import yaml from 'js-yaml';
import { type Fields, valueAt } from '../data.js';
import { usageError } from '../errors.js';
import { parseJson } from '../json.js';
import { EXPANSION_LIMIT, expansionBudget } from './expansion.js';
import { lineOf, type Path } from './lines.js';
import { type LikelyMistake, mistakeListener } from './likely-mistakes.js';
import { MIB, readSource, type Source } from './source.js';
import { foreignSyntaxError, syntaxError } from './syntax-errors.js';
import { KUBERNETES, PARSER_OPTIONS, SPELLED } from './yaml-schemas.js';

/** One YAML or JSON document. */
export interface Document {
  /** The content, with each scalar typed as Kubernetes would type it. */
  readonly value: unknown;
  /** The parsed value again, with every scalar as it was typed, so that `1.10` or `007` can stay text. */
  spelled(): unknown;
  /** Where a value stands, for an error: "tasd.yaml:4". */
  place(path: Path): string;
}

export interface Reading {
  /** Whether the map at this path of keys is in one of tasd's own formats, where a repeated key is an error. */
  readonly isStrict?: (within: readonly string[]) => boolean;
  /**
   * Gets a message for each repeated key in a map that is not strict. The last value counts there, as it does for
   * kubectl and the kubelet.
   */
  readonly onRepeat?: (message: string) => void;
}

function judgeMistake(
  { name }: Source,
  { type, text, position, within, override }: LikelyMistake,
  map: unknown,
  reading: Reading,
): void {
  const place = `${name}:${position}`;
  const strict = reading.isStrict?.(within);
  if (type === 'not a number') {
    if (!strict)
      throw usageError(`${place}: ${text} is a number that JSON cannot hold.`, 'Put it in quotes.');
  } else if (type === 'key before merge') {
    if (strict) return;
    override?.(map as Fields);
    reading.onRepeat?.(`${place}: duplicate key "${text}", which "<<" merges in after it.`);
  } else if (type === 'repeated key') {
    const message = `${place}: duplicate key "${text}".`;
    if (strict) throw usageError(message, 'Keep one of the two.');
    reading.onRepeat?.(message);
  } else if (/^[\w./-]+:/.test(text)) {
    // What follows the colon is not quoted, since it may be a password.
    const [key = ''] = text.split(':');
    throw usageError(`${place}: a space is missing after "${key}:".`, `Write it like {${key}: value}.`);
  } else if (strict || text.includes('=')) {
    throw usageError(
      `${place}: this entry of a map has no colon and no value.`,
      'Write it like {key: value}.',
    );
  }
}

function expansionLimit({ name, text }: Source): (value: unknown) => void {
  const fits = expansionBudget(text.length);
  return (value) => {
    if (!fits(value))
      throw usageError(
        `${name} expands past the limit of ${EXPANSION_LIMIT}.`,
        'Use fewer nested aliases, and none that contains itself.',
      );
  };
}

function load(source: Source, schema: yaml.Schema, reading?: Reading): unknown[] {
  const findMistakes =
    reading && mistakeListener((mistake, map) => judgeMistake(source, mistake, map, reading));
  const count = expansionLimit(source);
  let previous: yaml.EventType | undefined;
  const listener = (event: yaml.EventType, state: yaml.State) => {
    // Aliases are counted as they are read, since the parser itself expands those that it merges.
    if (event === 'close' && previous === 'open' && !state.kind) count(state.result);
    previous = event;
    findMistakes?.(event, state);
  };
  try {
    return yaml.loadAll(source.text, null, { ...PARSER_OPTIONS, schema, listener });
  } catch (error) {
    throw error instanceof yaml.YAMLException ? syntaxError(source, error) : error;
  }
}

/** The documents of a source, without the empty ones. */
export function parseDocuments(source: Source, reading: Reading = {}): Document[] {
  // Large JSON is kubectl's output, which the native parser reads several times faster.
  const json = source.text.length > 4 * MIB ? parseJson(source.text) : undefined;
  const values = json === undefined ? load(source, KUBERNETES, reading) : [json];
  expansionLimit(source)(values);
  let spelled: unknown[] | undefined;
  return values
    .map((value, index) => ({
      value,
      spelled: () => (spelled ??= json === undefined ? load(source, SPELLED) : values)[index],
      place: (path: Path) => `${source.name}:${lineOf(source.text, index, path)}`,
    }))
    .filter(({ value }) => value !== null && value !== undefined);
}

/**
 * Like `parseDocuments`, but also refuses a JavaScript comment that is followed by compact JSON. YAML would read the
 * two together as one valid string, and no input file is meant to be a string.
 */
export function parseFile(source: Source, reading?: Reading): Document[] {
  const documents = parseDocuments(source, reading);
  const error = typeof documents[0]?.value === 'string' && foreignSyntaxError(source);
  if (error) throw error;
  return documents;
}

export async function readDocuments(path: string, limit?: number, reading?: Reading): Promise<Document[]> {
  return parseFile(await readSource(path, limit), reading);
}

/** The only document of a file in one of tasd's own formats. */
export async function readDocument(path: string, limit?: number, reading?: Reading): Promise<Document> {
  const source = await readSource(path, limit);
  const [first, second] = parseFile(source, { isStrict: () => true, ...reading });
  if (!first) throw usageError(`${source.name} is empty.`, 'Check that it is the right file.');
  if (second) throw usageError(`${second.place([])}: a second document begins here.`, 'Keep one document.');
  return first;
}

/**
 * The document with every key and value as the text that was typed, so that the schema decides what `007` or `no`
 * means.
 */
export function asSpelled(document: Document): Document {
  return { ...document, value: document.spelled() };
}

/** A part of a document, such as one item of a List. */
export function partOf(document: Document, at: Path): Document {
  return {
    value: valueAt(document.value, at),
    spelled: () => valueAt(document.spelled(), at),
    place: (path) => document.place([...at, ...path]),
  };
}

/** Wraps data that was not read from a file as a Document, so that `check` can validate it. */
export function documentOf(value: unknown, place: (path: Path) => string): Document {
  return { value, spelled: () => value, place };
}
