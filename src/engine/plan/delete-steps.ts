// The steps that delete objects, in the reverse of the order in which they are applied.

import { type Finding, warning } from '../../base/finding.js';
import type { Api } from '../../kube/client/api.js';
import {
  CONFIG_MAP,
  CRD,
  definedBy,
  is,
  isApiService,
  isCustomResource,
  isVolume,
  isWorkload,
  knownResource,
  MUTATING_POLICY,
  MUTATING_POLICY_BINDING,
  runsPods,
  SECRET,
  SERVICE,
} from '../../kube/kinds.js';
import { describe, type KubeObject } from '../../kube/objects.js';
import { awaitGone } from '../wait/gone.js';
import { silentAmong } from './blocked.js';
import type { ChangeSet } from './change-set.js';
import {
  callsService,
  commandToUnregister,
  type Extension,
  extensionsIn,
  interceptsWrite,
} from './extensions.js';
import type { Deletion, Target } from './gate.js';
import { contains, tierOf } from './order.js';
import { type KeepRule, type PlanPhase, type Step, stepId } from './plan.js';
import { foundationFinder } from './prerequisites.js';
import { waitStep } from './steps.js';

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

/** Whether an object may be served by a workload among the `targets`, so that it must be deleted before the workload. */
function needsItsOperator(object: KubeObject, targets: readonly Target[]): boolean {
  // A mutating policy may send new objects to a workload, as routing sends pods to the scheduler.
  const isMutating = is(object, MUTATING_POLICY, MUTATING_POLICY_BINDING);
  if (!isMutating && (isVolume(object) || knownResource(object))) return false;
  const isServed =
    isMutating || isCustomResource(object) || targets.some(({ live }) => definedBy(live, object));
  return isServed && targets.some(({ live }) => isWorkload(live));
}

/**
 * The steps that delete what needs a running workload, in the reverse of apply order. First go the objects that a
 * workload operates or intercepts, and then the webhook configurations and APIServices. A webhook that does not answer
 * goes first instead, since it would refuse those deletions for ever.
 */
export function releaseSteps(
  targets: readonly Deletion[],
  phase: PlanPhase,
  blocks: readonly string[],
  surroundings?: readonly KubeObject[],
): Step[] {
  const objects = targets.map(({ live }) => live);
  const extensions = extensionsIn(objects, { surroundings }).filter(
    ({ registration }) => !is(registration, CRD),
  );
  const foundationOf = foundationFinder(objects, extensions);
  // A running pod does not miss its ConfigMaps and Secrets, so they can go before the server that mounts them.
  const isIntercepted = (live: KubeObject, extension: Extension) =>
    tierOf(live) === 'plain' &&
    !isVolume(live) &&
    extension.intercepts(live, 'DELETE') &&
    (is(live, CONFIG_MAP, SECRET) || !foundationOf(extension).has(live));
  const first = targets.filter(
    ({ live }) => needsItsOperator(live, targets) || extensions.some((each) => isIntercepted(live, each)),
  );
  const registrationSteps = (extension: Extension) => {
    const { registration } = extension;
    const target = targets.filter(({ live }) => live === registration);
    const served = first
      .map(({ live }) => live)
      .filter((live) => extension.intercepts(live, 'DELETE') || interceptsWrite(extension, live));
    // An aggregated API must stay until its objects are gone. A webhook need only have admitted their deletion.
    const needs = served.map((live) => stepId(isApiService(registration) ? 'gone' : 'delete', live));
    const steps = target.flatMap((each) => deleteAndAwaitSteps(each, phase, blocks));
    const guarded = served.filter((live) => extension.intercepts(live, 'DELETE'));
    const onlyIf = async (api: Api) =>
      (await Promise.allSettled(guarded.map((live) => api.previewDelete(live)))).some(
        (tried) => tried.status === 'rejected' && silentAmong([registration], registration, tried.reason),
      );
    return steps.flatMap((step): Step[] => {
      if (step.type !== 'delete') return [step];
      const early = { ...step, id: stepId('delete if silent', registration), onlyIf, blocks: needs };
      return [{ ...step, needs }, ...(guarded.length > 0 && !isApiService(registration) ? [early] : [])];
    });
  };
  return [
    ...first.flatMap((target) => deleteAndAwaitSteps(target, phase, blocks)),
    ...extensions.flatMap(registrationSteps),
  ];
}

/**
 * The steps that delete the targets, in the reverse of apply order. A namespace or a CRD is deleted after the targets
 * in it. A CRD also waits for the deletion of every workload among the targets.
 */
export function deleteSteps(
  targets: readonly Deletion[],
  keep: KeepRule,
  wait: boolean,
  surroundings?: readonly KubeObject[],
): Step[] {
  const releasing = releaseSteps(targets, 'release operators', [], surroundings);
  const released = new Set(releasing.map(({ object }) => object));
  const others = targets
    .filter(({ live }) => !released.has(live))
    .flatMap((target) => {
      const { component, live: object } = target;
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
  return [...releasing, ...others];
}

/** Warns of each webhook that someone else has registered, and whose Service the run deletes. */
export function adviseAbandoned({ prune, surroundings = [] }: ChangeSet): Finding[] {
  return surroundings.flatMap((configuration) => {
    const service = prune.targets.find(({ live }) => is(live, SERVICE) && callsService(configuration, live));
    if (!service) return [];
    return warning(
      'AbandonedWebhook',
      `${describe(configuration)} is not tasd's, and calls ${describe(service.live)}, which this run deletes.`,
      `If its operator leaves it behind, run "${commandToUnregister(configuration)}".`,
    );
  });
}
