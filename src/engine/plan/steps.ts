import { pick } from 'es-toolkit';
import { CRD, is } from '../../kube/kinds.js';
import { isTerminating, keyOf, type Ref, refOf } from '../../kube/objects.js';
import { type Content, type Inventory, inventoryObject } from '../state/inventory.js';
import { ownerOf } from '../state/ownership.js';
import { awaitFirstPod } from '../wait/first-pod.js';
import { awaitGone } from '../wait/gone.js';
import { awaitReady } from '../wait/ready.js';
import { admissionStep, replacementsIn } from './admission.js';
import type { ChangeSet } from './change-set.js';
import { writes } from './change.js';
import { extensionsIn, interceptsPodsOf } from './extensions.js';
import type { Kept, Target } from './gate.js';
import { type PlanPhase, type Step, stepId } from './plan.js';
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

/** A new webhook that intercepts the pods of its own server would keep them out, so it waits for the first of them. */
function firstPodSteps({ changes, surroundings }: ChangeSet): Step[] {
  const created = new Map(
    changes.filter(({ verb }) => verb === 'create').map(({ waitable }) => [waitable.object, waitable]),
  );
  const wanted = changes.map(({ waitable }) => waitable.object);
  const extensions = extensionsIn(wanted, { surroundings, onlyRequired: true });
  return changes.flatMap((change) => {
    const { component, object } = change.waitable;
    const blocks = extensions
      .filter(
        (each) =>
          interceptsPodsOf(each, object) && created.get(each.registration)?.needs.includes(keyOf(object)),
      )
      .map(({ registration }) => stepId('write', registration));
    const more = { needs: [stepId('write', object)], blocks };
    return blocks.length > 0 && writes(change)
      ? waitStep('has a pod', 'apply', { component, live: object }, awaitFirstPod, more)
      : [];
  });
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
  return [...applies, ...untried.map(admissionStep), ...firstPodSteps(changeSet)];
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
