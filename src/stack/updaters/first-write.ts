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

type Lacks = ReturnType<NonNullable<RolloutRules['followNodes']>>;

/** The name of the store that also has each object's policy. */
export const WITH_POLICIES = 'published';
/** Field managers keep their times in whole seconds. */
const TIME_STEP_MS = 1000;

/** Whether a pod has written the object. Both times are the API server's. */
export function isWrittenBy(topology: KubeObject, pod: Pod, updater: Updater): boolean {
  const gates = pod.spec?.readinessGates ?? [];
  // RTE sets its gates only after a write.
  if (gates.length > 0 && gates.every(({ conditionType }) => isTrue(pod, conditionType))) return true;
  const writer = writerOf(topology);
  // A program under another name is another field manager.
  const others = topology.metadata.managedFields?.filter(({ manager }) => manager !== FIELD_MANAGER) ?? [];
  const writes = !writer ? others : writer.updater === updater ? [writer] : [];
  return writes.some(({ time = '' }) => time > (pod.metadata.creationTimestamp ?? ''));
}

/**
 * Says of a ready pod whether its node still lacks that pod's first write.
 * After `dueMs`, it asks to have that write provoked. If it cannot ask, an earlier pod's write counts.
 */
export function followFirstWrites(
  informer: Informer,
  { recorder }: Run,
  updater: Updater,
  { dueMs, withPolicies, ask }: { dueMs: number; withPolicies: boolean; ask?: AskForRepair },
): Lacks {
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
