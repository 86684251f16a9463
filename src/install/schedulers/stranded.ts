import { uniq } from 'es-toolkit';
import { command } from '../../base/command.js';
import { valueAt } from '../../base/data.js';
import { all } from '../../base/errors.js';
import { type Fact, known } from '../../base/fact.js';
import { fault, type Finding } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import type { Change } from '../../engine/plan/change.js';
import type { Target } from '../../engine/plan/gate.js';
import { ownerOf } from '../../engine/state/ownership.js';
import type { Api } from '../../kube/client/api.js';
import { ifAllowed, when } from '../../kube/client/errors.js';
import { CONFIG_MAP, is, isWorkload, JOB, POD, POD_CONTROLLERS, REPLICA_SET } from '../../kube/kinds.js';
import { COMPONENT_LABEL, MANAGED_BY } from '../../kube/labels.js';
import {
  controllerOf,
  describe,
  isTerminating,
  isTrue,
  keyOf,
  type KubeObject,
  refOf,
} from '../../kube/objects.js';
import { matchesSelector } from '../../kube/placement.js';
import { listRoutingPolicies, routesTo } from '../../kube/routing-policy.js';
import type { PodSpec } from '../../kube/types.js';
import { PROBE_COMPONENT } from '../../stack/probes.js';
import { isScheduler } from '../../stack/schedulers/cache.js';
import { readSchedulerSettings } from '../../stack/schedulers/settings.js';

const LIFTED = { liftedBy: '--allow-stranded' };

function profileIn(objects: readonly (KubeObject | undefined)[]): string | undefined {
  const configMaps = objects
    .filter((object) => object !== undefined)
    .filter((object) => is(object, CONFIG_MAP));
  return configMaps.map((each) => readSchedulerSettings(each)?.profile).find(Boolean);
}

function isScaledToZero(object: KubeObject): boolean {
  return isScheduler(object) && valueAt(object, ['spec', 'replicas']) === 0;
}

/**
 * The scheduler name that the run stops serving, if any. `recorded` supplies the name if the scheduler's ConfigMap does
 * not have it.
 */
async function lostProfile(
  changes: readonly Change[],
  targets: readonly Target[],
  recorded: () => Promise<string>,
): Promise<string | undefined> {
  const own = changes.filter(({ waitable }) => waitable.component === 'scheduler');
  const live = [...own, ...targets.filter(({ component }) => component === 'scheduler')].map(
    (each) => each.live,
  );
  const before =
    profileIn(live) ?? (live.some((each) => each && isScheduler(each)) ? await recorded() : undefined);
  const stops = own.some(({ live, manifest }) => live && !isScaledToZero(live) && isScaledToZero(manifest));
  return stops || before !== profileIn(own.map(({ manifest }) => manifest)) ? before : undefined;
}

/** The spec of the pods that a controller makes. */
export function podSpecOf({ spec }: KubeObject): PodSpec | undefined {
  return valueAt(valueAt(spec, ['jobTemplate', 'spec']) ?? spec, ['template', 'spec']) as PodSpec | undefined;
}

const schedulerNameOf = (controller: KubeObject) => podSpecOf(controller)?.schedulerName;

/** The controllers whose new pods would name the scheduler. */
export async function listControllers(api: Api, profile: string): Promise<KubeObject[]> {
  const makesPods = (each: KubeObject) =>
    !(is(each, REPLICA_SET) && controllerOf(each)?.kind === 'Deployment') &&
    !(is(each, JOB) && (isTrue(each, 'Complete') || isTrue(each, 'Failed')));
  const matching = (each: KubeObject) => schedulerNameOf(each) === profile && makesPods(each);
  return (await all(POD_CONTROLLERS.map((kind) => api.list(kind, { matching })))).flat();
}

/** The field selector for the scheduler's pods that have not ended. */
export const podsOfProfile = (profile: string) =>
  `spec.schedulerName=${profile},status.phase!=Succeeded,status.phase!=Failed`;

export function isNoProbe({ metadata }: KubeObject): boolean {
  return metadata.labels?.[COMPONENT_LABEL] !== PROBE_COMPONENT || metadata.labels[MANAGED_BY] !== 'tasd';
}

/** Names a pod's controller in place of the pod, and a Deployment in place of its ReplicaSet. */
export function describeUser(user: KubeObject): string {
  const { namespace, labels = {} } = user.metadata;
  const owner = { ...(controllerOf(user) ?? refOf(user)), namespace };
  const suffix = `-${labels['pod-template-hash'] ?? ''}`;
  return owner.kind === 'ReplicaSet' && owner.name.endsWith(suffix)
    ? describe({ ...owner, kind: 'Deployment', name: owner.name.slice(0, -suffix.length) })
    : describe(owner);
}

