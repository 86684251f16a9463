import { refuseUnlessAllowed } from '../../engine/state/warrants.js';
import { Warrant } from '../../kube/client/warrant.js';
import type { KubeObject } from '../../kube/objects.js';
import { isPodOf, nodeOf } from '../../kube/pods.js';
import type { Pod, Workload } from '../../kube/types.js';

/** The warrant to patch an NRT so that `pod` writes it again. The pod must be the updater's, and on the NRT's node. */
export function toProvokeWrite(topology: KubeObject, pod: Pod, updater: Workload): Warrant<'update'> {
  refuseUnlessAllowed(isPodOf(pod, updater) && nodeOf(pod) === topology.metadata.name, topology);
  return new Warrant('update', topology);
}
