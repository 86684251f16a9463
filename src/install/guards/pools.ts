import { fault, type Finding, warning } from '../../base/finding.js';
import { nameNodes } from '../../base/text.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { writes } from '../../engine/plan/change.js';
import { rollsByItself } from '../../engine/wait/readiness.js';
import { namesOf } from '../../kube/nodes.js';
import { describe, keyOf, type KubeObject } from '../../kube/objects.js';
import { selects, serves } from '../../kube/placement.js';
import type { Workload } from '../../kube/types.js';
import { poolOf, takesOtherNodes } from '../../stack/components/parts/pool.js';
import { asksKubelet, grantsAny } from '../../stack/updaters/policy-sources.js';
import { isPoolRecord, poolsLeftAloneIn } from '../../stack/updaters/pool-record.js';
import { isUpdater } from '../../stack/updaters/recognise.js';
import { type StackChange, wantedIn } from '../pipeline/stack-change.js';

/** Says why the run cannot leave out this updater DaemonSet, or returns undefined if it can. */
function harmTo(
  updater: Workload,
  component: string,
  { changes, inventories }: ChangeSet,
): string | undefined {
  const own = changes.filter(({ waitable }) => waitable.component === component);
  const letsAsk = (role?: KubeObject) => grantsAny(role, updater, ['nodes/configz', 'nodes/proxy']);
  if (!poolOf(updater)) return 'belongs to no pool';
  if (
    own.some(
      ({ manifest }) => isUpdater(manifest) && manifest.metadata.namespace !== updater.metadata.namespace,
    )
  )
    return 'would lose its rights to the new namespace';
  if (asksKubelet(updater) && own.some(({ live, manifest }) => letsAsk(live) && !letsAsk(manifest)))
    return 'would lose the right to ask its kubelet';
  const isOnTrial = !rollsByItself(updater) && inventories.some(({ content }) => content.canary);
  return isOnTrial ? 'has an unfinished canary' : undefined;
}

/** Refuses a run with --pool that would harm the DaemonSets of the pools that it leaves out. */
export function guardOtherPools(changeSet: ChangeSet): Finding[] {
  const hint = 'Run it without --pool.';
  return changeSet.outOfScope.flatMap(({ component, live }) => {
    const cause = isUpdater(live) && harmTo(live, component, changeSet);
    return cause
      ? fault('OtherPools', `${describe(live)}, which this run leaves out, ${cause}.`, hint, {
          subject: 'pools',
        })
      : [];
  });
}

/**
 * Warns that the nodes of a removed pool get no updater yet. A removal writes to no other pool, so the pool without a
 * selector avoids these nodes until its next deploy.
 */
export function adviseVacatedNodes({ prune }: ChangeSet, updaters: readonly Workload[]): Finding[] {
  const leaving = prune.targets.map(({ live }) => live).filter(isUpdater);
  const catchAll = updaters.find(
    (each) => takesOtherNodes(each) && !leaving.map(keyOf).includes(keyOf(each)),
  );
  if (!catchAll || !leaving.some(poolOf)) return [];
  const message = `The pool ${poolOf(catchAll) ?? ''} takes every node that no other pool selects.`;
  return [warning('VacatedNodes', message, 'Its next deploy gives it the nodes of the removed pools.')];
}

/** Refuses an updater that selects a node of a pool with `updater: none`. */
export function guardLeftAlone({ changeSet, nodes }: StackChange): Finding[] {
  const wanted = wantedIn(changeSet);
  const leftAlone = poolsLeftAloneIn(wanted).filter((pool) => !pool.otherNodes);
  return wanted.filter(isUpdater).flatMap((updater) =>
    leftAlone.flatMap(({ name, placement }) => {
      const shared = namesOf(nodes.filter((node) => selects(placement, node) && serves(updater, node)));
      const message = `${describe(updater)} selects ${nameNodes(shared)}, which the pool ${name} is to leave alone.`;
      const hint = 'Narrow a nodeSelector, or relabel those nodes.';
      return shared.length > 0
        ? fault('PoolOverlap', message, hint, { nodes: shared, subject: 'pools' })
        : [];
    }),
  );
}

/**
 * Whether a run writes an updater or the record of the pools. If it writes neither, an overlap of two pools comes from
 * a change to the nodes, and not from the run.
 */
export function changesPools({ changes }: ChangeSet): boolean {
  return changes.some(
    (change) => writes(change) && (isUpdater(change.manifest) || isPoolRecord(change.manifest)),
  );
}
