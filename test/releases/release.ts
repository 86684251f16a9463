import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ChangeReport } from '../../src/install/pipeline/report.js';
import type { KubeObject } from '../../src/kube/objects.js';
import type { Pod } from '../../src/kube/types.js';
import type { Cluster } from '../cluster/cluster.js';
import { ALIGNED, UNALIGNED } from '../cluster/kubelets.js';
import { ROOT, words } from '../cluster/run.js';
import { recordedFailure } from '../e2e/objects.js';

export const FOLDER = join(ROOT, 'test/releases');
export const WORKERS = 4;

/** Every spelling of some flags. */
export interface Flags {
  readonly switches: readonly string[];
  readonly valued: readonly string[];
}

export interface Step {
  readonly run: string;
  /** How many levels of its JSON are tasd's own, where not all are. */
  readonly depth?: number;
  readonly code: number;
  readonly json?: readonly string[];
  /** Each metric, and each of its labels. */
  readonly metrics?: readonly string[];
  /** What it does to Secrets and volumes, such as "deleted PersistentVolumeClaim data". */
  readonly data?: readonly string[];
}

export type Script = 'script' | 'history-script' | 'kept-script' | 'pools-script' | 'snapshot-script';
export type Revisions = 'revisions' | 'failed-part-revisions';

/** A revision, with what `config get --show-secrets` gave for it. */
interface Revision {
  readonly entry: { revision: number };
  readonly config: object;
}

interface Files extends Record<Script, Step[]>, Record<Revisions, Revision[]> {
  exports: string[];
  commands: { shared: Flags; own: Record<string, Flags> };
  settings: { flags: string; config: object }[];
}

/** `canary` holds only what differs from `deployed`, and `maintenance` only tasd's part of each node. */
export type State =
  | 'deployed'
  | 'canary'
  | 'removal'
  | 'maintenance'
  | 'history'
  | 'failed-part'
  | 'kept'
  | 'orphaned'
  | 'policies'
  | 'targets'
  | 'pools'
  | 'routing';

/** What was recorded from one release. Its command lines name files in `inputs`. */
export class Release {
  readonly inputs: string;

  constructor(readonly commit: string) {
    this.inputs = this.path('inputs');
  }

  static all(): Release[] {
    const commits = readdirSync(FOLDER).filter((name) => /^[\da-f]{7,}$/.test(name));
    if (commits.length === 0) throw new Error(`No release is recorded in ${FOLDER}`);
    return commits.map((commit) => new Release(commit));
  }

  /** The releases that recorded this file. */
  static with(file: string): Release[] {
    return Release.all().filter((release) => release.has(file));
  }

  path(file = ''): string {
    return join(FOLDER, this.commit, file);
  }

  has(file: string): boolean {
    return existsSync(this.path(file));
  }

  text(file: string): string {
    return readFileSync(this.path(file), 'utf8');
  }

  read<Name extends keyof Files>(name: Name): Files[Name] {
    const text = this.text(`${name}.json`);
    return JSON.parse(text.replaceAll('<inputs>', this.inputs)) as Files[Name];
  }

  objects(state: State): KubeObject[] {
    return this.text(`${state}.jsonl`)
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line) as KubeObject);
  }
}

// The rest is the setting in which releases are recorded and replayed, so earlier recordings depend on it.

export const STACK = '-f tasd.yaml --extra extra.yaml';
export const FLEET = '--fleet fleet.yaml';
export const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' };
export const CANARY = 'rte -f tasd.yaml --updater-verbose 9';
export const BACKUP = { apiVersion: 'v1', kind: 'Secret', namespace: 'kube-system', name: 'tasd-rte-canary' };
export const BY_POLICY = 'rte --kubelet-policy-source configz';
export const ROUTING = 'routing -f routing.yaml';
export const ROUTING_KINDS = ['MutatingAdmissionPolicy', 'MutatingAdmissionPolicyBinding'].map((kind) => ({
  apiVersion: 'admissionregistration.k8s.io/v1beta1',
  kind,
}));
export const BAD_IMAGE = 'registry.example/resource-topology-exporter:bad';

