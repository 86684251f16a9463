import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Failure, messageOf, usageError } from '../base/errors.js';
import { toYaml } from '../base/yaml.js';
import type { KubeObject } from '../kube/objects.js';

const HEADER = '# Written by tasd render, which overwrites or deletes this file.\n';

function fileNames(objects: readonly KubeObject[]): string[] {
  const names = objects.map(({ kind, metadata }) =>
    [kind, metadata.namespace, metadata.name]
      .filter(Boolean)
      .join('_')
      .toLowerCase()
      .replace(/[^-\w.]/g, '-'),
  );
  return names.map((name, index) => `${name}${names.indexOf(name) < index ? `_${index}` : ''}.yaml`);
}

/** Writes one file for each object and a kustomization.yaml. It touches only files that it wrote itself. */
export async function writeKustomization(
  directory: string,
  objects: readonly KubeObject[],
): Promise<string[]> {
  const resources = fileNames(objects);
  const kustomization = { apiVersion: 'kustomize.config.k8s.io/v1beta1', kind: 'Kustomization', resources };
  const files = new Map<string, unknown>([
    ...resources.map((name, index) => [name, objects[index]] as const),
    ['kustomization.yaml', kustomization],
  ]);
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
    for (const [name, content] of files) await writeFile(join(directory, name), HEADER + toYaml(content));
    for (const name of stale) await rm(join(directory, name));
  } catch (error) {
    throw error instanceof Failure
      ? error
      : usageError(`Cannot write to ${directory}: ${messageOf(error)}.`, 'Choose another --output-dir.');
  }
  return [...files.keys()].map((name) => join(directory, name));
}
