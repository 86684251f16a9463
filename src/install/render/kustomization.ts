import { toYaml } from '../../base/yaml.js';
import type { KubeObject } from '../../kube/objects.js';
import { filesOf, writeFolder } from './folder.js';

/** Writes one file for each object, and a kustomization.yaml. */
export function writeKustomization(
  directory: string,
  objects: readonly KubeObject[],
  warn?: (message: string) => void,
): Promise<string[]> {
  const files = filesOf(objects);
  const text = toYaml({
    apiVersion: 'kustomize.config.k8s.io/v1beta1',
    kind: 'Kustomization',
    resources: [...files.keys()],
  });
  return writeFolder(directory, files.set('kustomization.yaml', { text }), { flag: '--output-dir', warn });
}
