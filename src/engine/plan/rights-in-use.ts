import { canonical } from '../../base/data.js';
import { CLUSTER_ROLE, is, isWorkload, ROLE } from '../../kube/kinds.js';
import { isTerminating, type KubeObject } from '../../kube/objects.js';
import type { Role } from '../../kube/types.js';
import { templateHashOf } from '../state/template-hash.js';
import { isObserved } from '../wait/readiness.js';
import type { Change } from './change.js';
import { granted } from './permissions.js';
import { grantsRightsTo } from './uses.js';

/** The permissions that a deploy would take from running pods. It must keep them until those pods are replaced. */
export interface RightsInUse<Deletion> {
  /** The workloads whose old pods use the permissions. */
  readonly workloads: readonly Change[];
  /** ServiceAccounts, roles and bindings that are pruned. */
  readonly pruned: readonly Deletion[];
  /** Maps the change of each role that loses rules to an interim change, which keeps the old rules too. */
  readonly narrowed: ReadonlyMap<Change, Change>;
}

/** Whether a workload has pods whose template differs from the wanted template. */
export function hasOldPods({ live, manifest }: Pick<Change, 'live' | 'manifest'>): boolean {
  if (!live || !isWorkload(live) || isTerminating(live)) return false;
  const { replicas, currentNumberScheduled, updatedReplicas, updatedNumberScheduled } = live.status ?? {};
  const [pods = 0, updated = 0] = [
    replicas ?? currentNumberScheduled,
    updatedReplicas ?? updatedNumberScheduled,
  ];
  return (
    pods > 0 && (pods > updated || !isObserved(live) || templateHashOf(live) !== templateHashOf(manifest))
  );
}

/** A role's change, extended by the old rules that the new rules do not cover. Undefined if the role loses no rule. */
export function keepingRules(change: Change): Change | undefined {
  const [old = [], wanted = []] = [change.live, change.manifest].map(
    (role) => (role as Role).rules ?? undefined,
  );
  const rights = new Set(wanted.flatMap((rule) => granted(rule).map(canonical)));
  const lost = old.filter((rule) =>
    granted(rule).some(
      (right) => !rights.has(canonical(right)) && !rights.has(canonical({ ...right, name: undefined })),
    ),
  );
  if (lost.length === 0 || change.manifest.aggregationRule) return undefined;
  const rules = [...wanted, ...lost];
  const waitable = { ...change.waitable, object: { ...change.waitable.object, rules } };
  return {
    ...change,
    waitable,
    manifest: { ...change.manifest, rules },
    note: 'with its old rules too, until the old pods are gone',
  };
}

export function rightsInUse<Deletion extends { readonly live: KubeObject }>(changeSet: {
  readonly changes: readonly Change[];
  readonly prune: { readonly targets: readonly Deletion[] };
}): RightsInUse<Deletion> {
  const { changes, prune } = changeSet;
  const live = [...changes, ...prune.targets].flatMap((each) => each.live ?? []);
  const roles = changes.filter(({ verb, manifest }) => verb === 'update' && is(manifest, ROLE, CLUSTER_ROLE));
  const narrowing = roles.flatMap((role) =>
    [keepingRules(role) ?? []].flat().map((kept) => [role, kept] as const),
  );
  const found = changes.filter(hasOldPods).map((workload) => {
    const isUsed = grantsRightsTo(workload.live ?? workload.manifest, live);
    const pruned = prune.targets.filter((target) => isUsed(target.live));
    return { workload, pruned, narrowed: narrowing.filter(([role]) => isUsed(role.manifest)) };
  });
  return {
    workloads: found.flatMap(({ workload, pruned, narrowed }) =>
      pruned.length + narrowed.length > 0 ? workload : [],
    ),
    pruned: found.flatMap(({ pruned }) => pruned),
    narrowed: new Map(found.flatMap(({ narrowed }) => narrowed)),
  };
}
