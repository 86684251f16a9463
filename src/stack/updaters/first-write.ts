import type { Updater } from '../../components/registry.js';
import type { Run } from '../../engine/recorder.js';
import type { RolloutRules } from '../../engine/wait/diagnosis.js';
import { type Api, FIELD_MANAGER } from '../../kube/client/api.js';
import { isForbidden, retryOnConflict } from '../../kube/client/errors.js';
import type { Informer } from '../../kube/client/informer.js';
import { TOPOLOGY } from '../../kube/kinds.js';
import { isTrue, type KubeObject } from '../../kube/objects.js';
import type { Pod } from '../../kube/types.js';
import type { TopologyObject } from '../../numa/zones.js';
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
 * A write that changes nothing leaves no trace, so this adds an attribute that the updater's next write drops.
 * Deleting the object would do too, but the scheduler lets any pod onto a node that has none.
 */
function provokeWrite(api: Api, name: string, pod: Pod): Promise<void> {
  const attributes = [{ name: 'tasd/awaits', value: pod.metadata.name }];
  return retryOnConflict(async () => {
    const live = await api.get<TopologyObject>({ ...TOPOLOGY, name });
    if (live) await api.patch(live, { zones: live.zones?.map((zone) => ({ ...zone, attributes })) });
  });
}

/**
 * Says of a ready pod whether its node still lacks that pod's first write.
 * `dueMs` is when that should have shown; without it, the object is only read, and an earlier pod's counts.
 */
export function followFirstWrites(
  informer: Informer,
  { api, recorder }: Run,
  updater: Updater,
  dueMs: number | undefined,
  withPolicies = false,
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
    if (dueMs === undefined || forbidden)
      return (writerOf(topology)?.updater ?? updater) === updater ? undefined : lack;
    const { uid } = pod.metadata;
    const at = provokeAt.get(uid) ?? performance.now() + dueMs + TIME_STEP_MS;
    provokeAt.set(uid, performance.now() < at ? at : Infinity);
    if (performance.now() < at) return lack;
    provokeWrite(api, node, pod).catch((error: unknown) => {
      provokeAt.delete(uid);
      forbidden ||= isForbidden(error);
      if (forbidden)
        recorder.warn(
          `Without the right to patch NodeResourceTopology objects, tasd cannot tell whether the new ${updater.name} pods write them.`,
        );
    });
    return lack;
  };
}
