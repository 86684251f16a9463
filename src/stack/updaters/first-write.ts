import type { RolloutRules } from '../../engine/wait/diagnosis.js';
import type { AskForRepair } from '../../engine/wait/repair.js';
import { FIELD_MANAGER } from '../../kube/client/api.js';
import type { Informer } from '../../kube/client/informer.js';
import { TOPOLOGY } from '../../kube/kinds.js';
import { isTrue, type KubeObject } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import type { Pod } from '../../kube/types.js';
import type { TopologyObject } from '../../numa/zones.js';
import type { Updater } from '../components/registry.js';
import { slimTopology, writerOf } from './topologies.js';

type NodeCheck = ReturnType<NonNullable<RolloutRules['followNodes']>>;

/** The name of the shared informer store whose NRTs include their topology policy. */
export const WITH_POLICIES = 'published';
/** Field managers keep their times in whole seconds. */
const TIME_STEP_MS = 1000;

/** Whether an updater's pod has written the NRT. The times that it compares both come from the API server. */
export function isWrittenBy(topology: KubeObject, pod: Pod, updater: Updater): boolean {
  const gates = pod.spec?.readinessGates ?? [];
  // RTE sets its readiness gates only after a write.
  if (gates.length > 0 && gates.every(({ conditionType }) => isTrue(pod, conditionType))) return true;
  const writer = writerOf(topology);
  // A renamed binary writes under an unknown field manager. So if no known updater has written, any write that is not
  // tasd's counts.
  const others = topology.metadata.managedFields?.filter(({ manager }) => manager !== FIELD_MANAGER) ?? [];
  const writes = !writer ? others : writer.updater === updater ? [writer] : [];
  return writes.some(({ time = '' }) => time > (pod.metadata.creationTimestamp ?? ''));
}

/**
 * Returns a function that says, for a ready updater pod, whether its node's NRT still lacks that pod's first write.
 * After `dueMs`, the function uses `ask` to have the write provoked (see `provokeWrites`). Without `ask`, or without
 * the right to patch NRTs, a write by an earlier pod of the same updater counts.
 */
export function followFirstWrites(
  informer: Informer,
  { recorder }: Run,
  updater: Updater,
  { dueMs, withPolicies, ask }: { dueMs: number; withPolicies: boolean; ask?: AskForRepair },
): NodeCheck {
  const topologies = withPolicies
    ? informer.followShared<TopologyObject>(WITH_POLICIES, TOPOLOGY, {
        slim: (each) => ({ ...slimTopology(each), zones: undefined }),
      })
    : informer.followShared('writers', TOPOLOGY, { metadataOnly: true, slim: slimTopology });
  const provokeAt = new Map<string | undefined, number>();
  let forbidden = false;
  return (node, pod) => {
    const topology = topologies.get(node);
    if (!topology) return 'no NodeResourceTopology yet';
    if (isWrittenBy(topology, pod, updater)) return undefined;
    const lack = 'no NodeResourceTopology from this pod yet';
    if (!ask || forbidden) return (writerOf(topology)?.updater ?? updater) === updater ? undefined : lack;
    const { uid } = pod.metadata;
    const at = provokeAt.get(uid) ?? performance.now() + dueMs + TIME_STEP_MS;
    provokeAt.set(uid, performance.now() < at ? at : Infinity);
    if (performance.now() < at) return lack;
    ask({ action: 'republish', pods: [pod] }).then(
      (allowed) => {
        forbidden ||= !allowed;
        if (forbidden)
          recorder.warn(
            `Without the right to patch NodeResourceTopology objects, tasd cannot tell whether the new ${updater.name} pods write them.`,
          );
      },
      () => provokeAt.delete(uid),
    );
    return lack;
  };
}
