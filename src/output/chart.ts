import { VERSION } from '../base/version.js';
import { toYaml } from '../base/yaml.js';
import type { KubeObject } from '../kube/objects.js';
import { entriesOf, writeFolder } from './folder.js';

/** Helm expands `{{`, deletes `<no value>`, and trims a template, which would cut the end off a last block of text. */
const ALTERED = /\{\{|<no value>|: [|>]\d?\+$/m;

/** A template that gives just this object. In JSON, an escape hides from Helm what it would alter. */
function templateOf(object: KubeObject): string {
  const text = toYaml(object);
  if (!ALTERED.test(text) && !/\s\n$/.test(text)) return text;
  return `${JSON.stringify(object, undefined, 2).replace(/\{(?=\{)|<(?=no value>)|[\u007f-\u009f\u2028\u2029]/g, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, '0')}`)}\n`;
}

/** Writes a Helm chart. CRDs go where Helm installs them first and never deletes them, and are no templates there. */
export function writeChart(directory: string, objects: readonly KubeObject[]): Promise<string[]> {
  const isCrd = ({ kind }: KubeObject) => kind === 'CustomResourceDefinition';
  const files = entriesOf(
    objects,
    (object) => (isCrd(object) ? 'crds/' : 'templates/'),
    (object) => (isCrd(object) ? toYaml(object) : templateOf(object)),
  );
  const description = "Kubernetes' topology-aware (NUMA) scheduling stack, as rendered by tasd";
  files.set('Chart.yaml', {
    text: toYaml({
      apiVersion: 'v2',
      name: 'topology-aware-scheduling',
      description,
      version: VERSION,
      appVersion: VERSION,
    }),
  });
  files.set('values.yaml', { text: '# The chart has no values. Change tasd.yaml, and render it again.\n' });
  return writeFolder(directory, files, '--helm-chart', ['crds/', 'templates/']);
}
