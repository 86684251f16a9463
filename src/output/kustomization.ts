import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Failure, messageOf, usageError } from '../base/errors.js';
import { toYaml } from '../base/yaml.js';
import type { KubeObject } from '../kube/objects.js';

const HEADER = '# Written by tasd render, which overwrites or deletes this file.\n';

/** Leaves room for a number and the extension in the 255 bytes that file systems allow. */
const LONGEST_STEM = 240;

function byFileName(objects: readonly KubeObject[]): Map<string, KubeObject> {
  const files = new Map<string, KubeObject>();
  for (const [index, object] of objects.entries()) {
    const stem = [object.kind, object.metadata.namespace, object.metadata.name]
      .filter(Boolean)
      .join('_')
      .toLowerCase()
      .replace(/[^-\w.]/g, '-')
      .slice(0, LONGEST_STEM);
    let name = `${stem}.yaml`;
    for (let number = index; files.has(name); number++) name = `${stem}_${number}.yaml`;
    files.set(name, object);
  }
  return files;
}

async function write(path: string, content: { kind: string }): Promise<void> {
  const secret = content.kind === 'Secret';
  // A file that exists would keep its mode.
  if (secret) await rm(path, { force: true });
  await writeFile(path, HEADER + toYaml(content), { mode: secret ? 0o600 : 0o666 });
}

/** Writes one file for each object and a kustomization.yaml. It touches only files that it wrote itself. */
export async function writeKustomization(
  directory: string,
  objects: readonly KubeObject[],
): Promise<string[]> {
  const manifests = byFileName(objects);
  const resources = [...manifests.keys()];
  const kustomization = { apiVersion: 'kustomize.config.k8s.io/v1beta1', kind: 'Kustomization', resources };
  const files = new Map<string, { kind: string }>([...manifests, ['kustomization.yaml', kustomization]]);
  try {
    await mkdir(directory, { recursive: true });
    const stale: string[] = [];
    for (const name of (await readdir(directory)).filter((entry) => entry.endsWith('.yaml'))) {
      const ours = (await readFile(join(directory, name), 'utf8').catch(() => '')).startsWith(
        HEADER.trimEnd(),
      );
      if (!ours && files.has(name))
        throw usageError(
          `${join(directory, name)} exists, and tasd did not write it.`,
          'Move it away, or choose another --output-dir.',
        );
      if (ours && !files.has(name)) stale.push(name);
    }
    for (const [name, content] of files) await write(join(directory, name), content);
    for (const name of stale) await rm(join(directory, name));
  } catch (error) {
    throw error instanceof Failure
      ? error
      : usageError(`Cannot write to ${directory}: ${messageOf(error)}.`, 'Choose another --output-dir.');
  }
  return [...files.keys()].map((name) => join(directory, name));
}
