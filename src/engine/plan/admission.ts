import { difference, intersection } from 'es-toolkit';
import { isDeepStrictEqual } from 'node:util';
import { all, Failure } from '../../base/errors.js';
import { type Finding, warning } from '../../base/finding.js';
import { sentence } from '../../base/text.js';
import type { Api } from '../../kube/client/api.js';
import {
  CONFIG_MAP,
  DAEMON_SET,
  is,
  isCustomResource,
  isWorkload,
  JOB,
  NAMESPACE,
  runsPods,
} from '../../kube/kinds.js';
import { describe, isTerminating, keyOf, type KubeObject } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import type { Workload } from '../../kube/types.js';
import { sharesTemplate } from '../state/managed-fields.js';
import { templateHashOf } from '../state/template-hash.js';
import { type PodTrial, tryPod, tryWorkload } from '../wait/pod-trial.js';
import { refusedPods } from '../wait/refused-pods.js';
import { onceSettled } from '../wait/settling.js';
import { type Change, writes } from './change.js';
import type { Target } from './gate.js';
import { type Step, stepId } from './plan.js';
import { podCount, withQuotas } from './quota.js';
import { hasOldPods } from './rights-in-use.js';

// No running pod is taken down before the server has shown, by a dry run, that it admits the pod which replaces it.

/** Words in the server's answer, and the kinds of the objects that decide such an answer. */
const DECIDED_BY: readonly [words: RegExp, kinds: RegExp][] = [
  [/^namespaces? .* not found|is being terminated|PodSecurity/, /^Namespace$/],
  [/service account/, /^(ServiceAccount|Namespace)$/],
  [/PriorityClass/, /^PriorityClass$/],
  [/RuntimeClass/, /^RuntimeClass$/],
  [/quota|(usage|ratio) per/, /^(ResourceQuota|LimitRange)$/],
  [/security context constraint/, /^(SecurityContextConstraints|(Cluster)?Role(Binding)?|Namespace)$/],
  [/denied (the )?request|webhook/, /AdmissionPolicy|WebhookConfiguration|^Namespace$/],
];

/** The kinds whose objects can make the server refuse a pod that it admits now. */
const RESTRICTS = /^(Namespace|ResourceQuota|LimitRange)$|AdmissionPolicy|WebhookConfiguration/;

/** A workload that a run writes, and whose pods take the place of running ones. */
export interface Replacement {
  readonly component: string;
  readonly workload: Workload;
  /** The workload as the server says that it would be. */
  readonly result?: KubeObject;
  /** The workload does not exist, and the server has not been asked about it. */
  readonly isUntried: boolean;
  /** The keys of the other objects that the run must write before the workload. */
  readonly needs: readonly string[];
  /** The workloads whose pods go. The workload itself is among them if it is updated. */
  readonly old: readonly Workload[];
  /** The objects that the run writes first, and that may decide whether the pods are admitted. */
  readonly written: readonly KubeObject[];
  /** The same for the objects that the run prunes. They go only after the workload has been written. */
  readonly pruned: readonly KubeObject[];
}

/** Whether one workload may be doing another's job. DaemonSets of different components may share nodes. */
export function mayReplace(one: Target, other: Target): boolean {
  return is(one.live, other.live) && (one.component === other.component || is(one.live, DAEMON_SET));
}

const hasTemplate = (object: KubeObject): object is Workload => isWorkload(object) || is(object, JOB);

function isRunning(live: KubeObject | undefined): live is Workload {
  return !!live && hasTemplate(live) && !isTerminating(live) && podCount(live) > 0;
}

/** A manifest may lack any field, which the server is yet to refuse. */
function startsPods(object: KubeObject): object is Workload {
  const spec = object.spec as Partial<Workload['spec']> | undefined;
  return hasTemplate(object) && !!spec?.template?.spec && spec.replicas !== 0;
}

