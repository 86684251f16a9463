// Plans the stage that clears the way for postponed objects (postponed.ts).

import { groupBy } from '../../base/data.js';
import { CONFIG_MAP, expires, is, isWorkload } from '../../kube/kinds.js';
import { keyOf, type KubeObject } from '../../kube/objects.js';
import type { Run, WritingRun } from '../../kube/recorder.js';
import { inventoryObject, readInventory, writeInventory } from '../state/inventory.js';
import { annotatePods, TEMPLATE_HASH, templateHashOf } from '../state/template-hash.js';
import { awaitClearWay, type AwaitServer } from '../wait/clear-way.js';
import { awaitJob } from '../wait/job.js';
import type { ChangeSet } from './change-set.js';
import { type Change, writes } from './change.js';
import { deleteAndAwaitSteps } from './delete-steps.js';
import { canaryWithoutBackup, intentSteps } from './deploy.js';
import { jobsToRemember } from './finished-jobs.js';
import { type Step, stepId } from './plan.js';
import type { Postponement } from './postponed.js';
import { applySteps, waitStep } from './steps.js';

/**
 * Changes the template hash of a workload that must start before its ConfigMap is updated. A later stage writes the
 * real hash, which restarts the pods with the new ConfigMap.
 */
function withInterimHash(change: Change): Change {
  const mark = (object: KubeObject) =>
    isWorkload(object) && templateHashOf(object)
      ? annotatePods(object, { [TEMPLATE_HASH]: `${templateHashOf(object) ?? ''}-interim` })
      : object;
  const waitable = { ...change.waitable, object: mark(change.waitable.object) };
  return { ...change, waitable, manifest: mark(change.manifest) };
}

/**
 * The steps for the Jobs with a TTL. The next stage may find such a Job gone, so the inventory remembers it. With
 * `watches`, the stage sees how each Job ends. It waits past `isClear` only for a Job that a blocker needs, since
 * another Job may itself need a postponed object.
 */
function expiringJobSteps({ now, needed }: Postponement, isClear: AbortSignal, watches: boolean): Step[] {
  const jobs = now.filter((change) => expires(change.manifest) && writes(change));
  const complete = new Set<Change>();
  const watch = (job: Change) => async (run: Run, live: KubeObject) => {
    const api = needed.has(job) ? run.api : run.api.until(isClear);
    await awaitJob({ ...run, api }, live).then(
      () => complete.add(job),
      (error: unknown) => {
        if (error !== isClear.reason) throw error;
      },
    );
  };
  const remember = async ({ api }: WritingRun, component: string, own: readonly Change[]) => {
    const inventory = await readInventory(api, component);
    const content = own.reduce(
      (old, job) => ({
        ...old,
        ...jobsToRemember([job], { component, content: old }, complete.has(job) ? 'awaited' : 'applied'),
      }),
      inventory.content,
    );
    await writeInventory(api, inventory, content);
  };
  return [
    ...(watches ? jobs : []).map((job) =>
      waitStep(
        'ended',
        'await clear way',
        { component: job.waitable.component, live: job.manifest },
        watch(job),
      ),
    ),
    ...[...groupBy(jobs, ({ waitable }) => waitable.component)].map(([component, own]): Step => {
      const object = inventoryObject(component);
      const perform = (run: WritingRun) => remember(run, component, own);
      return { type: 'task', id: stepId('remember Jobs', object), phase: 'record applied', object, perform };
    }),
  ];
}

/**
 * The steps that clear the way. They apply what need not wait, prune only what is in the way, and wait until the server
 * takes a postponed object. `waits` says whether the run waits for all of its objects.
 */
export function clearingSteps(
  changeSet: ChangeSet,
  postponement: Postponement,
  waits: boolean,
  awaitServer: AwaitServer,
): Step[] {
  const { now, waiting, blockers } = postponement;
  if (!blockers[0]) return [];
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
  const cleared = new AbortController();
  const until = (run: Run) =>
    awaitClearWay(run, changeSet, postponement, awaitServer).finally(() => cleared.abort());
  const wait = waitStep('out of the way', 'await clear way', { live: blockers[0].cause }, until);
  return [
    ...intentSteps(changeSet, 'record intent', canaryWithoutBackup),
    ...applySteps({ ...changeSet, changes }).flatMap((step): Step[] =>
      due.has(keyOf(step.object)) ? [{ ...step, phase: 'clear the way' }] : [],
    ),
    ...inTheWay.flatMap((target) => deleteAndAwaitSteps(target, 'await clear way', [wait.id])),
    wait,
    ...expiringJobSteps(postponement, cleared.signal, waits),
  ];
}
