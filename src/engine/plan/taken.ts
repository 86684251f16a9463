import { valueAt } from '../../base/data.js';
import { scales } from '../../kube/autoscalers.js';
import {
  AUTOSCALER,
  CLUSTER_ROLE,
  CONFIG_MAP,
  is,
  ROLE,
  runsPods,
  SECRET,
  STATEFUL_SET,
} from '../../kube/kinds.js';
import { describe, keyOf, type KubeObject } from '../../kube/objects.js';
import { valueOfKey } from '../state/keys.js';
import { type Change, writes } from './change.js';
import { lossByUpdate } from './losses.js';
import { mentionFinder } from './mentions.js';
import { keepingRules } from './rights-in-use.js';
import { needFinder, protectorFinder } from './uses.js';

// An update can harm an object that stays as much as a deletion can. Each exported function here finds one kind of
// such harm, and returns a sentence for each case.

/** What an existing object will be, if the run changes it. */
const resultOf = ({ verb, live, manifest, result }: Change) =>
  live && (result ?? (verb === 'recreate' ? manifest : undefined));

/** The keys that a run drops from a Secret or a ConfigMap, although one of the `users` names them. */
export function keysTakenAway(changes: readonly Change[], users: readonly KubeObject[]): string[] {
  const updates = changes.filter((change) => resultOf(change) && is(change.manifest, SECRET, CONFIG_MAP));
  const results = new Map(updates.map((change) => [change.live, resultOf(change)]));
  const has = (object: KubeObject | undefined, key: string) => valueOfKey(object, key) !== undefined;
  const mentionedBy = mentionFinder(updates.flatMap(({ live }) => live ?? []));
  return (updates.length > 0 ? users : []).flatMap((user) =>
    mentionedBy(user).flatMap(({ target, keys = [], isOptional }) =>
      keys
        .filter((key) => !isOptional && has(target, key) && !has(results.get(target), key))
        .map(
          (key) => `Updating ${describe(target)} would drop the key ${key}, which ${describe(user)} needs.`,
        ),
    ),
  );
}

/** The updates that would take a permission, a Service or a protecting object (see `protectorFinder`) away from a kept workload. */
export function supportTakenAway(changes: readonly Change[], kept: readonly KubeObject[]): string[] {
  const [users, updates] = [kept.filter(runsPods), changes.filter(resultOf)];
  if (users.length === 0 || updates.length === 0) return [];
  const supportAmong = (objects: readonly KubeObject[]) => {
    const finders = [needFinder, protectorFinder].map((finder) => finder([...objects, ...kept]));
    return (user: KubeObject) => new Set(finders.flatMap((find) => find(user)).map(keyOf));
  };
  const before = supportAmong(changes.flatMap(({ live }) => live ?? []));
  const after = supportAmong(changes.map((change) => resultOf(change) ?? change.live ?? change.manifest));
  const narrows = (change: Change) => is(change.manifest, ROLE, CLUSTER_ROLE) && !!keepingRules(change);
  return users.flatMap((user) => {
    const [had, has] = [before(user), after(user)];
    return updates
      .filter(
        (change) => had.has(keyOf(change.manifest)) && (!has.has(keyOf(change.manifest)) || narrows(change)),
      )
      .map(
        ({ manifest }) =>
          `Updating ${describe(manifest)} would take away something that the kept ${describe(user)} relies on.`,
      );
  });
}

/** The volumes that would be deleted because an autoscaler's new maximum is below a StatefulSet's replicas. */
export function volumesTaken(changes: readonly Change[], kept: readonly KubeObject[]): string[] {
  const autoscalers = changes.filter((change) => writes(change) && is(change.manifest, AUTOSCALER));
  const sets = [
    ...changes.flatMap((change) =>
      change.live ? { live: change.live, next: resultOf(change) ?? change.live } : [],
    ),
    ...kept.map((live) => ({ live, next: live })),
  ].filter(({ live }) => is(live, STATEFUL_SET));
  return autoscalers.flatMap(({ manifest }) =>
    sets
      .filter(({ live }) => scales(manifest, live))
      .flatMap(({ live, next }) => {
        const spec = { ...(next.spec as object), replicas: valueAt(manifest, ['spec', 'maxReplicas']) };
        const loss = lossByUpdate({ live, manifest: { ...next, spec } }, {});
        return loss ? `${describe(manifest)} would allow fewer replicas than there are. ${loss}` : [];
      }),
  );
}
