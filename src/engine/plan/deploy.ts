import { differenceBy, intersectionBy, union } from 'es-toolkit';
import { keyOf, type Ref, refOf } from '../../kube/objects.js';
import type { Content, Inventory } from '../state/inventory.js';
import { restoredFor } from '../state/ownership.js';
import type { ChangeSet } from './change-set.js';
import { deleteSteps } from './delete-steps.js';
import { extensionsIn } from './extensions.js';
import { jobsToRemember } from './finished-jobs.js';
import type { Target } from './gate.js';
import { movedWorkloads } from './moves.js';
import { type KeepRule, type PlanPhase, type Step, stepId } from './plan.js';
import { rightsInUse } from './rights-in-use.js';
import { applySteps, keepSteps, recordStep, refsOwnedBy } from './steps.js';

/**
 * The inventory entries among `refs` that this run must keep, since they are outside its scope. An implied component
 * keeps every entry that the run neither deletes nor finds missing.
 */
function outOfScopeRefs(
  { implied, outOfScope, prune, absent }: ChangeSet,
  component: string,
  refs: readonly Ref[] = [],
): readonly Ref[] {
  const outside = outOfScope.filter((each) => each.component === component).map(({ ref }) => ref);
  const gone = [...prune.targets.map(({ live }) => refOf(live)), ...absent.map(({ ref }) => ref)];
  return implied.includes(component) ? differenceBy(refs, gone, keyOf) : intersectionBy(refs, outside, keyOf);
}

/** What an inventory lists once the changes are made. */
function wantedBy(changeSet: ChangeSet, { component, content }: Inventory): Ref[] {
  const own = changeSet.changes.filter(
    ({ verb, waitable }) => verb !== 'borrow' && waitable.component === component,
  );
  return [
    ...own.map(({ manifest }) => refOf(manifest)),
    ...outOfScopeRefs(changeSet, component, content.members),
  ];
}

/**
 * The members that are not wanted once the changes are made. A member outside the run's scope stays as an earlier run
 * has marked it.
 */
function unwantedBy(changeSet: ChangeSet, inventory: Inventory): Ref[] {
  const { component, content } = inventory;
  const declared = changeSet.changes.map(({ manifest }) => refOf(manifest));
  return [
    ...differenceBy(content.members, wantedBy(changeSet, inventory), keyOf),
    ...differenceBy(outOfScopeRefs(changeSet, component, content.unwanted), declared, keyOf),
  ];
}

/**
 * What an inventory lists as kept: the objects that the gate keeps, and earlier kept objects outside this run's
 * scope.
 */
function keptBy(changeSet: ChangeSet, { component, content }: Inventory): Ref[] {
  return [
    ...outOfScopeRefs(changeSet, component, content.kept),
    ...refsOwnedBy(component, changeSet.prune.kept),
    ...changeSet.prune.kept.flatMap(({ live }) => (restoredFor(live) === component ? refOf(live) : [])),
  ];
}

/**
 * Lists what is about to be made before it is made, so that a run which is killed leaks nothing. The same write marks
 * what is about to be pruned, so that nobody takes it for missing, however the run ends.
 */
export function intentSteps(
  changeSet: ChangeSet,
  phase: PlanPhase,
  canaryOf: (inventory: Inventory) => Content['canary'],
): Step[] {
  // A canary prunes nothing, and its undo goes back to a config that wants the old members.
  const isTrial = changeSet.inventories.some((inventory) => canaryOf(inventory)?.unsaved);
  return changeSet.inventories.flatMap((inventory) => {
    const wanted = wantedBy(changeSet, inventory);
    const unwanted = isTrial
      ? differenceBy(inventory.content.unwanted ?? [], wanted, keyOf)
      : unwantedBy(changeSet, inventory);
    const content = {
      members: [...wanted, ...inventory.content.members],
      unwanted,
      ...jobsToRemember(changeSet.changes, inventory, 'intended'),
      removing: wanted.length > 0 ? undefined : inventory.content.removing,
      canary: canaryOf(inventory),
    };
    return wanted.length + unwanted.length > 0 ? recordStep(phase, inventory, content) : [];
  });
}

