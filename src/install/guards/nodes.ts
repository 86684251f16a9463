import { uniq } from 'es-toolkit';
import type { Finding } from '../../base/finding.js';
import { templateHashOf } from '../../engine/state/template-hash.js';
import { namesOf } from '../../kube/nodes.js';
import { isTrue, keyOf } from '../../kube/objects.js';
import { staysOn } from '../../kube/placement.js';
import type { Node, Workload } from '../../kube/types.js';
import type { KubeletConfig } from '../../kubelet/config.js';
import type { Spec } from '../../stack/config/spec.js';
import { guardPolicySources, nodesToCompare } from '../../stack/updaters/policy-sources.js';
import { isUpdater } from '../../stack/updaters/recognise.js';
import { adviseArchitectures, barredNodes, judgeTaints } from '../../stack/updaters/unchecked-nodes.js';
import { type StackChange, updatersAfter, wantedIn } from '../pipeline/stack-change.js';
import { guardApiLoad } from './api-load.js';

// The nodes never change a run's objects. They only decide whether the run may go ahead.

/** The nodes whose kubelet config `judgeNodes` needs. In most clusters there are none. */
export function kubeletsToAsk(stackChange: StackChange): Node[] {
  const [{ changeSet, nodes }, after] = [stackChange, updatersAfter(stackChange)];
  const asked = wantedIn(changeSet)
    .filter(isUpdater)
    .flatMap((updater) => [...barredNodes(updater, nodes, after), ...nodesToCompare(updater, nodes)]);
  return uniq(asked).filter((node) => isTrue(node, 'Ready'));
}

/** Checks the run's updaters against the present nodes: taints, architectures, policy sources and API load. */
export function judgeNodes(
  stackChange: StackChange,
  spec: Spec,
  kubelets: ReadonlyMap<string, KubeletConfig>,
): Finding[] {
  const { changeSet, nodes, updaters, topologies } = stackChange;
  const [wanted, after] = [wantedIn(changeSet), updatersAfter(stackChange)];
  const published = new Set(namesOf(topologies));
  // A NoSchedule taint does not evict a running pod. But a rollout deletes the pod, and the taint bars its replacement.
  const keepsPod = (updater: Workload, node: Node) =>
    published.has(node.metadata.name) &&
    staysOn(updater, node) &&
    updaters.some(
      (live) => keyOf(live) === keyOf(updater) && templateHashOf(live) === templateHashOf(updater),
    );
  return [
    ...wanted
      .filter(isUpdater)
      .flatMap((updater) => [
        ...judgeTaints(updater, barredNodes(updater, nodes, after), kubelets, (node) =>
          keepsPod(updater, node),
        ),
        ...adviseArchitectures(updater, nodes, after),
      ]),
    ...guardPolicySources(wanted, nodes, kubelets),
    ...guardApiLoad(stackChange, spec),
  ];
}
