import { all } from '../../base/errors.js';
import { replacePods } from '../../engine/execute/replace-pods.js';
import type { Repairer } from '../../engine/plan/plan.js';
import { toReplacePod } from '../../engine/state/warrants.js';
import { retryOnConflict } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { TOPOLOGY } from '../../kube/kinds.js';
import { nodeOf } from '../../kube/pods.js';
import type { Pod, Workload } from '../../kube/types.js';
import type { TopologyObject } from '../../numa/zones.js';
import { toProvokeWrite } from './warrants.js';

/**
 * Makes the next write of each updater pod visible. A write that changes nothing leaves no trace, so this adds an
 * attribute to the NRT's zones, which the pod's next write drops. Deleting the NRT would work too, but the scheduler
 * lets any pod onto a node that has no NRT.
 */
export async function provokeWrites(api: Writer, updater: Workload, pods: readonly Pod[]): Promise<void> {
  const provoke = (pod: Pod) =>
    retryOnConflict(async () => {
      const live = await api.get<TopologyObject>({ ...TOPOLOGY, name: nodeOf(pod) ?? '' });
      const attributes = [{ name: 'tasd/awaits', value: pod.metadata.name }];
      const zones = live?.zones?.map((zone) => ({ ...zone, attributes }));
      if (live) await api.patch(toProvokeWrite(live, pod, updater), { zones });
    });
  await all(pods.map(provoke));
}

/** The repairs that a plan makes to a workload which it deploys. */
export const repairRollout: Repairer = async (api, workload, { action, pods }) => {
  if (action === 'republish') return provokeWrites(api, workload, pods);
  const warrants = pods.map((pod) => toReplacePod(pod, workload));
  await replacePods(api, workload, warrants);
};