/**
 * The canary's record without its backup. Restoring the backup after a full rollout has begun would revert every
 * node.
 */
export function canaryWithoutBackup({ content: { canary } }: Inventory): Content['canary'] {
  return canary && { nodes: canary.nodes, changes: [] };
}

/**
 * The steps of a deploy: record the intent, apply, prune, wait, and record the result. Without `waits`, it still
 * waits for the workloads that move to another namespace or lose permissions.
 */
export function deploySteps(
  changeSet: ChangeSet,
  keep: KeepRule,
  readyStep: (target: Target) => Step,
  waits: boolean,
): Step[] {
  const { changes, inventories, prune, policy, gateFacts } = changeSet;
  const inUse = rightsInUse(changeSet);
  const ready = (
    waits
      ? changes.filter(({ verb }) => verb !== 'finished')
      : union(inUse.workloads, movedWorkloads(changeSet))
  ).map(({ waitable: { component, object } }) => readyStep({ component, live: object }));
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
      gateFacts,
    };
  });
  const results = inventories.map((inventory) => {
    const more = { leaving: prune.targets, removesComponent: prune.removedInventories.includes(inventory) };
    const content = {
      members: wantedBy(changeSet, inventory),
      unwanted: unwantedBy(changeSet, inventory),
      kept: keptBy(changeSet, inventory),
      ...jobsToRemember(changes, inventory, waits ? 'awaited' : 'applied'),
      notes: undefined,
    };
    return recordStep('record result', inventory, content, more);
  });
  return [
    ...intentSteps(changeSet, 'record intent', canaryWithoutBackup),
    ...applySteps(changeSet),
    ...intentSteps(changeSet, 'record applied', () => undefined),
    ...retired,
    ...narrowing,
    ...deleteSteps(prune.targets, keep, waits, changeSet.surroundings),
    ...keepSteps(prune.kept),
    ...ready,
    ...results,
  ];
}

/**
 * The steps of a removal. They apply the objects that must outlive the targets, delete or orphan the targets, and
 * then take them out of the inventories. An inventory stays for as long as it lists work for a rerun.
 */
export function removalSteps(changeSet: ChangeSet, keep: KeepRule, wait: boolean): Step[] {
  const { targets, kept, removedInventories } = changeSet.prune;
  const marksOf = (each: Inventory) =>
    removedInventories.includes(each)
      ? { removing: true }
      : { canary: each.content.canary, unwanted: unwantedBy(changeSet, each) };
  const results = changeSet.inventories.map((each) => {
    const content = { members: wantedBy(changeSet, each), kept: keptBy(changeSet, each), ...marksOf(each) };
    return recordStep('record result', each, content, {
      leaving: targets,
      removesComponent: removedInventories.includes(each),
    });
  });
  // A rebuilt inventory is stored first. If the run were killed, nothing else might show that objects are left.
  const found = changeSet.inventories
    .filter(({ lost }) => lost)
    .map((each) => recordStep('record intent', each, { ...each.content, ...marksOf(each) }));
  // If a webhook refuses to let an object go, its server must still be tasd's to mend.
  const orphans = (changeSet.toOrphan ?? []).map(({ live }) => live);
  const extensions = extensionsIn(orphans, changeSet);
  const intercepted = new Set(
    orphans.filter((live) => extensions.some((each) => each.intercepts(live, 'UPDATE'))),
  );
  const needs = [...intercepted].map((live) => stepId('orphan', live));
  const orphaning = (changeSet.toOrphan ?? []).map(({ component, live: object }): Step => ({
    type: 'orphan',
    id: stepId('orphan', object),
    phase: 'apply',
    component,
    object,
    needs: intercepted.has(object) ? [] : needs,
  }));
  const staying = changeSet.inventories.filter((each) => !removedInventories.includes(each));
  const intents = intentSteps(
    { ...changeSet, inventories: staying },
    'record intent',
    ({ content }) => content.canary,
  );
  return [
    ...intents,
    ...found,
    ...applySteps(changeSet),
    ...orphaning,
    ...deleteSteps(targets, keep, wait, changeSet.surroundings),
    ...keepSteps(kept),
    ...results,
  ];
}