function restartsPods(change: Change): boolean {
  const { verb, live, result } = change;
  if (!writes(change) || !isRunning(live)) return false;
  const differs =
    result && isWorkload(result) && !isDeepStrictEqual(result.spec.template, live.spec.template);
  return verb === 'recreate' || hasOldPods(change) || differs === true;
}

/** Whether an object may have a say in the admission of a workload's pods. With `text`, it must explain that answer. */
function decides(object: KubeObject, workload: Workload, text?: string): boolean {
  const { name, namespace } = object.metadata;
  const home = is(object, NAMESPACE) ? name : namespace;
  if (home && home !== workload.metadata.namespace) return false;
  // A policy engine names its policy in a refusal.
  if (isCustomResource(object)) return text?.includes(name) ?? true;
  return DECIDED_BY.some(
    ([words, kinds]) => kinds.test(object.kind) && (text === undefined || words.test(text)),
  );
}

function changedLabels({ live, manifest, result = manifest }: Change): string[] {
  const [old = {}, now = {}] = [live?.metadata.labels, result.metadata.labels];
  return Object.keys({ ...old, ...now }).filter((key) => old[key] !== now[key]);
}

/** A component's labels go onto its namespace too. Such a change is not meant to alter what the namespace admits. */
function onlySharesLabels(change: Change, workload: Change): boolean {
  const isUpdate = is(change.manifest, NAMESPACE) && change.verb === 'update';
  return isUpdate && difference(changedLabels(change), changedLabels(workload)).length === 0;
}

/** Each workload of the run that must be admitted before the run may take any pod down. */
export function replacementsIn(changes: readonly Change[], leaving: readonly Target[]): Replacement[] {
  const restarting = changes.filter(restartsPods);
  const ending = [
    ...restarting.map(({ waitable: { component }, live }) => ({ component, live })),
    ...leaving,
  ].flatMap(({ component, live }) => (isRunning(live) ? { component, live } : []));
  const writing = ending.length > 0 ? changes.filter(writes) : [];
  // A policy may read any ConfigMap of the user's as its parameters.
  const parameters = writing
    .filter(({ waitable, manifest, live }) => live && waitable.custom && is(manifest, CONFIG_MAP))
    .map(({ manifest }) => manifest);
  const foundations = writing
    .filter(({ manifest }) => !runsPods(manifest))
    .map(({ manifest }) => keyOf(manifest));
  return writing.flatMap((change) => {
    const { waitable, manifest: workload, result, live } = change;
    if (!startsPods(workload) || (isRunning(live) && !restarting.includes(change))) return [];
    const { component } = waitable;
    const isReplaced = (each: Target) =>
      isRunning(live) ? each.live === live : mayReplace({ component, live: workload }, each);
    const old = ending.filter(isReplaced).map((each) => each.live);
    if (old.length === 0) return [];
    const written = writing.filter((each) => !onlySharesLabels(each, change)).map(({ manifest }) => manifest);
    const deciding = (objects: readonly KubeObject[]) => objects.filter((each) => decides(each, workload));
    return {
      component,
      workload,
      result,
      isUntried: !live && !result,
      needs: live ? [] : intersection(waitable.needs, foundations),
      old,
      written: [...deciding(written), ...parameters],
      pruned: deciding(leaving.map((each) => each.live)),
    };
  });
}

/** Starts the trial of a changed workload's pod beside the dry run of the workload itself, which saves a round trip. */
export function tryPodAhead(api: Api, wanted: KubeObject, live: KubeObject): void {
  // Should it fail, so will the trial that counts.
  if (startsPods(wanted) && isRunning(live) && templateHashOf(wanted) !== templateHashOf(live))
    tryPod(api, wanted, true).catch(() => undefined);
}

