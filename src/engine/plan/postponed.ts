// Some objects can be written only after the run has dealt with another object, such as a webhook's server. They are
// postponed to a later stage, which compares them again. So the server still validates each of them before it is
// written. This file says which objects those are, and clearing.ts plans the stage that clears their way.

import { memoize, union, uniq } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import {
  CRD,
  DAEMON_SET,
  is,
  isApiService,
  isCustomResource,
  isWebhookConfiguration,
  isWorkload,
  NAMESPACE,
  runsPods,
} from '../../kube/kinds.js';
import { keyOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import { readiness } from '../wait/readiness.js';
import type { BlockedObject } from './blocked.js';
import type { ChangeSet } from './change-set.js';
import { type Change, writes } from './change.js';
import { type Extension, extensionsIn, interceptsWrite } from './extensions.js';
import { foundationFinder } from './prerequisites.js';
import { hasOldPods } from './rights-in-use.js';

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
  /** The changes in `now` that a blocker is known to need. */
  readonly needed: ReadonlySet<Change>;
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

type FoundationOf = ReturnType<typeof foundationFinder>;

/** The writes and deletions that must wait for an extension, since it intercepts them and does not need them. */
function interceptedBy(
  extension: Extension,
  { changes, prune, gateFacts }: ChangeSet,
  foundationOf: FoundationOf,
): BlockedObject[] {
  const isHeld = ({ waitable: { object }, verb }: Change) =>
    !foundationOf(extension).has(object) &&
    interceptsWrite(extension, object, [verb === 'create' || verb === 'recreate' ? 'CREATE' : 'UPDATE']);
  // The gate keeps a custom resource while some kind cannot be listed, and the extension may be the one to serve it.
  const mayHideKinds =
    !isWebhookConfiguration(extension.registration) && !!gateFacts.dependents?.unsearched.length;
  return [
    ...(mayHideKinds ? prune.kept.map(({ live }) => live).filter(isCustomResource) : []),
    ...changes.filter((each) => writes(each) && isHeld(each)).map(({ manifest }) => manifest),
    ...prune.targets.map(({ live }) => live).filter((live) => extension.intercepts(live, 'DELETE')),
  ].map((object) => ({ ref: refOf(object), cause: extension.registration }));
}

/**
 * The objects that must wait until an extension is pruned. A webhook holds back each write that no dry run has shown to
 * pass. An APIService holds back all of its objects, since they would be written to the server that is about to go.
 */
function interceptedByPruned({ changes, prune, surroundings = [] }: ChangeSet): BlockedObject[] {
  const registrations = prune.targets.map(({ live }) => live).filter((live) => !is(live, CRD));
  const namespaces = surroundings.filter((each) => is(each, NAMESPACE));
  return extensionsIn(registrations, { surroundings: namespaces, onlyRequired: true }).flatMap((extension) =>
    changes
      .filter((change) => isApiService(extension.registration) || (writes(change) && !change.result))
      .filter(({ manifest }) => interceptsWrite(extension, manifest))
      .map(({ manifest }) => ({ ref: refOf(manifest), cause: extension.registration })),
  );
}

/** What each object waits for. A write also waits for what its needs wait for, unless that cause needs the write. */
function waitingIn(
  held: readonly BlockedObject[],
  changes: ReadonlyMap<string, Change>,
  isFoundationOf: (cause: KubeObject, object: KubeObject) => boolean,
): Postponement['waiting'] {
  const direct = groupBy(held, ({ ref }) => keyOf(ref));
  const causesOf: (key: string) => KubeObject[] = memoize((key: string) => {
    const own = direct.get(key)?.map(({ cause }) => cause) ?? [];
    const change = changes.get(key);
    if (!change || !writes(change)) return uniq(own);
    const { needs, object } = change.waitable;
    return union(
      own,
      needs.flatMap((each) => causesOf(each)).filter((cause) => !isFoundationOf(cause, object)),
    );
  });
  const keys = held.length > 0 ? union([...changes.keys()], [...direct.keys()]) : [];
  return new Map(keys.flatMap((key) => (causesOf(key).length > 0 ? [[key, causesOf(key)]] : [])));
}

/**
 * Says which objects must wait. An object waits if the server has refused it because of another object of the run, or
 * if it is intercepted by an extension that the run installs, changes or finds starting.
 */
export function postponementOf(changeSet: ChangeSet, { waits, mayGoEarly }: PostponeOptions): Postponement {
  const { changes, blocked = [], surroundings } = changeSet;
  const byKey = new Map(changes.map((change) => [keyOf(change.waitable.object), change]));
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
      .flatMap((object) => byKey.get(keyOf(object)) ?? [])
      .some((each) => (writes(each) ? mayGoEarly(each) : isStarting(each)));

  const held = [
    ...blocked,
    ...interceptedByPruned(changeSet),
    ...extensions.filter(isUnsettled).flatMap((each) => interceptedBy(each, changeSet, foundationOf)),
  ];
  const waiting = waitingIn(held, byKey, isFoundationOf);
  const blockers = [...groupBy(held, ({ cause }) => keyOf(cause)).values()].map((group): Blocker => {
    const [{ cause }] = group;
    // An object that waits for nothing else shows best when the way is clear.
    const { ref } = group.find((each) => waiting.get(keyOf(each.ref))?.length === 1) ?? group[0];
    const servers = extensionOf(cause)?.servers ?? [cause].filter(runsPods);
    return { cause, servers, first: byKey.get(keyOf(ref)) ?? ref };
  });
  const clearable = blockers.filter(({ cause, servers }) =>
    [cause, ...servers].flatMap((each) => waiting.get(keyOf(each)) ?? []).every((each) => each === cause),
  );
  const now = changes.filter((change) => !waiting.has(keyOf(change.manifest)) && mayGoEarly(change));
  const isNeeded = ({ waitable }: Change) =>
    blockers.some(({ cause }) => isFoundationOf(cause, waitable.object));
  return {
    now,
    needed: new Set(now.filter(isNeeded)),
    waiting,
    blockers: clearable.length > 0 ? clearable : blockers,
  };
}