/**
 * Lists the scheduler's users: the controllers whose pod template names it, its pods that have no built-in controller,
 * and all of its pods that have no node yet.
 */
async function listUsers(api: Api, profile: string): Promise<KubeObject[]> {
  // A bound pod with a built-in controller is not listed. That controller's pod template decides instead.
  const standsAlone = (pod: KubeObject) =>
    !POD_CONTROLLERS.some(
      ({ apiVersion, kind }) =>
        apiVersion === controllerOf(pod)?.apiVersion && kind === controllerOf(pod)?.kind,
    ) && pod.metadata.labels?.[MANAGED_BY] !== 'tasd';
  const fields = podsOfProfile(profile);
  const lists = await all([
    api.list(POD, { fields, metadataOnly: true, matching: standsAlone }),
    // List every unbound pod, since routing gives pods to the scheduler although their template does not name it.
    api.list(POD, { fields: `${fields},spec.nodeName=`, metadataOnly: true, matching: isNoProbe }),
    listControllers(api, profile),
  ]);
  return lists.flat().filter((each) => !isTerminating(each));
}

/** A scheduler name that stops being served, and the workloads that name it. */
export interface LostProfile {
  readonly profile: string;
  readonly users: Fact<readonly KubeObject[]>;
  /** The admission policies that route pods. */
  readonly policies: readonly KubeObject[];
}

export async function readLostProfile(
  api: Api,
  { changes, prune }: ChangeSet,
  recorded: () => Promise<string>,
  allowStranded = false,
): Promise<LostProfile | undefined> {
  const profile = await lostProfile(changes, prune.targets, recorded);
  if (!profile) return undefined;
  const [users, policies] = await all([
    allowStranded ? known([]) : ifAllowed(listUsers(api, profile)),
    // A user who may not list the routing policies cannot have deployed any.
    listRoutingPolicies(api).catch(when([403], [])),
  ]);
  return { profile, users, policies };
}

/**
 * Refuses to leave a routing policy without its scheduler. No flag lifts this, since it would strand pods that do not
 * exist yet.
 */
export function guardRouting({ changes, prune }: ChangeSet, lost: LostProfile | undefined): Finding[] {
  const wanted = changes.map(({ manifest }) => manifest).filter((each) => routesTo(each) !== lost?.profile);
  const inRun = new Set([...wanted, ...prune.targets.map(({ live }) => live)].map(keyOf));
  const left = lost?.policies.filter((each) => routesTo(each) === lost.profile && !inRun.has(keyOf(each)));
  return (left ?? []).map((policy) =>
    fault(
      'Stranded',
      `${describe(refOf(policy))} routes new pods to the scheduler "${routesTo(policy) ?? ''}", so without it they would stay Pending.`,
      ownerOf(policy)
        ? `Run "${command`tasd remove routing`}" first. To have it follow a new name, set routing.enabled to true.`
        : 'Delete it first, with the tool that manages it.',
    ),
  );
}

/** Refuses to remove, rename or stop the scheduler while workloads name it. */
export function guardStranded(
  { changes, prune: { targets } }: ChangeSet,
  lost: LostProfile | undefined,
): Finding[] {
  if (!lost) return [];
  const { profile, users: found } = lost;
  if (!found.known) {
    const message = `tasd cannot tell whether workloads name the scheduler "${profile}". ${found.cause?.message ?? ''}`;
    return [fault('Stranded', message, 'Have that right granted, or pass --allow-stranded.', LIFTED)];
  }
  const rewritten = changes
    .map(({ manifest }) => manifest)
    .filter((each) => schedulerNameOf(each) !== profile);
  const inRun = new Set([...rewritten, ...targets.map(({ live }) => live)].map(keyOf));
  const left = found.value.filter((each) => !inRun.has(keyOf(each)));
  // Skip a pod if the run deletes its workload, or if the message already names its workload.
  const workloads = [...targets.map(({ live }) => live), ...left].filter(isWorkload);
  const isCovered = (pod: KubeObject) =>
    is(pod, POD) &&
    workloads.some(
      ({ metadata, spec }) =>
        metadata.namespace === pod.metadata.namespace &&
        matchesSelector(spec.selector, pod.metadata.labels ?? {}),
    );
  const users = uniq(left.filter((each) => !isCovered(each)).map(describeUser));
  const message = `These name the scheduler "${profile}", so without it their new pods would stay Pending: ${nameSome(users)}.`;
  const hint = `Change their schedulerName first, or pass --allow-stranded. If routing gave a Pending pod that name, run "${command`tasd remove routing`}" and delete the pod.`;
  return users.length > 0 ? [fault('Stranded', message, hint, LIFTED)] : [];
}
