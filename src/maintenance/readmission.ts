import { failure } from '../base/errors.js';
import type { Run } from '../engine/recorder.js';
import { waitFor } from '../engine/wait/wait.js';
import { POD } from '../kube/kinds.js';
import { isTerminating } from '../kube/objects.js';
import { isRefused } from '../kube/pods.js';
import type { Pod } from '../kube/types.js';
import { demandOf } from '../numa/demand.js';
import { needsAdmission } from '../numa/pinning.js';
import { podName } from './eviction.js';
import { stays, UNSUITABLE_DAEMON_SET } from './staying-pods.js';

/** A kubelet reports on a pod's containers only once it has admitted the pod. */
function awaitsAdmission({ status }: Pod): boolean {
  return (status?.phase ?? 'Pending') === 'Pending' && !status?.containerStatuses;
}

/**
 * Waits until the changed kubelet has admitted the pods that stayed, since the check before the drain cannot always
 * tell. A DaemonSet replaces a refused pod with a Pending one, so a single look could miss the refusal.
 */
export function awaitReadmission(run: Run, node: string): Promise<void> {
  const matching = (pod: Pod) => stays(pod) && !!pod.spec && needsAdmission(demandOf(pod.spec));
  return waitFor(run, `Node ${node}`, (informer) => {
    const pods = informer.follow<Pod>(POD, { fields: `spec.nodeName=${node}`, matching });
    return () => {
      const refused = [...pods.values()].find(isRefused);
      if (refused) {
        const message = `The kubelet of ${node} now refuses the DaemonSet pod ${podName(refused)} with ${refused.status?.reason ?? ''}.`;
        throw failure('DaemonSetRefused', message, UNSUITABLE_DAEMON_SET);
      }
      const waiting = [...pods.values()].find((pod) => awaitsAdmission(pod) && !isTerminating(pod));
      return waiting && { status: `the kubelet has not admitted ${podName(waiting)}` };
    };
  });
}
