import { all, Failure, restate } from '../../base/errors.js';
import { hasCode } from '../../kube/client/errors.js';
import type { Warrant } from '../../kube/client/warrant.js';
import type { Writer } from '../../kube/client/writer.js';
import { is, STATEFUL_SET } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import { nodeOf } from '../../kube/pods.js';
import type { Workload } from '../../kube/types.js';
import { isQuotaFull } from '../plan/quota.js';
import { tryPod } from '../wait/pod-trial.js';
import { refusedPods } from '../wait/refused-pods.js';

/**
 * Deletes pods of a workload, unless admission would refuse the new pods. It reports every node that fails. It returns
 * the pods that it deleted, and leaves a pod that is no longer the one that was read.
 */
export async function replacePods(
  api: Writer,
  workload: Workload,
  pods: readonly Warrant<'delete'>[],
): Promise<KubeObject[]> {
  if (pods.length === 0) return [];
  const trial = await tryPod(api, workload);
  if (trial.verdict === 'refused' && !isQuotaFull(trial.text))
    throw new Failure(refusedPods(workload, trial.text));
  // A StatefulSet's pod that has changed since it was read may have turned Ready.
  const unchanged = is(workload, STATEFUL_SET);
  const remove = (pod: Warrant<'delete'>) =>
    api.delete(pod, { unchanged }).then(
      () => [pod.object],
      (error: unknown) => {
        if (hasCode(error, 409)) return [];
        const node = nodeOf(pod.object);
        if (!node) throw error;
        throw restate(error, ({ message }) => ({ message: `On node ${node}: ${message}`, nodes: [node] }));
      },
    );
  return (await all(pods.map(remove))).flat();
}
