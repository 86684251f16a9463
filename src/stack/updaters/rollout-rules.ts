import { command } from '../../base/command.js';
import { milliseconds } from '../../base/time.js';
import type { RolloutRules } from '../../engine/wait/diagnosis.js';
import type { AskForRepair } from '../../engine/wait/repair.js';
import type { SomeNodes } from '../../engine/wait/rollout-watch.js';
import { awaitRollout } from '../../engine/wait/rollout.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import type { Workload } from '../../kube/types.js';
import { ASKS_KUBELET } from '../components/parts/policy-source.js';
import { poolOf } from '../components/parts/pool.js';
import { KUBELET_PORT } from '../components/parts/updater.js';
import { followFirstWrites } from './first-write.js';
import { otherSourcesHint } from './policy-sources.js';
import { flagOf, updaterIn } from './recognise.js';

/** How long an updater may take from its start to its first scan. */
const START_MS = 15_000;

const SELINUX =
  "SELinux may bar the pod from the kubelet's socket: set securityContext.seLinuxOptions.type to container_device_plugin_t with a patch, or on OpenShift pass -P openshift:VERSION.";

/** What to do if one of an updater's containers fails, by the container's name. */
export function containerHintsOf(updater: KubeObject): Record<string, string> {
  return {
    [ASKS_KUBELET]: `The image must have sh and curl, and the kubelet must answer the pod on port ${KUBELET_PORT} and accept its token. ${otherSourcesHint(updater)}`,
  };
}

/**
 * The rules for waiting on an updater's DaemonSet, or undefined for any other object. A node counts as ready only
 * once its pod has written the NRT.
 */
export function rolloutRules(object: KubeObject): RolloutRules | undefined {
  const updater = updaterIn(object);
  if (!updater) return undefined;
  const pool = poolOf(object);
  const period = flagOf(object as Workload, 'sleep-interval') ?? '60s';
  // Each new pod changes the fingerprint. So with fingerprints on, its first write shows within one period without
  // being provoked.
  const dueMs = flagOf(object as Workload, 'pods-fingerprint') === 'false' ? 0 : milliseconds(period);
  return {
    // RTE sets its readiness gates after each scan, and one such write may lose a conflict with the kubelet.
    gatePatienceMs: 2 * (milliseconds(period) || 10_000) + START_MS,
    mayBeEmpty: true,
    containerHints: containerHintsOf(object),
    hints: {
      mount: pool
        ? `Set the kubelet's root directory in pools.${pool}.kubelet.dir, or its configuration file in configPath beside it.`
        : "Pass the kubelet's root directory with --kubelet-dir, or its configuration file with --kubelet-config-path.",
      gate: `RTE sets the gates once it has reached the kubelet's socket (see --kubelet-dir, or SELinux if its log says "permission denied") and written to the API server (see its RBAC and network policies).`,
      denied: SELINUX,
      lacking: `The updater should write within ${period}.`,
      apart: `Another updater still has a pod there. Run "${command`tasd status`}", which names the pools that select the node.`,
      stalled: 'Repair those nodes, or raise updater.maxUnavailable in tasd.yaml.',
    },
    followNodes: (informer, run, ask) => {
      const withPolicies = object.metadata.generation === 1;
      return followFirstWrites(informer, run, updater, { dueMs, withPolicies, ask });
    },
  };
}

/** Waits until the DaemonSet's current version works on the nodes in `only`. */
export async function awaitNodes(
  run: Run,
  daemonSet: Workload,
  only: SomeNodes,
  { undoneBy, ask }: { undoneBy?: string; ask?: AskForRepair },
): Promise<void> {
  const rules = { ...rolloutRules(daemonSet), undoneBy };
  if (only.nodes.length > 0)
    await awaitRollout(run, daemonSet, { allowEmpty: false, maxUnready: '0', only, rules, ask });
}
