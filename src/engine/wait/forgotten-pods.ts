import { all } from '../../base/errors.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import { condition } from '../../kube/objects.js';
import type { Pod } from '../../kube/types.js';

const RETRY_MS = 3000;
/** The retries cover the 30 s that the other pod may take to end. After that, the rollout fails as Unschedulable. */
const MOST_RETRIES = 10;

/**
 * Whether a pod is Pending only because of another pod's anti-affinity. Before 1.35, kube-scheduler does not retry
 * it when that other pod goes, but only five minutes later.
 */
function mayBeForgotten(pod: Pod): boolean {
  const cause = condition(pod, 'PodScheduled')?.message ?? '';
  return (
    !pod.spec?.nodeName &&
    !pod.spec?.affinity?.podAntiAffinity &&
    cause.includes('existing pods anti-affinity')
  );
}

/**
 * A function that deletes a DaemonSet's Pending pods which another pod's anti-affinity has kept off their nodes.
 * The DaemonSet then makes new ones, and the scheduler looks at those at once.
 */
export function forgottenPodReplacer(api: Api): (starting: ReadonlyMap<string, Pod>) => Promise<unknown> {
  const tries = new Map<string, { count: number; since: number }>();
  const replace = async ([node, pod]: [string, Pod]) => {
    const now = performance.now();
    const { count, since } = tries.get(node) ?? { count: 0, since: now };
    const isDue = now - since >= RETRY_MS && count < MOST_RETRIES;
    tries.set(node, isDue ? { count: count + 1, since: now } : { count, since });
    if (isDue) await api.delete(pod).catch(when([403, 409], undefined));
  };
  return (starting) => all([...starting].filter(([, pod]) => mayBeForgotten(pod)).map(replace));
}
