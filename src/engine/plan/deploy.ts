import { type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import type { Content, Inventory } from '../state/inventory.js';
import { ownerOf } from '../state/ownership.js';
import { awaitReady } from '../wait/ready.js';
import type { WaitOptions } from '../wait/rollout.js';
import type { ChangeSet, Removal } from './change-set.js';
import { type KeepRule, type PlanPhase, type Step, stepId } from './plan.js';
import { rightsInUse } from './rights.js';
import { applySteps, deleteSteps, recordStep, waitStep } from './steps.js';

/** What an inventory lists once the changes are made. Nothing of an implied component is dropped. */
function wantedBy({ changes, implied, spared = [] }: ChangeSet, { component, content }: Inventory): Ref[] {
  const own = changes.filter(({ verb, waitable }) => verb !== 'borrow' && waitable.component === component);
  return [
    ...own.map(({ manifest }) => refOf(manifest)),
    ...spared
      .filter((each) => each.component === component && ownerOf(each.live))
      .map(({ live }) => refOf(live)),
    ...(implied.includes(component) ? content.members : []),
  ];
}

/** Lists what is about to be made before it is made, so that a run which is killed leaks nothing. */
export function intentSteps(
  changeSet: ChangeSet,
  phase: PlanPhase,
  canaryOf: (inventory: Inventory) => Content['canary'],
): Step[] {
  return changeSet.inventories.flatMap((inventory) => {
    const wanted = wantedBy(changeSet, inventory);
    const content = {
      members: [...wanted, ...inventory.content.members],
      canary: canaryOf(inventory),
      vacated: inventory.content.vacated,
    };
    return wanted.length > 0 ? recordStep(phase, inventory, content) : [];
  });
}

/** Once a change may reach every node, no later run may go back to before an unfinished canary. */
export function withoutWayBack({ content: { canary } }: Inventory): Content['canary'] {
  return canary && { nodes: canary.nodes, changes: [] };
}

/** Record, apply, prune, wait and record again. Without `waits`, it still outwaits pods whose rights it takes. */
export function deploySteps(
  changeSet: ChangeSet,
  keep: KeepRule,
  waitOptions: (live: KubeObject) => WaitOptions,
  waits: boolean,
): Step[] {
  const { changes, inventories, prune, policy } = changeSet;
  const inUse = rightsInUse(changeSet);
  const ready = (waits ? changes : inUse.workloads).map(({ waitable: { component, object } }) =>
    waitStep('ready', 'await ready', { component, live: object }, (run, live) =>
      awaitReady(run, live, waitOptions(live)),
    ),
  );
  const retired = deleteSteps(inUse.pruned, keep, waits).map((step): Step =>
    step.type === 'delete' ? { ...step, phase: 'retire' } : step,
  );
  const narrowing = [...inUse.narrowed.keys()].map((change): Step => {
    const { component, object } = change.waitable;
    return {
      type: 'apply',
      id: stepId('narrow', object),
      phase: 'retire',
      component,
      object,
      change,
      policy,
    };
  });
  const results = inventories.map((inventory) => {
    const more = { leaving: prune.targets, ends: prune.ending.includes(inventory) };
    return recordStep('record result', inventory, { members: wantedBy(changeSet, inventory) }, more);
  });
  return [
    ...intentSteps(changeSet, 'record intent', withoutWayBack),
    ...applySteps(changeSet),
    ...intentSteps(changeSet, 'record applied', () => undefined),
    ...retired,
    ...narrowing,
    ...deleteSteps(prune.targets, keep, waits),
    ...ready,
    ...results,
  ];
}

/** Deletes the targets, then the inventories. An inventory stays for as long as a rerun has work left in it. */
export function removalSteps({ targets, ending }: Removal, keep: KeepRule, wait: boolean): Step[] {
  const content = { members: [], removing: true };
  const results = ending.map((each) =>
    recordStep('record result', each, content, { leaving: targets, ends: true }),
  );
  // Were the run cut off, nothing else might show that there is more to find.
  const found = ending
    .filter(({ lost }) => lost)
    .map((each) => recordStep('record intent', each, { ...each.content, removing: true }));
  return [...found, ...deleteSteps(targets, keep, wait), ...results];
}
