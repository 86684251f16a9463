import { milliseconds } from '../../base/time.js';
import type { Run } from '../../engine/recorder.js';
import type { RolloutRules } from '../../engine/wait/diagnosis.js';
import { awaitRollout } from '../../engine/wait/rollout.js';
import { TOPOLOGY } from '../../kube/kinds.js';
import { type KubeObject, managersOf } from '../../kube/objects.js';
import type { Workload } from '../../kube/types.js';
import { flagOf, updaterIn } from './recognise.js';
import { slimTopology, writerOf } from './topologies.js';

/** An updater's node is ready only with its NodeResourceTopology. Other objects have no such rules. */
export function rolloutRules(object: KubeObject): RolloutRules | undefined {
  const updater = updaterIn(object);
  if (!updater) return undefined;
  const { namespace = '', name } = object.metadata;
  const period = flagOf(object as Workload, 'sleep-interval') ?? '60s';
  // One that the other kind of updater left does not count until this one has written to it.
  const counts = (topology: KubeObject) =>
    !writerOf(topology) || managersOf(topology).includes(updater.updater.program);
  return {
    // RTE sets its gates after each scan, and may lose one write to the kubelet.
    gatePatienceMs: 2 * (milliseconds(period) || 10_000) + 5000,
    hints: {
      mount:
        "Pass the kubelet's root directory with --kubelet-dir, or its configuration file with --kubelet-config-path.",
      gate: "RTE sets the gates once it has reached the kubelet's socket (see --kubelet-dir) and written to the API server (see its RBAC and network policies).",
      lacking: `The updater writes its first object within ${period}. If none comes, read its log: kubectl logs -n ${namespace} daemonset/${name}`,
      noNodes: 'Check --node-selector, or add a --toleration for tainted nodes.',
      stalled: 'Repair those nodes, or raise updater.maxUnavailable in tasd.yaml.',
    },
    followNodes(informer) {
      const topologies = informer.follow(TOPOLOGY, { metadataOnly: true, slim: slimTopology });
      return (node) => {
        const topology = topologies.get(node);
        return topology && counts(topology) ? undefined : 'no NodeResourceTopology yet';
      };
    },
  };
}

/** Waits until the DaemonSet's present version works on these nodes, and stays so for `soakMs`. */
export async function awaitNodes(
  run: Run,
  daemonSet: Workload,
  nodes: readonly string[],
  soakMs = 0,
): Promise<void> {
  const options = {
    allowEmpty: false,
    maxUnready: '0',
    only: { nodes, soakMs },
    rules: rolloutRules(daemonSet),
  };
  if (nodes.length > 0) await awaitRollout(run, daemonSet, options);
}
