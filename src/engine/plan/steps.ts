import { pick } from 'es-toolkit';
import {
  CRD,
  definedBy,
  is,
  isCustomResource,
  isVolume,
  isWorkload,
  knownResource,
  MUTATING_POLICY,
  MUTATING_POLICY_BINDING,
  runsPods,
} from '../../kube/kinds.js';
import { isTerminating, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import { type Content, type Inventory, inventoryObject } from '../state/inventory.js';
import { ownerOf } from '../state/ownership.js';
import { awaitGone } from '../wait/gone.js';
import { awaitReady } from '../wait/ready.js';
import { admissionStep, replacementsIn } from './admission.js';
import type { ChangeSet } from './change-set.js';
import type { Deletion, Kept, Target } from './gate.js';
import { contains, tierOf } from './order.js';
import { type KeepRule, type PlanPhase, type Step, stepId } from './plan.js';
import { rightsInUse } from './rights-in-use.js';

export type Wait = Extract<Step, { type: 'wait' }>;

/** A step that waits for one object. `goal`, such as "gone", tells it from the object's other waits. */
export function waitStep(
  goal: string,
  phase: PlanPhase,
  { component, live }: Partial<Target> & Pick<Target, 'live'>,
  until: Wait['until'],
  more?: Pick<Wait, 'needs' | 'blocks' | 'repair'>,
): Step {
  return { type: 'wait', id: stepId(goal, live), phase, component, object: live, until, ...more };
}

/**
 * A step that writes an inventory. The kept objects, the Jobs and the notes stay as they are, unless `content` has
 * them.
 */
export function recordStep(
  phase: PlanPhase,
  inventory: Inventory,
  content: Content,
  more?: { leaving: readonly Target[]; removesComponent: boolean },
): Step {
  const { component } = inventory;
  const object = inventoryObject(component);
  return {
    type: 'record',
    id: stepId(phase, object),
    phase,
    component,
    object,
    inventory,
    content: { ...pick(inventory.content, ['kept', 'jobs', 'unconfirmedJobs', 'notes']), ...content },
    ...more,
  };
}

/**
 * The steps that apply each object once the objects that it needs are written. They also wait until its CRD is
 * established, and until a terminating object of the same name is gone.
 */
export function applySteps(changeSet: ChangeSet): Step[] {
  const { changes, policy, gateFacts, prune } = changeSet;
  const { narrowed } = rightsInUse(changeSet);
  const applies = changes.flatMap((planned) => {
    const change = narrowed.get(planned) ?? planned;
    const { component, object, needs: keys } = change.waitable;
    const id = stepId('write', object);
    const needs = keys.flatMap((key) => [`write ${key}`, `established ${key}`]);
    const steps: Step[] = [
      { type: 'apply', id, phase: 'apply', component, object, change, policy, gateFacts, needs },
    ];
    const { live } = change;
    if (live && isTerminating(live))
      steps.push(waitStep('gone', 'apply', { component, live }, awaitGone, { blocks: [id] }));
    if (is(object, CRD))
      steps.push(
        waitStep('established', 'apply', { component, live: object }, (run, crd) => awaitReady(run, crd), {
          needs: [id],
        }),
      );
    return steps;
  });
  // A pod that depends on none of the run's writes was already tried while the run was planned.
  const untried = replacementsIn(changes, prune.targets).filter(
    ({ written, needs }) => written.length + needs.length > 0,
  );
  return [...applies, ...untried.map(admissionStep)];
}

function deletePhase(object: KubeObject): PlanPhase {
  if (isVolume(object)) return 'retire';
  const stage = tierOf(object);
  return stage === 'plain' ? 'delete plain' : `delete ${stage}s`;
}

/**
 * Deletes one object and waits until it is gone. Both steps are in `phase`, and the steps in `blocks` wait for them.
 */
export function deleteAndAwaitSteps(target: Deletion, phase: PlanPhase, blocks: readonly string[]): Step[] {
  const { component, live: object } = target;
  const id = stepId('delete', object);
  return [
    { type: 'delete', id, phase, component, object, target },
    waitStep('gone', phase, target, awaitGone, { needs: [id], blocks }),
  ];
}

/**
 * Whether an object may be served by a workload among the `targets`, so that it must be deleted before the workload.
 */
export function needsItsOperator(object: KubeObject, targets: readonly Target[]): boolean {
  // A mutating policy may send new objects to a workload, as routing sends pods to the scheduler.
  const isMutating = is(object, MUTATING_POLICY, MUTATING_POLICY_BINDING);
  if (!isMutating && (isVolume(object) || knownResource(object))) return false;
  const isServed =
    isMutating ||
    object.kind.endsWith('WebhookConfiguration') ||
    isCustomResource(object) ||
    targets.some(({ live }) => definedBy(live, object));
  return isServed && targets.some(({ live }) => isWorkload(live));
}

/**
 * The steps that delete the targets, in the reverse of apply order. A namespace or a CRD is deleted after the targets
 * in it. A CRD also waits for the deletion of every workload among the targets.
 */
export function deleteSteps(targets: readonly Deletion[], keep: KeepRule, wait: boolean): Step[] {
  return targets.flatMap((target) => {
    const { component, live: object } = target;
    if (needsItsOperator(object, targets)) return deleteAndAwaitSteps(target, 'release operators', []);
    const id = stepId('delete', object);
    const isContainer = tierOf(object) === 'container';
    const uses = ({ live }: Target) => contains(object, live) || (is(object, CRD) && runsPods(live));
    const needs = isContainer ? targets.filter(uses).map(({ live }) => stepId('delete', live)) : [];
    const step: Step = {
      type: 'delete',
      id,
      phase: deletePhase(object),
      component,
      object,
      needs,
      target,
    };
    const gone = wait ? [waitStep('gone', 'await gone', target, awaitGone, { needs: [id] })] : [];
    return [isContainer ? { ...step, keep } : step, ...gone];
  });
}

export function keepSteps(kept: readonly Kept[]): Step[] {
  return kept.map(({ component, live: object, reason }) => ({
    type: 'keep',
    id: stepId('keep', object),
    phase: 'retire',
    component,
    object,
    reason,
  }));
}

/** The references to the targets that the component owns. */
export function refsOwnedBy(component: string, targets: readonly Target[]): Ref[] {
  return targets.filter(({ live }) => ownerOf(live) === component).map(({ live }) => refOf(live));
}
