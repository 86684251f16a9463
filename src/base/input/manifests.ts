import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod/mini';
import { isFields, isList } from '../data.js';
import { usageError } from '../errors.js';
import { check } from './check.js';
import { type Document, partOf, readDocuments } from './documents.js';
import { DEFAULT_LIMIT } from './source.js';

/** Labels or annotations. A chart may leave one without a value, which kubectl reads as an empty string. */
const textMap = z.optional(z.record(z.string(), z._default(z.string(), '')));
const segment = z
  .string()
  .check(z.regex(/^(?!\.\.?$)[^/%\s]+$/, 'A name holds no space, slash or percent sign.'));

const manifestSchema = z.looseObject({
  apiVersion: z
    .string()
    .check(z.regex(/^([a-z\d][-a-z\d.]*\/)?[a-z][a-z\d]*$/, 'Write it like v1 or apps/v1.')),
  kind: z.string().check(z.regex(/^[A-Za-z][A-Za-z\d]*$/, 'Write it like ConfigMap.')),
  metadata: z.looseObject({
    name: segment,
    namespace: z.optional(segment),
    labels: textMap,
    annotations: textMap,
  }),
});

export function checkManifest(document: Document): z.output<typeof manifestSchema> {
  return check(manifestSchema, document);
}

/** Replaces each List, as kubectl prints them, by its items. */
export function unwrapLists(documents: readonly Document[]): Document[] {
  return documents.flatMap((document) => {
    const { value } = document;
    if (!isFields(value) || !isList(value.items) || !String(value.kind).endsWith('List')) return [document];
    return unwrapLists(value.items.map((_item, index) => partOf(document, ['items', index])));
  });
}

/** The path itself, or the YAML and JSON files under it if it is a folder. */
export async function filesUnder(path: string): Promise<string[]> {
  const info = await stat(path).catch(() => undefined);
  if (!info?.isDirectory()) return [path];
  const names = await readdir(path, { recursive: true });
  return names
    .filter((name) => /\.(ya?ml|json)$/i.test(name) && !/(^|[/\\])(\.|kustomization\.)/.test(name))
    .sort()
    .map((name) => join(path, name));
}

export function repeatWarning(message: string): string {
  return `${message} The last value counts, as for kubectl.`;
}

/** The objects in a file, or in the YAML and JSON files under a folder. */
export async function readManifests(path: string, warn?: (message: string) => void): Promise<Document[]> {
  if (path.includes('\n'))
    throw usageError(
      'Several lines of text stand in place of a path.',
      'Write an inline manifest as a map, without "|".',
    );
  const onRepeat = (message: string) => warn?.(repeatWarning(message));
  const files: Document[][] = [];
  for (const file of await filesUnder(path))
    files.push(await readDocuments(file, DEFAULT_LIMIT, { onRepeat }));
  const documents = unwrapLists(files.flat());
  // A file that was emptied by accident must not make the next deploy prune the objects that it held.
  if (documents.length === 0)
    throw usageError(`${path} holds no manifest.`, 'Add one, or leave the path out.');
  return documents;
}

export function ofKind(documents: readonly Document[], kind: string): Document[] {
  return documents.filter(
    ({ value }) => isFields(value) && String(value.kind).toLowerCase() === kind.toLowerCase(),
  );
}