/** The server's own result decides where others have a part in the template, as with a label that a policy adds. */
async function tryReplacement(
  api: Api,
  own: Replacement,
  others: readonly Replacement[] = [],
): Promise<PodTrial> {
  const { workload, result, isUntried } = own;
  const [trial, whole] = await all([
    tryPod(api, workload),
    isUntried ? tryWorkload(api, workload) : undefined,
  ]);
  if (whole?.verdict === 'refused' || (whole?.verdict === 'untried' && trial.verdict === 'admitted'))
    return whole;
  const mayDiffer = result && startsPods(result) && (trial.verdict === 'refused' || sharesTemplate(result));
  return withQuotas(api, mayDiffer ? await tryPod(api, result) : trial, own, others);
}

export type PodAdmission = Replacement & { readonly trial: PodTrial };

export function readAdmissions(api: Api, replacements: readonly Replacement[]): Promise<PodAdmission[]> {
  return all(
    replacements.map(async (each) => ({ ...each, trial: await tryReplacement(api, each, replacements) })),
  );
}

/** The object among these that may change the server's answer once the run has written or pruned it. */
function causeAmong(
  objects: readonly KubeObject[],
  { workload, trial }: PodAdmission,
): KubeObject | undefined {
  return objects.find((each) => trial.verdict !== 'admitted' && decides(each, workload, trial.text));
}

/** The object that the run must write before the server's answer counts. */
function awaitedBy(admission: PodAdmission): KubeObject | undefined {
  const { written, trial } = admission;
  return trial.verdict === 'admitted'
    ? written.find(({ kind }) => RESTRICTS.test(kind))
    : causeAmong(written, admission);
}

/** Whether a pod can be tried only after the run's first writes. The plan then tries it, before any pod goes. */
export function isTriedLater(admission: PodAdmission): boolean {
  return awaitedBy(admission) !== undefined;
}

/** An error if the server refuses a pod, and a warning if that could not be checked. */
export function judgeAdmission(admission: PodAdmission): Finding | undefined {
  const { workload, pruned, trial } = admission;
  const unchecked = (why: string, hint = '') =>
    warning(
      'Unchecked',
      `Not checked: that the server admits the new pods of ${describe(workload)}. ${why}`,
      hint,
    );
  const [later, last] = [awaitedBy(admission), causeAmong(pruned, admission)];
  if (later)
    return unchecked(
      `That depends on ${describe(later)}, which this run writes.`,
      'A deploy tries a pod after that, and before it takes any pod down.',
    );
  if (trial.verdict === 'admitted') return undefined;
  if (last) return unchecked(`That depends on ${describe(last)}, which this run deletes.`);
  if (trial.verdict === 'untried') return unchecked(sentence(`The server says: ${trial.text}`));
  if (trial.verdict === 'doubtful') return unchecked(sentence(trial.text));
  return { ...refusedPods(workload, trial.text), subject: 'admission' };
}

async function awaitAdmitted({ api, recorder }: Run, replacement: Replacement): Promise<void> {
  const read = async () => ({ ...replacement, trial: await tryReplacement(api, replacement) });
  const judge = (admission: PodAdmission) => judgeAdmission({ ...admission, written: [] });
  const last = await onceSettled(api.signal, read, {
    isEarlyResult: (admission) => !!judge(admission) && isTriedLater(admission),
  });
  const finding = judge(last);
  if (finding?.severity === 'error') throw new Failure(finding);
  if (finding) recorder.warn(finding.message);
}

/** Tries a pod once all that it needs, or that decides its admission, is written. Until then, its workload and the old ones stay as they are. */
export function admissionStep(replacement: Replacement): Step {
  const { component, workload, old, written, needs } = replacement;
  const others = old.filter((each) => keyOf(each) !== keyOf(workload));
  return {
    type: 'wait',
    id: stepId('admitted', workload),
    phase: 'apply',
    component,
    object: workload,
    until: (run) => awaitAdmitted(run, replacement),
    needs: [...written.map(keyOf), ...needs].map((key) => `write ${key}`),
    blocks: [
      stepId('write', workload),
      ...others.flatMap((each) => [stepId('write', each), stepId('delete', each)]),
    ],
  };
}
