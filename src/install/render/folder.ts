import { attempt, noop } from 'es-toolkit';
import yaml from 'js-yaml';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { codeOf, failure, messageOf, usageError } from '../../base/errors.js';
import { nameSome } from '../../base/text.js';
import { toYaml } from '../../base/yaml.js';
import type { KubeObject } from '../../kube/objects.js';

/** A file to write. A `secret` file is readable only by its owner. */
export interface RenderedFile {
  readonly text: string;
  readonly secret?: boolean;
}

const SIGNATURE = '# Written by tasd render, which overwrites or deletes this file';
/** The longest file name before its suffix. It leaves room for a number and ".yaml" in a file system's 255 bytes. */
const LONGEST_STEM = 240;

function stemOf({ kind, metadata }: KubeObject): string {
  return [kind, metadata.namespace, metadata.name]
    .filter(Boolean)
    .join('_')
    .toLowerCase()
    .replace(/[^-\w.]/g, '-')
    .slice(0, LONGEST_STEM);
}

/** A file for each object, by its path. */
export function filesOf(
  objects: readonly KubeObject[],
  folderOf: (object: KubeObject) => string = () => '',
  format: (object: KubeObject) => string = toYaml,
): Map<string, RenderedFile> {
  const files = new Map<string, RenderedFile>();
  for (const [index, object] of objects.entries()) {
    const stem = folderOf(object) + stemOf(object);
    let name = `${stem}.yaml`;
    for (let number = index; files.has(name); number++) name = `${stem}_${number}.yaml`;
    files.set(name, { text: format(object), secret: object.kind === 'Secret' });
  }
  return files;
}

/** The first line of a rendered file. Its digest shows whether the file was edited later, or copied to another name. */
function headerOf(name: string, text: string): string {
  const digest = createHash('sha256').update(`${name}\n${text}`).digest('hex').slice(0, 16);
  return `${SIGNATURE} unless you edit it (${digest}).`;
}

/** Whether tasd gives this name to a file with this text. */
function isNamedFor(name: string, text: string): boolean {
  if (/^(kustomization|Chart|values)\.yaml$/.test(name)) return true;
  const [, stem] = attempt(() => stemOf(yaml.load(text) as KubeObject));
  return [basename(name, '.yaml'), basename(name).replace(/_\d+\.yaml$/, '')].some((each) => each === stem);
}

/**
 * A file that is already in the folder. It is `unverified` if its header comes from a tasd release that wrote no
 * digest.
 */
interface ExistingFile {
  readonly state: 'intact' | 'unverified' | 'edited' | 'foreign';
  readonly content: string;
  /** The content without its first line. */
  readonly text: string;
}

function examine(name: string, content: string): ExistingFile {
  // Git may have changed the line endings.
  const [header = '', ...lines] = content.split(/\r?\n/);
  const text = lines.join('\n');
  if (header === headerOf(name, text)) return { state: 'intact', content, text };
  if (header === `${SIGNATURE}.` && isNamedFor(name, text)) return { state: 'unverified', content, text };
  return { state: header.startsWith(SIGNATURE) ? 'edited' : 'foreign', content, text };
}

/** Reads the YAML files in a folder and in its `subfolders`. A missing folder counts as empty. */
async function present(directory: string, subfolders: readonly string[]): Promise<Map<string, ExistingFile>> {
  const found = new Map<string, ExistingFile>();
  for (const folder of ['', ...subfolders]) {
    const names = await readdir(join(directory, folder)).catch(() => []);
    for (const name of names.filter((each) => each.endsWith('.yaml')).map((each) => folder + each))
      found.set(name, examine(name, await readFile(join(directory, name), 'utf8').catch(() => '')));
  }
  return found;
}

/**
 * The user's own or edited files in a subfolder, which stay there beside the rendered `files`. Each is returned as a
 * pair of name and content.
 */
