import { existsSync } from 'node:fs';
import { failure, usageError } from '../../base/errors.js';
import { suggest } from '../../base/text.js';
import { check } from '../../input/check.js';
import { type Document, documentOf, partOf, valueAt } from '../../input/documents.js';
import { ofKind, readManifests } from '../../input/manifests.js';
import type { Api } from '../../kube/client/api.js';
import { RUNTIME_CLASS } from '../../kube/kinds.js';
import { describe, type KubeObject, type Ref } from '../../kube/objects.js';
import type { PodSpec } from '../../kube/types.js';
import { podSpecShape, type RuntimeClass, runtimeClassesIn } from './shapes.js';

export interface PodSource {
  /** Such as "Deployment db". */
  readonly title: string;
  readonly spec: PodSpec;
  readonly qosClass?: string;
  readonly runtimeClasses: readonly RuntimeClass[];
}

/** With kubectl's short names. */
const KINDS = [
  ['v1', 'Pod', 'po'],
  ['apps/v1', 'Deployment', 'deploy'],
  ['apps/v1', 'StatefulSet', 'sts'],
  ['apps/v1', 'DaemonSet', 'ds'],
  ['apps/v1', 'ReplicaSet', 'rs'],
  ['batch/v1', 'Job', 'job'],
  ['batch/v1', 'CronJob', 'cj'],
  ['v1', 'ReplicationController', 'rc'],
  ['v1', 'PodTemplate', 'podtemplate'],
] as const;

const TEMPLATE_PATHS = [
  ['spec', 'template', 'spec'],
  ['spec', 'jobTemplate', 'spec', 'template', 'spec'],
  ['template', 'spec'],
];

/** The object that KIND/NAME means, unless the text names a file. */
export function parseReference(text: string): Ref | undefined {
  const [, word, name] = /^([A-Za-z]+)(?:\.[a-z]+)?\/([^/]+)$/.exec(text) ?? [];
  if (!word || !name || existsSync(text)) return undefined;
  const known = KINDS.find(([, kind, short]) =>
    [kind, `${kind}s`, short].some((alias) => alias.toLowerCase() === word.toLowerCase()),
  );
  if (known) return { apiVersion: known[0], kind: known[1], name };
  if (/\.(ya?ml|json)$/.test(name)) return undefined;
  const kinds = KINDS.map(([, kind]) => kind.toLowerCase());
  throw usageError(`${text} is no file, and "${word}" is no kind with a pod template.`, suggest(word, kinds));
}

function specPath(document: Document): string[] | undefined {
  return ofKind([document], 'Pod').length > 0
    ? ['spec']
    : TEMPLATE_PATHS.find((path) => valueAt(document.value, path));
}

function podIn(documents: readonly Document[], origin: string): PodSource {
  const [first, second] = documents.filter(specPath);
  if (!first)
    throw usageError(
      `${origin} holds no Pod and no workload with a pod template.`,
      'Check that it is the right file.',
    );
  if (second) throw usageError(`${second.place([])}: a second workload begins here.`, 'Give one at a time.');
  const field = (...path: string[]) =>
    [valueAt(first.value, path)].find((value) => typeof value === 'string');
  return {
    title: [field('kind'), field('metadata', 'name')].filter(Boolean).join(' '),
    spec: check(podSpecShape, partOf(first, specPath(first) ?? [])) as PodSpec,
    qosClass: field('status', 'qosClass'),
    runtimeClasses: runtimeClassesIn(documents),
  };
}

/** A pod from a path, from stdin, or from a manifest given as data. */
export async function readPod(source: string | object): Promise<PodSource> {
  return typeof source === 'string'
    ? podIn(await readManifests(source), source)
    : podIn([documentOf(source, () => 'pod')], 'The object');
}

export async function fetchPod(api: Api, ref: Ref): Promise<PodSource> {
  const object = await api.get(ref);
  if (!object)
    throw failure('NotFound', `There is no ${describe(ref)}.`, 'Check the name, and the namespace (-n).');
  return readPod(object);
}

/** The RuntimeClass whose overhead admission has yet to add to the pod, if the cluster has it. */
export async function fetchRuntimeClass(
  api: Api,
  { runtimeClassName: name, overhead }: PodSpec,
): Promise<RuntimeClass[]> {
  const live = name && !overhead && (await api.get<KubeObject & RuntimeClass>({ ...RUNTIME_CLASS, name }));
  return live ? [live] : [];
}
