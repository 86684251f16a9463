import { difference } from 'es-toolkit';
import { failure } from '../../base/errors.js';
import { StateTimer } from '../../base/time.js';
import { type Pending, waitFor } from '../../engine/wait/wait.js';
import type { Api } from '../../kube/client/api.js';
import { DAEMON_SET, NODE, POD } from '../../kube/kinds.js';
import { isTerminating, isTrue } from '../../kube/objects.js';
import { expectsPod } from '../../kube/placement.js';
import { daemonSetOf, hasEnded, isPodOf, isRefusedForAnyCause, MIRROR } from '../../kube/pods.js';
import type { Run } from '../../kube/recorder.js';
import type { Node, Pod, Workload } from '../../kube/types.js';
import { isKubeletUnreachable, readKubeletPods } from '../../kubelet/sources.js';
import { demandOf } from '../../numa/demand.js';
import { needsAdmission } from '../../numa/pinning.js';
import { podName } from './eviction.js';
import { stays, UNSUITABLE_POD } from './staying-pods.js';

// A restarted kubelet admits its pods again, some seconds after it begins to answer.
// Until then, each pod keeps its old status.

/**
 * How many seconds tasd watches for a refusal.
 * A kubelet reports when it refuses a running pod, but not when it admits the pod again.
 */
const QUIET_S = 10;
const KUBELET_HINT = "Read the kubelet's log on the node.";

function canBeRefused({ spec }: Pod): boolean {
  return spec !== undefined && needsAdmission(demandOf(spec));
}

function isActive(pod: Pod): boolean {
  return !isTerminating(pod) && !hasEnded(pod);
}

/** A kubelet reports on a pod's containers only once it has admitted the pod. */
function awaitsAdmission({ status }: Pod): boolean {
  return (status?.phase ?? 'Pending') === 'Pending' && !status?.containerStatuses;
}

/** The DaemonSets that own these pods, as namespace/name. */
function ownersOf(pods: readonly Pod[]): string[] {
  return pods
    .flatMap((pod) => daemonSetOf(pod) ?? [])
    .map(({ namespace = '', name }) => `${namespace}/${name}`);
}

/** The DaemonSets, as namespace/name, with a pod on the node that a changed kubelet could refuse. */
export async function daemonSetsAtRisk(api: Api, node: string): Promise<string[]> {
  const pods = await api.list<Pod>(POD, { fields: `spec.nodeName=${node}`, matching: canBeRefused });
  return ownersOf(pods);
}

function failIfRefused(node: string, pods: readonly Pod[]): void {
  const refused = pods.find(isRefusedForAnyCause);
  if (!refused) return;
  const message = `The kubelet of ${node} refuses the pod ${podName(refused)} with ${refused.status?.reason ?? ''}.`;
  throw failure('DaemonSetRefused', message, UNSUITABLE_POD);
}

function pending(node: string, status: string, hint: string): Pending {
  return { status, explain: () => ({ what: `the pods that stayed on ${node}: ${status}`, hint }) };
}

/**
 * Reports the first of the DaemonSets that has no active pod on the node. A refusal may show only in this way: the
 * DaemonSet deletes its refused pod, and the scheduler may never bind the replacement.
 */
async function missingPod(
  api: Api,
  node: Node,
  daemonSets: readonly string[],
  pods: readonly Pod[],
): Promise<Pending | undefined> {
  for (const daemonSet of difference(daemonSets, ownersOf(pods.filter(isActive)))) {
    const [namespace, name = ''] = daemonSet.split('/');
    const owner = await api.get<Workload>({ ...DAEMON_SET, namespace, name });
    if (!owner || isTerminating(owner) || !expectsPod(owner, node)) continue;
    const leaving = pods.find((pod) => isTerminating(pod) && isPodOf(pod, owner));
    const [status, hint] = leaving
      ? [`${podName(leaving)} is still terminating`, 'Find out what holds that pod, such as a finalizer.']
      : [
          `the DaemonSet ${daemonSet} has no pod here`,
          `The kubelet may have refused its last one. ${UNSUITABLE_POD}`,
        ];
    return pending(node.metadata.name, status, hint);
  }
  return undefined;
}

async function unadmittedPod(api: Api, node: string, pods: readonly Pod[]): Promise<Pending | undefined> {
  if (pods.length === 0) return undefined;
  const known = await readKubeletPods(api, node).catch((error: unknown) => {
    if (!isKubeletUnreachable(api, error)) throw error;
  });
  if (!known) return pending(node, 'the kubelet does not answer', KUBELET_HINT);
  const uids = new Set(known.map(({ metadata }) => metadata.uid));
  const isKnown = ({ metadata }: Pod) => uids.has(metadata.annotations?.[MIRROR] ?? metadata.uid);
  const waiting = pods.find((pod) => awaitsAdmission(pod) || !isKnown(pod));
  return waiting && pending(node, `the kubelet has not admitted ${podName(waiting)}`, KUBELET_HINT);
}

/**
 * Waits until the changed kubelet has admitted the pods that stayed on the node. The check before the drain cannot
 * always predict that. `daemonSets` is what `daemonSetsAtRisk` found before the change.
 */
export function awaitReadmission(run: Run, name: string, daemonSets: readonly string[] = []): Promise<void> {
  const { api } = run;
  const watching = pending(
    name,
    `watching for ${QUIET_S}s whether the kubelet refuses a pod`,
    `Pass a --wait-timeout that leaves those ${QUIET_S}s, since each run watches anew.`,
  );
  const timer = new StateTimer();
  return waitFor(run, `Node ${name}`, (informer) => {
    const store = informer.follow<Pod>(POD, { fields: `spec.nodeName=${name}` });
    const current = informer.followOne<Node>({ ...NODE, name });
    return async () => {
      const [node, pods] = [current(), [...store.values()].filter(stays)];
      const present = pods.filter((pod) => canBeRefused(pod) && !isTerminating(pod));
      failIfRefused(name, present);
      const atRisk = present.filter(isActive);
      const obstacle =
        node && isTrue(node, 'Ready')
          ? ((await missingPod(api, node, daemonSets, pods)) ?? (await unadmittedPod(api, name, atRisk)))
          : pending(name, 'the node is NotReady', KUBELET_HINT);
      if (obstacle || atRisk.length === 0) {
        timer.reset();
        return obstacle;
      }
      return timer.msSinceChange('quiet') < QUIET_S * 1000 ? watching : undefined;
    };
  });
}
