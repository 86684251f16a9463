import { createHash } from 'node:crypto';
import { VERSION } from '../../base/version.js';
import { toYaml } from '../../base/yaml.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Crd } from '../../kube/types.js';
import { keepTemplateOf, templateOf } from './chart-templates.js';
import { filesOf, filesThatStay, writeFolder } from './folder.js';

/**
 * Whether this is a CRD that belongs in the chart's crds/ folder. Only from there does Helm install a CRD before the
 * chart's objects of that kind. The NRT CRD never goes there: other installers bring it too, and Helm 4 applies crds/
 * over whatever exists.
 */
function mustComeFirst(crd: KubeObject, objects: readonly KubeObject[]): boolean {
  if (crd.kind !== 'CustomResourceDefinition') return false;
  const { group = '', names } = (crd.spec ?? {}) as Partial<Crd['spec']>;
  if (names?.kind === 'NodeResourceTopology') return false;
  return objects.some(({ apiVersion, kind }) => kind === names?.kind && apiVersion.startsWith(`${group}/`));
}

/** Writes a Helm chart. */
export async function writeChart(
  directory: string,
  objects: readonly KubeObject[],
  warn?: (message: string) => void,
): Promise<string[]> {
  const comesFirst = (object: KubeObject) => mustComeFirst(object, objects);
  const files = filesOf(
    objects,
    (object) => (comesFirst(object) ? 'crds/' : 'templates/'),
    (object) => (comesFirst(object) ? toYaml(object) : templateOf(object)),
  );
  files.set('templates/kept.yaml', { text: keepTemplateOf(objects) });
  // Flux upgrades a release only when the chart's version changes. So the version includes a digest of the content.
  const content = [...files, ...(await filesThatStay(directory, 'templates/', files))];
  const digest = createHash('sha256').update(JSON.stringify(content)).digest('hex').slice(0, 12);
  const description = "Kubernetes' topology-aware (NUMA) scheduling stack, as rendered by tasd";
  files.set('Chart.yaml', {
    text: toYaml({
      apiVersion: 'v2',
      name: 'topology-aware-scheduling',
      description,
      version: `${VERSION}+${digest}`,
      appVersion: VERSION,
    }),
  });
  files.set('values.yaml', { text: '# The chart has no values. Change tasd.yaml, and render it again.\n' });
  return writeFolder(directory, files, { flag: '--helm-chart', subfolders: ['crds/', 'templates/'], warn });
}
