// Plans the stage that clears the way for postponed objects (postponed.ts).

import { CONFIG_MAP, expires, is, isWorkload } from '../../kube/kinds.js';
import { keyOf, type KubeObject } from '../../kube/objects.js';
import { annotatePods, TEMPLATE_HASH, templateHashOf } from '../state/template-hash.js';
import type { ChangeSet } from './change-set.js';
import { type Change, writes } from './change.js';
import { deleteAndAwaitSteps } from './delete-steps.js';
import { canaryWithoutBackup, intentSteps } from './deploy.js';
import { jobsToRemember } from './finished-jobs.js';
import type { Target } from './gate.js';
import type { Step } from './plan.js';
import type { Postponement } from './postponed.js';
import { applySteps } from './steps.js';

/** The ID of the step that waits until the way is clear. */
export const CLEAR_WAY = 'clear way';

/** The change of a workload that starts with an old ConfigMap. Its other hash makes the last stage restart its pods. */
function withInterimHash(change: Change): Change {
  const mark = (object: KubeObject) =>
    isWorkload(object) && templateHashOf(object)
      ? annotatePods(object, { [TEMPLATE_HASH]: `${templateHashOf(object) ?? ''}-interim` })
      : object;
  const waitable = { ...change.waitable, object: mark(change.waitable.object) };
  return { ...change, waitable, manifest: mark(change.manifest) };
}

/**
 * The writes of the stage that clears the way. It applies what need not wait, and prunes only what is in the way.
 * If it gets `readyStep`, it waits for each Job with a TTL.
 */
export function clearingSteps(
  changeSet: ChangeSet,
  { now, waiting, blockers }: Postponement,
  readyStep?: (target: Target) => Step,
): Step[] {
  const staleMaps = new Set(
    changeSet.changes.flatMap(({ manifest }) =>
      is(manifest, CONFIG_MAP) && waiting.has(keyOf(manifest)) ? keyOf(manifest) : [],
    ),
  );
  const startsStale = (change: Change) =>
    writes(change) && change.waitable.needs.some((key) => staleMaps.has(key));
  const due = new Map(
    now.map((change) => [keyOf(change.manifest), startsStale(change) ? withInterimHash(change) : change]),
  );
  const changes = changeSet.changes.map((change) => due.get(keyOf(change.manifest)) ?? change);
  const causes = new Set(blockers.map(({ cause }) => keyOf(cause)));
  const inTheWay = changeSet.prune.targets.filter(
    ({ live }) => causes.has(keyOf(live)) && !waiting.has(keyOf(live)),
  );
  const jobs = now.filter((change) => expires(change.manifest) && writes(change));
  // The next stage may find such a Job gone, and must not start it again.
  const remembering = intentSteps(changeSet, 'record result', canaryWithoutBackup).flatMap((step) => {
    if (step.type !== 'record' || jobs.length === 0) return [];
    const remembered = jobsToRemember(
      jobs,
      { ...step.inventory, content: step.content },
      readyStep ? 'awaited' : 'applied',
    );
    return { ...step, content: { ...step.content, ...remembered } };
  });
  return [
    ...intentSteps(changeSet, 'record intent', canaryWithoutBackup),
    ...applySteps({ ...changeSet, changes }).flatMap((step): Step[] =>
      due.has(keyOf(step.object)) ? [{ ...step, phase: 'clear the way' }] : [],
    ),
    ...inTheWay.flatMap((target) => deleteAndAwaitSteps(target, 'await clear way', [CLEAR_WAY])),
    ...jobs.flatMap(({ waitable: { component, object } }): Step[] =>
      readyStep ? [{ ...readyStep({ component, live: object }), phase: 'await clear way' }] : [],
    ),
    ...remembering,
  ];
}