export async function filesThatStay(
  directory: string,
  subfolder: string,
  files: ReadonlyMap<string, RenderedFile>,
): Promise<string[][]> {
  const staying = [...(await present(join(directory, subfolder), []))].filter(
    ([name, { state }]) => (state === 'foreign' || state === 'edited') && !files.has(subfolder + name),
  );
  return staying.map(([name, { content }]) => [name, content]);
}

/** Renames a file to an unused name that Helm, kubectl, Argo CD and Flux all ignore. */
async function setAside(path: string): Promise<string> {
  const stem = join(dirname(path), `.${basename(path, '.yaml')}`);
  let aside = `${stem}.old`;
  for (let number = 2; existsSync(aside); number++) aside = `${stem}.old${number}`;
  await rename(path, aside);
  return aside;
}

/** Writes a file atomically, since the next render would mistake a truncated file for the user's own. */
async function replaceFile(path: string, text: string, mode: number): Promise<void> {
  const partial = join(dirname(path), '.tasd-partial');
  try {
    await rm(partial, { force: true });
    await writeFile(partial, text, { mode });
    await rename(partial, path);
  } finally {
    await rm(partial, { force: true });
  }
}

interface FolderOptions {
  /** The flag that named the folder. */
  readonly flag: string;
  readonly subfolders?: readonly string[];
  readonly warn?: (message: string) => void;
}

/**
 * Makes a folder hold these files. It overwrites or deletes a file only if tasd wrote it under that name, and nobody
 * has edited it.
 */
export async function writeFolder(
  directory: string,
  files: ReadonlyMap<string, RenderedFile>,
  { flag, subfolders = [], warn = noop }: FolderOptions,
): Promise<string[]> {
  const old = await present(directory, subfolders);
  const pathsOf = (
    state: ExistingFile['state'],
    which: (wanted: RenderedFile | undefined, found: ExistingFile) => boolean,
  ) =>
    [...old].flatMap(([name, found]) =>
      found.state === state && which(files.get(name), found) ? join(directory, name) : [],
    );
  const [taken] = pathsOf('foreign', (wanted) => !!wanted);
  if (taken)
    throw usageError(
      `${taken} exists, and tasd did not write it.`,
      `Move it away, or choose another ${flag}.`,
    );
  const edited = pathsOf('edited', (wanted, { text }) => !!wanted && wanted.text !== text);
  if (edited.length > 0)
    throw usageError(
      `This render would overwrite what was edited in ${nameSome(edited)}.`,
      `Make the change in tasd.yaml and delete each edited file, or choose another ${flag}.`,
    );
  try {
    const aside: string[] = [];
    for (const path of pathsOf('unverified', (wanted, { text }) => wanted?.text !== text))
      aside.push(await setAside(path));
    if (aside.length > 0)
      warn(
        `tasd cannot tell whether the files of an earlier release were edited, so it kept those that change as ${nameSome(aside)}. Delete the .old files if you need nothing from them.`,
      );
    for (const [name, { text, secret }] of files) {
      const path = join(directory, name);
      await mkdir(dirname(path), { recursive: true });
      await replaceFile(path, `${headerOf(name, text)}\n${text}`, secret ? 0o600 : 0o666);
    }
    for (const [name, { state }] of old)
      if (state === 'intact' && !files.has(name)) await rm(join(directory, name));
  } catch (error) {
    const message = `Cannot write to ${directory}: ${messageOf(error)}.`;
    if (/^(ENOSPC|EDQUOT|EFBIG)$/.test(codeOf(error)))
      throw failure('NoSpace', message, 'Make room there, then run the command again.');
    throw usageError(message, `Choose another ${flag}.`);
  }
  for (const path of pathsOf('edited', (wanted) => !wanted))
    warn(
      `${path} is no part of this render, but it stays, since it was edited or copied. Delete it, or delete its first line to make it your own.`,
    );
  return [...files.keys()].map((name) => join(directory, name));
}
