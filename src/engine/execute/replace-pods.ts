import { all, Failure, restate } from '../../base/errors.js';
import { hasCode } from '../../kube/client/errors.js';
import type { Warrant } from '../../kube/client/warrant.js';
import type { Writer } from '../../kube/client/writer.js';
import { nodeOf } from '../../kube/pods.js';
import type { Workload } from '../../kube/types.js';
import { isQuotaFull } from '../plan/quota.js';
import { tryPod } from '../wait/pod-trial.js';
import { refusedPods } from '../wait/refused-pods.js';

/** Deletes pods of a DaemonSet, unless admission would refuse the new pods. It reports every node that fails. */
export async function replacePods(
  api: Writer,
  daemonSet: Workload,
  pods: readonly Warrant<'delete'>[],
): Promise<void> {
  if (pods.length === 0) return;
  const trial = await tryPod(api, daemonSet);
  if (trial.verdict === 'refused' && !isQuotaFull(trial.text))
    throw new Failure(refusedPods(daemonSet, trial.text));
  const remove = (pod: Warrant<'delete'>) =>
    api.delete(pod).catch((error: unknown) => {
      if (hasCode(error, 409)) return;
      const node = nodeOf(pod.object) ?? '';
      throw restate(error, ({ message }) => ({ message: `On node ${node}: ${message}`, nodes: [node] }));
    });
  await all(pods.map(remove));
}
