import { command } from '../../base/command.js';
import { valueOr } from '../../base/fact.js';
import { replacePods } from '../../engine/execute/replace-pods.js';
import type { Change } from '../../engine/plan/change.js';
import { mayServe } from '../../engine/plan/extensions.js';
import { type PlanPhase, type Step, stepId } from '../../engine/plan/plan.js';
import { extensionsAfter, type Undo } from '../../engine/plan/undo.js';
import { isCurrent, templateHashOf } from '../../engine/state/template-hash.js';
import { toReplacePod } from '../../engine/state/warrants.js';
import { desiredPods, isObserved, rollsByItself, UNOBSERVED } from '../../engine/wait/readiness.js';
import { leftStuck, stuckPods } from '../../engine/wait/stuck-pods.js';
import { waitFor } from '../../engine/wait/wait.js';
import { ifAllowed, isAllowed } from '../../kube/client/errors.js';
import { is, STATEFUL_SET } from '../../kube/kinds.js';
import { describe, type KubeObject, refOf } from '../../kube/objects.js';
import { listPods } from '../../kube/pods.js';
import type { Run, WritingRun } from '../../kube/recorder.js';
import type { Workload } from '../../kube/types.js';

// The steps that delete the stuck pods of StatefulSets. They run whether or not the run waits, and also for an
// unchanged StatefulSet, since an earlier run may have been killed right after its write.

const REASON = 'it is old and not Ready, so its StatefulSet would never replace it';
/** A run that was not asked to wait must not hang on a controller that is down. */
const CONTROLLER_MS = 10_000;
const MOST_ATTEMPTS = 4;

function mayBeStuck(set: Workload): boolean {
  const { replicas = 0, readyReplicas = 0 } = set.status ?? {};
  return rollsByItself(set) && (!isObserved(set) || readyReplicas < Math.max(replicas, desiredPods(set)));
}

/** Reads a StatefulSet once its controller has seen it, or has had its time. It is undefined if the set is gone. */
async function readObserved(run: Run, written: Workload): Promise<Workload | undefined> {
  const { namespace, name, uid } = written.metadata;
  const until = performance.now() + CONTROLLER_MS;
  let live: Workload | undefined;
  await waitFor(run, written, (informer) => {
    // The watch only wakes the check, since a run that does not wait needs no right but `get` to read the set.
    if (!isObserved(written))
      informer.follow(STATEFUL_SET, { namespace, name, seed: written, optional: true });
    return async () => {
      live = await run.api.get<Workload>(refOf(written));
      return live && !isObserved(live) && performance.now() < until ? { status: UNOBSERVED } : undefined;
    };
  });
  return live?.metadata.uid === uid ? live : undefined;
}

function warnUnchecked({ recorder }: Run, set: Workload, cause: string): void {
  const remove = command`kubectl delete pod -n ${set.metadata.namespace ?? ''} POD`;
  recorder.warn(
    `The pods of ${describe(set)} were not checked, since ${cause}. Kubernetes does not replace an old pod that is not Ready, so delete any such pod with "${remove}".`,
  );
}

async function replaceStuckPods(
  run: WritingRun,
  component: string,
  written: Workload,
  attempt = 1,
): Promise<void> {
  const set = mayBeStuck(written) ? await readObserved(run, written) : undefined;
  if (!set || !mayBeStuck(set)) return;
  if (!isObserved(set)) {
    warnUnchecked(run, set, 'its controller has not seen it yet');
    return;
  }
  const pods = await ifAllowed(listPods(run.api, set));
  const { replicas = 0, updatedReplicas = 0 } = set.status ?? {};
  if (!pods.known && updatedReplicas < replicas) warnUnchecked(run, set, 'tasd may not list them');
  const stuck = stuckPods(set, valueOr(pods, []));
  const warrants = stuck.map((pod) => toReplacePod(pod, set));
  const deleting = replacePods(run.api, set, warrants);
  if (!(await isAllowed(deleting))) throw leftStuck(set, stuck);
  const deleted = await deleting;
  for (const pod of deleted) run.recorder.record(component, pod, 'deleted', { reason: REASON });
  const changed = stuck.filter((pod) => !deleted.includes(pod));
  if (changed.length === 0) return;
  if (attempt === MOST_ATTEMPTS) throw leftStuck(set, changed);
  return replaceStuckPods(run, component, set, attempt + 1);
}

/** Records the pods that a real run would delete. A template that is not written has no revision, so its hash counts. */
async function previewStuckPods({ api, recorder }: Run, change: Change): Promise<void> {
  const { verb, waitable, manifest, result = manifest } = change;
  const live = change.live as Workload | undefined;
  if (!live || verb === 'create' || verb === 'recreate') return;
  const set = verb === 'none' ? live : { ...live, spec: (result as Workload).spec };
  if (!mayBeStuck(set)) return;
  const hasRevision = isObserved(live) && templateHashOf(set) === templateHashOf(live);
  const pods = valueOr(await ifAllowed(listPods(api, live)), []);
  for (const pod of stuckPods(set, pods, hasRevision ? undefined : (each) => !isCurrent(each, set)))
    recorder.record(waitable.component, pod, 'deleted', { reason: REASON });
}

function replaceStep(
  component: string,
  object: KubeObject,
  phase: PlanPhase,
): Extract<Step, { type: 'task' }> {
  return {
    type: 'task',
    id: stepId('replace stuck pods', object),
    phase,
    component,
    object,
    needs: [stepId('write', object)],
    perform: (run, written) => replaceStuckPods(run, component, written as Workload),
  };
}

/** The steps of a deploy or a rollback. Each follows its write at once, since later steps may need the set to work. */
export function stuckPodSteps(changes: readonly Change[]): Step[] {
  return changes
    .filter(({ verb, manifest }) => is(manifest, STATEFUL_SET) && verb !== 'borrow')
    .map((change) => ({
      ...replaceStep(change.waitable.component, change.waitable.object, 'apply'),
      preview: (run) => previewStuckPods(run, change),
    }));
}

/**
 * The steps of an undo. They are in a phase that goes on after a failure, so that the rest is undone in any case. But
 * other restores may wait for a webhook, so a set that may serve one gets its pod at once.
 */
export function stuckPodUndoSteps(undo: Undo): Step[] {
  const extensions = extensionsAfter(undo);
  const serves = (set: KubeObject) => extensions.some((each) => mayServe(each, set));
  return undo.restores
    .filter(({ object }) => is(object, STATEFUL_SET))
    .map(({ component, object }) => replaceStep(component, object, serves(object) ? 'apply' : 'clean up'));
}
