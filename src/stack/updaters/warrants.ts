import { requireGrounds } from '../../engine/state/warrants.js';
import { Warrant } from '../../kube/client/warrant.js';
import type { KubeObject } from '../../kube/objects.js';
import { isPodOf, nodeOf } from '../../kube/pods.js';
import type { Pod, Workload } from '../../kube/types.js';

/** For the object that a pod is to write again, once the run has started that pod. */
export function toProvokeWrite(topology: KubeObject, pod: Pod, updater: Workload): Warrant<'update'> {
  requireGrounds(isPodOf(pod, updater) && nodeOf(pod) === topology.metadata.name, topology);
  return new Warrant('update', topology);
}