/** Whether a pod is of the version that the canary and the script's failing deploy try. */
export const isTried = ({ spec }: Pod) => spec?.containers[0]?.args?.includes('-v=9') ?? false;

export function crashTriedPods({ nodes }: Cluster): void {
  const crash = recordedFailure('crash-loop');
  nodes.fate = (pod) => (isTried(pod) ? crash : 'run');
}

export const hasBadImage = ({ spec }: Pick<Pod, 'spec'>) => spec?.containers[0]?.image === BAD_IMAGE;

export function failBadImages({ nodes }: Cluster): void {
  const notFound = recordedFailure('image-pull-not-found');
  nodes.fate = (pod) => (hasBadImage(pod) ? notFound : 'run');
}

/** Gives worker-3 a policy that no other kubelet has, so that RTE needs a second DaemonSet. */
export function mixPolicies({ nodes }: Cluster): void {
  nodes.kubelets.configs.set('worker-3', { ...ALIGNED, topologyManagerPolicy: 'restricted' });
}

/** Gives the script something to fail on. */
export function prepareForScript(cluster: Cluster): void {
  cluster.nodes.kubelets.configs.set('worker-3', UNALIGNED);
  crashTriedPods(cluster);
}

/** The harness leaves volumes behind. */
export async function deleteClaims(cluster: Cluster): Promise<void> {
  for (const { metadata } of await cluster.api.list(CLAIM)) {
    const claim = `pvc ${metadata.name} -n ${metadata.namespace ?? ''}`;
    await cluster.kubectl(`patch ${claim} --type merge -p {"metadata":{"finalizers":null}}`);
    await cluster.kubectl(`delete ${claim} --ignore-not-found --wait=false`);
  }
}

/** "objects[].name: string" for each value in a document. The reason of a problem is a code, so it is given too. */
export function shapeOf(document: unknown, depth = Infinity): string[] {
  const walk = (value: unknown, path: string, left: number): string[] => {
    if (Array.isArray(value))
      return [`${path}: array`, ...value.flatMap((item) => walk(item, `${path}[]`, left))];
    if (value === null) return [`${path}: null`];
    if (typeof value === 'string' && /(errors|findings)\[]\.reason$/.test(path)) return [`${path}: ${value}`];
    const fields = typeof value === 'object' && left > 0 ? Object.entries(value) : [];
    return [
      `${path}: ${typeof value}`,
      ...fields.flatMap(([key, field]) => walk(field, `${path}.${key}`, left - 1)),
    ];
  };
  return [...new Set(walk(document, '$', depth))].sort();
}

/** "tasd_findings" and "tasd_findings{reason}" for each sample in Prometheus' text format. */
function seriesOf(text: string): string[] {
  const series = [...text.matchAll(/^(\w+)(.*)$/gm)].flatMap(([, name = '', rest = '']) => [
    name,
    ...[...rest.matchAll(/(\w+)="/g)].map(([, label = '']) => `${name}{${label}}`),
  ]);
  return [...new Set(series)].sort();
}

/** What a script can see in the output of a step. */
export function observe({ run, depth }: Step, stdout: string): Pick<Step, 'json' | 'metrics' | 'data'> {
  if (words(run).includes('prometheus')) return { metrics: seriesOf(stdout) };
  if (!words(run).includes('json')) return {};
  const document = JSON.parse(stdout) as Partial<ChangeReport>;
  const data = document.objects
    ?.filter(({ kind, action }) => /^(Secret|PersistentVolumeClaim)$/.test(kind) && action !== 'unchanged')
    .map(({ action, kind, name }) => `${action} ${kind} ${name}`);
  return { json: shapeOf(document, depth), data: data?.sort() };
}

/** Who owns which fields, less the controllers' claims on the status and the times. */
export function managedFieldsOf({ metadata }: KubeObject) {
  return (metadata.managedFields ?? [])
    .filter(({ subresource }) => !subresource)
    .map((entry) => ({ ...entry, time: undefined }));
}
