import { command } from '../../base/command.js';
import { valueAt } from '../../base/data.js';
import { type Failure, failure } from '../../base/errors.js';
import { nameSome } from '../../base/text.js';
import { StateTimer } from '../../base/time.js';
import { is, STATEFUL_SET } from '../../kube/kinds.js';
import { describe, isTerminating, isTrue } from '../../kube/objects.js';
import { isPodOf } from '../../kube/pods.js';
import type { Pod, Workload } from '../../kube/types.js';
import { rollsByItself } from './readiness.js';
import type { Tally } from './rollout-watch.js';

// A StatefulSet's controller replaces no pod while one is not Ready, not even the pod that is not Ready. So the pod of
// a bad template stays after the template is put right, until someone deletes it. Such a pod is called stuck here.

/** How long an old pod may be unready in the middle of a rollout, as it may be while its peer restarts. */
const PATIENCE_MS = 5000;

function isOfOtherRevision({ metadata }: Pod, set: Workload): boolean {
  const revision = valueAt(set, ['status', 'updateRevision']);
  return !!revision && metadata.labels?.['controller-revision-hash'] !== revision;
}

/**
 * The pods that a rolling update is meant to replace, and that are not Ready. Without `isOld`, the StatefulSet's status
 * says which pods are old, so it must describe the present generation.
 */
export function stuckPods(set: Workload, pods: readonly Pod[], isOld = isOfOtherRevision): Pod[] {
  if (!is(set, STATEFUL_SET) || !rollsByItself(set)) return [];
  const start = Number(valueAt(set.spec, ['ordinals', 'start']) ?? 0);
  const first = start + (set.spec.updateStrategy?.rollingUpdate?.partition ?? 0);
  return pods.filter(
    (pod) =>
      isPodOf(pod, set) &&
      !isTrue(pod, 'Ready') &&
      !isTerminating(pod) &&
      isOld(pod, set) &&
      Number(pod.metadata.name.split('-').at(-1)) >= first,
  );
}

/**
 * Returns a function that picks the pods that get stuck during a wait. It picks none while a new pod is not Ready,
 * since the new template may be the bad one. It picks each name once, since the controller may make the old pod again.
 */
export function stuckPodFinder(): (set: Workload, tally: Tally) => Pod[] {
  const timer = new StateTimer();
  const picked = new Set<string>();
  return (set, { starting, outdated }) => {
    const stuck = starting.size > 0 ? [] : stuckPods(set, [...outdated.values()]);
    const now = performance.now();
    const due = stuck.filter(
      ({ metadata: { name } }) => timer.msSinceFirstSeen(name, now) >= PATIENCE_MS && !picked.has(name),
    );
    timer.reset(new Set(stuck.map(({ metadata }) => metadata.name)));
    for (const { metadata } of due) picked.add(metadata.name);
    return due;
  };
}

/** The error for stuck pods that tasd could not delete. */
export function leftStuck(set: Workload, pods: readonly Pod[]): Failure {
  const names = pods.map(({ metadata }) => metadata.name);
  const remove = command`kubectl delete pod -n ${set.metadata.namespace ?? ''} ${names}`;
  return failure(
    'OldPods',
    `${describe(set)} is stuck, since Kubernetes does not replace an old pod that is not Ready, and tasd could not delete ${nameSome(names, 3)}.`,
    `Have someone who may delete pods run "${remove}", then run the command again.`,
  );
}
