import { valueAt } from '../../base/data.js';
import { is, isWorkload, JOB } from '../../kube/kinds.js';
import { condition, type KubeObject } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import { desiredPods, isObserved, rollsByItself } from './readiness.js';
import { waitFor } from './wait.js';

/** Waits until a workload or a Job has created a pod of its present template, if it is to have any. */
export function awaitFirstPod(run: Run, object: KubeObject): Promise<void> {
  const hasPod = (live: KubeObject) => {
    if (is(live, JOB))
      return ['active', 'succeeded', 'failed', 'conditions'].some((key) => valueAt(live, ['status', key]));
    if (!isWorkload(live)) return true;
    const created = live.status?.updatedReplicas ?? live.status?.updatedNumberScheduled ?? 0;
    return isObserved(live) && (created > 0 || desiredPods(live) === 0 || !rollsByItself(live));
  };
  return waitFor(run, object, (informer) => {
    const current = informer.followOne(object, object);
    return () => {
      const live = current();
      return !live || hasPod(live)
        ? undefined
        : { status: condition(live, 'ReplicaFailure')?.message ?? 'no pod yet' };
    };
  });
}
