import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { messageOf, usageError } from '../base/errors.js';
import { toYaml } from '../base/yaml.js';
import type { KubeObject } from '../kube/objects.js';

/** A file to write. Only its owner may read a secret one. */
export interface Entry {
  readonly text: string;
  readonly secret?: boolean;
}

const HEADER = '# Written by tasd render, which overwrites or deletes this file.\n';
/** Leaves room for a number and the extension in the 255 bytes that file systems allow. */
const LONGEST_STEM = 240;

/** A file for each object, by its path. */
export function entriesOf(
  objects: readonly KubeObject[],
  folderOf: (object: KubeObject) => string = () => '',
  format: (object: KubeObject) => string = toYaml,
): Map<string, Entry> {
  const files = new Map<string, Entry>();
  for (const [index, object] of objects.entries()) {
    const stem =
      folderOf(object) +
      [object.kind, object.metadata.namespace, object.metadata.name]
        .filter(Boolean)
        .join('_')
        .toLowerCase()
        .replace(/[^-\w.]/g, '-')
        .slice(0, LONGEST_STEM);
    let name = `${stem}.yaml`;
    for (let number = index; files.has(name); number++) name = `${stem}_${number}.yaml`;
    files.set(name, { text: format(object), secret: object.kind === 'Secret' });
  }
  return files;
}

/** The YAML files in a folder and in those of its `subfolders` that exist, each with whether tasd wrote it. */
async function present(directory: string, subfolders: readonly string[]): Promise<Map<string, boolean>> {
  const found = new Map<string, boolean>();
  for (const folder of ['', ...subfolders]) {
    for (const name of await readdir(join(directory, folder)).catch(() => [])) {
      const text =
        name.endsWith('.yaml') && (await readFile(join(directory, folder, name), 'utf8').catch(() => ''));
      if (text !== false) found.set(folder + name, text.startsWith(HEADER.trimEnd()));
    }
  }
  return found;
}

/** Makes a folder hold these files. It touches only those that it wrote itself. `flag` named the folder. */
export async function writeFolder(
  directory: string,
  files: ReadonlyMap<string, Entry>,
  flag: string,
  subfolders: readonly string[] = [],
): Promise<string[]> {
  const old = await present(directory, subfolders);
  const taken = [...files.keys()].find((name) => old.get(name) === false);
  if (taken)
    throw usageError(
      `${join(directory, taken)} exists, and tasd did not write it.`,
      `Move it away, or choose another ${flag}.`,
    );
  try {
    for (const [name, { text, secret }] of files) {
      const path = join(directory, name);
      await mkdir(dirname(path), { recursive: true });
      // A file that exists would keep its mode.
      if (secret) await rm(path, { force: true });
      await writeFile(path, HEADER + text, { mode: secret ? 0o600 : 0o666 });
    }
    for (const [name, ours] of old) if (ours && !files.has(name)) await rm(join(directory, name));
  } catch (error) {
    throw usageError(`Cannot write to ${directory}: ${messageOf(error)}.`, `Choose another ${flag}.`);
  }
  return [...files.keys()].map((name) => join(directory, name));
}
