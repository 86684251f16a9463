// Some objects can be written only after the run has dealt with another object, such as a webhook's server. They are
// postponed to a later stage, which compares them again. So the server still validates each of them before it is
// written. This file says which objects those are, and plans the stage that clears the way.

import { memoize, union } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { CONFIG_MAP, DAEMON_SET, expires, is, isWorkload, runsPods } from '../../kube/kinds.js';
import { keyOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import { annotatePods, TEMPLATE_HASH, templateHashOf } from '../state/template-hash.js';
import { readiness } from '../wait/readiness.js';
import type { ChangeSet } from './change-set.js';
import { type Change, writes } from './change.js';
import { deleteAndAwaitSteps } from './delete-steps.js';
import { canaryWithoutBackup, intentSteps } from './deploy.js';
import { type Extension, extensionsIn, interceptsWrite } from './extensions.js';
import { jobsToRemember } from './finished-jobs.js';
import type { Target } from './gate.js';
import type { Step } from './plan.js';
import { foundationFinder } from './prerequisites.js';
import { hasOldPods } from './rights-in-use.js';
import { applySteps } from './steps.js';

/** One thing that is in the way of some objects. */
export interface Blocker {
  /** The registration of an extension, or another object that the run must write or delete first. */
  readonly cause: KubeObject;
  /** The workloads that must be ready. */
  readonly servers: readonly KubeObject[];
  /** The first of the objects that wait. Once the server takes this object, the way is clear. */
  readonly first: Change | Ref;
}

export interface Postponement {
  /** The changes that the next stage makes. */
  readonly now: readonly Change[];
  /** For the key of each object that waits, the objects that it waits for. */
  readonly waiting: ReadonlyMap<string, readonly KubeObject[]>;
  /** The blockers that the next stage can clear. */
  readonly blockers: readonly Blocker[];
}

export interface PostponeOptions {
  /** Whether the run waits for all of its objects. Only then does it wait for a webhook that may be ignored. */
  readonly waits: boolean;
  /** Whether a change may be made in a stage before the last. */
  readonly mayGoEarly: (change: Change) => boolean;
}

/** Whether a server has no pod that answers yet, or still has old pods that would answer in the new pods' stead. */
function isStarting(change: Change): boolean {
  const { live } = change;
  if (!live || !isWorkload(live) || readiness(live).state === 'ready') return false;
  const available = live.status?.numberAvailable ?? live.status?.availableReplicas ?? 0;
  // A DaemonSet keeps an old pod for as long as a node is down.
  return available === 0 || (hasOldPods(change) && !is(live, DAEMON_SET));
}

/** The change of a workload that starts with an old ConfigMap. Its other hash makes the last stage restart its pods. */
function withInterimHash(change: Change): Change {
  const mark = (object: KubeObject) =>
    isWorkload(object) && templateHashOf(object)
      ? annotatePods(object, { [TEMPLATE_HASH]: `${templateHashOf(object) ?? ''}-interim` })
      : object;
  const waitable = { ...change.waitable, object: mark(change.waitable.object) };
  return { ...change, waitable, manifest: mark(change.manifest) };
}

/**
 * Says which objects must wait. An object waits if the server has refused it because of another object of the run, or
 * if it is intercepted by an extension that the run installs, changes or finds starting. What needs it waits too,
 * unless it is in the foundation of that extension.
 */
export function postponementOf(
  { changes, prune, blocked = [], surroundings }: ChangeSet,
  { waits, mayGoEarly }: PostponeOptions,
): Postponement {
  const byKey = new Map(changes.map((change) => [keyOf(change.waitable.object), change]));
  const changeOf = (object: KubeObject) => byKey.get(keyOf(object)) ?? [];
  const wanted = changes.map(({ waitable }) => waitable.object);
  const extensions = extensionsIn(wanted, { surroundings, onlyRequired: !waits });
  const foundationOf = foundationFinder(wanted, extensions);
  const extensionOf = (cause: KubeObject) => extensions.find(({ registration }) => registration === cause);
  const isFoundationOf = (cause: KubeObject, object: KubeObject) => {
    const extension = extensionOf(cause);
    return extension ? foundationOf(extension).has(object) : cause === object;
  };

  const isUnsettled = ({ registration, servers }: Extension) =>
    blocked.some(({ cause }) => cause === registration) ||
    [registration, ...servers]
      .flatMap(changeOf)
      .some((each) => (writes(each) ? mayGoEarly(each) : isStarting(each)));
  const intercepted = extensions.filter(isUnsettled).flatMap((extension) => {
    const isHeld = ({ waitable: { object }, verb }: Change) =>
      !foundationOf(extension).has(object) &&
      interceptsWrite(extension, object, [verb === 'create' || verb === 'recreate' ? 'CREATE' : 'UPDATE']);
    return [
      ...changes.filter((each) => writes(each) && isHeld(each)).map(({ manifest }) => manifest),
      ...prune.targets.map(({ live }) => live).filter((live) => extension.intercepts(live, 'DELETE')),
    ].map((object) => ({ ref: refOf(object), cause: extension.registration }));
  });
  const held = [...blocked, ...intercepted];
  const direct = groupBy(held, ({ ref }) => keyOf(ref));
  const causesOf: (key: string) => KubeObject[] = memoize((key: string) => {
    const change = byKey.get(key);
    const inherited = change && writes(change) ? change.waitable.needs.flatMap((each) => causesOf(each)) : [];
    return union(
      direct.get(key)?.map(({ cause }) => cause) ?? [],
      inherited.filter((cause) => change && !isFoundationOf(cause, change.waitable.object)),
    );
  });
  const keys = held.length > 0 ? union([...byKey.keys()], [...direct.keys()]) : [];
  const waiting = new Map(keys.flatMap((key) => (causesOf(key).length > 0 ? [[key, causesOf(key)]] : [])));

  const all = [...groupBy(held, ({ cause }) => keyOf(cause)).values()].map((group): Blocker => {
    const [{ cause }] = group;
    // An object that waits for nothing else shows best when the way is clear.
    const { ref } = group.find((each) => causesOf(keyOf(each.ref)).length === 1) ?? group[0];
    const servers = extensionOf(cause)?.servers ?? [cause].filter(runsPods);
    return { cause, servers, first: byKey.get(keyOf(ref)) ?? ref };
  });
  const waitsForAnother = ({ cause, servers }: Blocker) =>
    [cause, ...servers].some((each) => causesOf(keyOf(each)).some((one) => one !== cause));
  const clearable = all.filter((each) => !waitsForAnother(each));

  // A Job with a TTL may be gone before the last stage could see how it ended, so it runs early only if it must.
  const isDue = (change: Change) =>
    !waiting.has(keyOf(change.manifest)) &&
    mayGoEarly(change) &&
    (!expires(change.manifest) || all.some(({ cause }) => isFoundationOf(cause, change.waitable.object)));
  const startsStale = (change: Change) =>
    writes(change) &&
    change.waitable.needs.some(
      (key) => waiting.has(key) && is(byKey.get(key)?.manifest ?? change.manifest, CONFIG_MAP),
    );
  return {
    now: changes.filter(isDue).map((change) => (startsStale(change) ? withInterimHash(change) : change)),
    waiting,
    blockers: clearable.length > 0 ? clearable : all,
  };
}

/**
 * The writes of the stage that clears the way. It applies what need not wait, and prunes only what is in the way.
 * If it gets `readyStep`, it waits for each Job with a TTL.
 */
export function clearingSteps(
  changeSet: ChangeSet,
  { now, waiting, blockers }: Postponement,
  readyStep?: (target: Target) => Step,
): Step[] {
  const due = new Map(now.map((change) => [keyOf(change.manifest), change]));
  const changes = changeSet.changes.map((change) => due.get(keyOf(change.manifest)) ?? change);
  const causes = new Set(blockers.map(({ cause }) => keyOf(cause)));
  const inTheWay = changeSet.prune.targets.filter(
    ({ live }) => causes.has(keyOf(live)) && !waiting.has(keyOf(live)),
  );
  const jobs = now.filter((change) => expires(change.manifest) && writes(change));
  const remembering = intentSteps(changeSet, 'record result', canaryWithoutBackup).flatMap((step) => {
    if (step.type !== 'record' || jobs.length === 0) return [];
    const remembered = jobsToRemember(
      jobs,
      { ...step.inventory, content: step.content },
      readyStep ? 'awaited' : 'applied',
    );
    return { ...step, content: { ...step.content, ...remembered } };
  });
  return [
    ...intentSteps(changeSet, 'record intent', canaryWithoutBackup),
    ...applySteps({ ...changeSet, changes }).filter(({ object }) => due.has(keyOf(object))),
    ...inTheWay.flatMap((target) => deleteAndAwaitSteps(target, 'release operators', [])),
    ...jobs.flatMap(({ waitable: { component, object } }) => readyStep?.({ component, live: object }) ?? []),
    ...remembering,
  ];
}
