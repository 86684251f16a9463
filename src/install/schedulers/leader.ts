import { failure } from '../../base/errors.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { type Step, stepId } from '../../engine/plan/plan.js';
import { waitStep } from '../../engine/plan/steps.js';
import { desiredPods } from '../../engine/wait/readiness.js';
import { waitFor } from '../../engine/wait/wait.js';
import { ifAllowed } from '../../kube/client/errors.js';
import { CONFIG_MAP, is, LEASE, POD } from '../../kube/kinds.js';
import { describe, isTerminating, type KubeObject } from '../../kube/objects.js';
import { podsOf } from '../../kube/pods.js';
import type { Run } from '../../kube/recorder.js';
import type { Lease, Pod, Workload } from '../../kube/types.js';
import type { LeaseName } from '../../stack/components/parts/scheduler-configuration.js';
import { isScheduler } from '../../stack/schedulers/cache.js';
import { readSchedulerSettings } from '../../stack/schedulers/settings.js';

/** How long to wait for a leader. A new leader may have to wait for a dead leader's Lease to expire, which takes 15 s. */
const LEADER_TIMEOUT_MS = 45_000;

/**
 * Whether the pod holds the Lease. A scheduler's identity begins with its host name. That is the pod's name, or the
 * node's name if the pod uses the host's network.
 */
export function holds(pod: Pod, lease: Lease | undefined): boolean {
  const [host] = lease?.spec?.holderIdentity?.split('_') ?? [];
  return !isTerminating(pod) && host !== undefined && [pod.metadata.name, pod.spec?.nodeName].includes(host);
}

async function awaitLeader(run: Run, deployment: Workload, name: LeaseName): Promise<void> {
  const ref = { ...LEASE, ...name };
  const giveUpAt = performance.now() + LEADER_TIMEOUT_MS;
  const message = `No pod of ${describe(deployment)} holds ${describe(ref)}, so it schedules nothing.`;
  const hint = `Check that its Role lets it write the Lease, and that no other scheduler uses that name. Its log says more.`;
  const wait = waitFor(run, ref, (informer) => {
    const [lease, pods] = [informer.followOne<Lease>(ref), informer.follow<Pod>(POD, podsOf(deployment))];
    return () => {
      if ([...pods.values()].some((pod) => holds(pod, lease()))) return undefined;
      if (performance.now() > giveUpAt) throw failure('NoLeader', message, hint);
      return { status: 'no leader yet', explain: () => ({ what: `a leader: ${message}`, hint }) };
    };
  });
  if (!(await ifAllowed(wait)).known)
    run.recorder.warn(
      `You may not read ${describe(ref)}, so tasd cannot tell whether the scheduler has a leader.`,
    );
}

/**
 * The step that waits until a scheduler pod holds the leader Lease. With leader election, the replicas are Ready even
 * without a leader, and then schedule nothing.
 */
export function leaderSteps({ changes }: ChangeSet): Step[] {
  const own = changes.map(({ waitable }) => waitable).filter(({ component }) => component === 'scheduler');
  const deployment = own.find(({ object }) => isScheduler(object))?.object;
  const configMap = own.find(
    ({ object }) => is(object, CONFIG_MAP) && object.metadata.name === 'scheduler-config',
  );
  const lease = configMap && readSchedulerSettings(configMap.object)?.lease;
  if (!deployment || !lease) return [];
  const until = async (run: Run, live: KubeObject) =>
    desiredPods(live as Workload) > 0 && awaitLeader(run, live as Workload, lease);
  const target = { component: 'scheduler', live: deployment };
  return [waitStep('led', 'await ready', target, until, { needs: [stepId('ready', deployment)] })];
}
