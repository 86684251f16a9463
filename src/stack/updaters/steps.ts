import { poolOf } from '../../components/parts/pool.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import type { Target } from '../../engine/plan/gate.js';
import { stageOf } from '../../engine/plan/order.js';
import { type Step, stepId } from '../../engine/plan/plan.js';
import type { Inventory } from '../../engine/state/inventory.js';
import { ownerOf } from '../../engine/state/ownership.js';
import { DAEMON_SET, is } from '../../kube/kinds.js';
import { keyOf } from '../../kube/objects.js';
import { type Situation, transitionIn, wantedIn } from '../situation.js';
import { orphanSteps } from './orphans.js';
import { isUpdater, updaterIn } from './recognise.js';
import { sweepSteps } from './topologies.js';
import { transitionSteps, updatersAfter } from './transition.js';
import { vacatedNodes, vacateSteps, vacating } from './vacated.js';

export const containersIn = (targets: readonly Target[]) =>
  targets.filter(({ live }) => stageOf(live) === 'container').map(({ live }) => stepId('delete', live));

/** The inventories that still list a DaemonSet which is gone and unwanted: a run was cut off before it had cleaned up. */
function unswept({ inventories, implied, changes, prune, spared = [] }: ChangeSet): Inventory[] {
  const known = new Set(
    [
      ...changes.map(({ manifest }) => manifest),
      ...[...prune.targets, ...prune.kept, ...spared].map(({ live }) => live),
    ].map(keyOf),
  );
  return inventories.filter(
    ({ component, content }) =>
      !implied.includes(component) &&
      content.members.some((ref) => is(ref, DAEMON_SET) && !known.has(keyOf(ref))),
  );
}

/** The inventories of the updaters that stay and have pools, or had them until this run. */
function pooledIn({ changeSet, updaters }: Situation): Inventory[] {
  const all = [...wantedIn(changeSet).filter(isUpdater), ...updaters.filter(ownerOf)];
  const hasPool = (component: string) =>
    all.some((each) => poolOf(each) && updaterIn(each)?.name === component);
  return changeSet.inventories.filter(
    (each) =>
      !changeSet.prune.ending.includes(each) &&
      (each.content.vacated !== undefined || hasPool(each.component)),
  );
}

/** Notes in the inventories which nodes the run takes a pool off. */
export function withVacated(situation: Situation): Situation {
  const { changeSet, updaters, nodes } = situation;
  const [pooled, after] = [
    pooledIn(situation),
    updatersAfter(wantedIn(changeSet), changeSet.prune.targets, updaters),
  ];
  const bereft = unswept(changeSet).filter(({ content }) => !content.vacated);
  const lostBy = (inventory: Inventory) =>
    vacatedNodes(
      bereft.includes(inventory)
        ? undefined
        : updaters.filter((each) => ownerOf(each) === inventory.component),
      after,
      nodes,
    );
  const inventories = changeSet.inventories.map((each) =>
    pooled.includes(each) ? vacating(each, lostBy(each)) : each,
  );
  return { ...situation, changeSet: { ...changeSet, inventories } };
}

/** Updaters that make way are deleted and cleaned up after before the others are written. */
export function updaterSteps(situation: Situation): Step[] {
  const { prune } = situation.changeSet;
  const moves = transitionIn(situation);
  const writes = moves.moves.map(({ updater }) => stepId('write', updater));
  const displaced = new Set(writes.length > 0 ? moves.deletions.map(keyOf) : []);
  const leaving = prune.targets.filter(({ live }) => isUpdater(live));
  const early = leaving.length > 0 && leaving.every(({ live }) => displaced.has(keyOf(live)));
  const blocks = [...(early ? writes : []), ...containersIn(prune.targets)];

  const pooled = pooledIn(situation);
  const isWhole = ({ component }: { component: string }) =>
    !pooled.some((each) => each.component === component);
  const after = updatersAfter(wantedIn(situation.changeSet), prune.targets, situation.updaters);
  return [
    ...transitionSteps(moves, prune.targets),
    ...orphanSteps(writes.length > 0 ? prune.targets : [], 'apply', writes),
    ...pooled.flatMap((inventory) => vacateSteps(inventory, situation, after)),
    ...sweepSteps(
      {
        targets: prune.targets.filter(isWhole),
        ending: [...prune.ending, ...unswept(situation.changeSet).filter(isWhole)],
      },
      false,
      early ? 'apply' : 'clean up',
      blocks,
      wantedIn(situation.changeSet).filter(isUpdater),
    ),
  ];
}
