import { difference } from 'es-toolkit';
import { failure, isExpected } from '../base/errors.js';
import type { Run } from '../engine/recorder.js';
import { type Pending, waitFor } from '../engine/wait/wait.js';
import type { Api } from '../kube/client/api.js';
import { hasCode } from '../kube/client/errors.js';
import { DAEMON_SET, is, NODE, POD } from '../kube/kinds.js';
import { controllerOf, isTerminating } from '../kube/objects.js';
import { serves } from '../kube/placement.js';
import { isRefused, MIRROR } from '../kube/pods.js';
import type { Node, Pod, Workload } from '../kube/types.js';
import { readKubeletPods } from '../kubelet/sources.js';
import { demandOf } from '../numa/demand.js';
import { needsAdmission } from '../numa/pinning.js';
import { podName } from './eviction.js';
import { stays, UNSUITABLE_DAEMON_SET } from './staying-pods.js';

// A restarted kubelet admits its pods anew, seconds after it begins to answer. Until then each keeps its old status.

/** A kubelet writes nothing for a running pod that it admits again, so only time without a refusal shows that. */
const QUIET_MS = 10_000;

function canBeRefused({ spec }: Pod): boolean {
  return spec !== undefined && needsAdmission(demandOf(spec));
}

/** A kubelet reports on a pod's containers only once it has admitted the pod. */
function awaitsAdmission({ status }: Pod): boolean {
  return (status?.phase ?? 'Pending') === 'Pending' && !status?.containerStatuses;
}

/** A mirror pod has none. */
function daemonSetOf(pod: Pod): string[] {
  const controller = controllerOf(pod);
  return controller && is(controller, DAEMON_SET)
    ? [`${pod.metadata.namespace ?? ''}/${controller.name}`]
    : [];
}

/** The DaemonSets, as namespace/name, with a pod on the node that a changed kubelet could refuse. */
export async function daemonSetsAtStake(api: Api, node: string): Promise<string[]> {
  const pods = await api.list<Pod>(POD, { fields: `spec.nodeName=${node}`, matching: canBeRefused });
  return pods.flatMap(daemonSetOf);
}

/** A DaemonSet deletes its refused pod, and the scheduler may never bind the next one. */
async function missingPod(api: Api, node: string, daemonSet: string): Promise<Pending | undefined> {
  const [namespace, name = ''] = daemonSet.split('/');
  const owner = await api.get<Workload>({ ...DAEMON_SET, namespace, name });
  const live = await api.get<Node>({ ...NODE, name: node });
  if (!owner || isTerminating(owner) || (live && !serves(owner, live))) return undefined;
  const what = `the DaemonSet ${daemonSet} to have a pod on ${node} again`;
  const hint = `The kubelet may have refused its last one. ${UNSUITABLE_DAEMON_SET}`;
  return { status: `the DaemonSet ${daemonSet} has no pod here`, explain: () => ({ what, hint }) };
}

async function unadmittedPod(api: Api, node: string, pods: readonly Pod[]): Promise<Pending | undefined> {
  const known = await readKubeletPods(api, node).catch((error: unknown) => {
    if (!isExpected(error) || hasCode(error, 403) || api.signal.aborted) throw error;
    return [];
  });
  const uids = new Set(known.map(({ metadata }) => metadata.uid));
  const isKnown = ({ metadata }: Pod) => uids.has(metadata.annotations?.[MIRROR] ?? metadata.uid);
  const waiting = pods.find((pod) => awaitsAdmission(pod) || !isKnown(pod));
  return waiting && { status: `the kubelet has not admitted ${podName(waiting)}` };
}

function failIfRefused(node: string, pods: readonly Pod[]): void {
  const refused = pods.find(isRefused);
  if (!refused) return;
  const message = `The kubelet of ${node} now refuses the DaemonSet pod ${podName(refused)} with ${refused.status?.reason ?? ''}.`;
  throw failure('DaemonSetRefused', message, UNSUITABLE_DAEMON_SET);
}

/**
 * Waits until the changed kubelet has admitted the pods that stayed, since the check before the drain cannot always
 * tell. `daemonSets` are those that were at stake before the change.
 */
export function awaitReadmission(run: Run, node: string, daemonSets: readonly string[] = []): Promise<void> {
  let quietSince: number | undefined;
  return waitFor(run, `Node ${node}`, (informer) => {
    const store = informer.follow<Pod>(POD, { fields: `spec.nodeName=${node}` });
    return async () => {
      const staying = [...store.values()].filter(stays);
      failIfRefused(node, staying.filter(canBeRefused));
      const pods = staying.filter((pod) => !isTerminating(pod));
      const atStake = pods.filter(canBeRefused);
      let obstacle: Pending | undefined;
      for (const daemonSet of difference(daemonSets, pods.flatMap(daemonSetOf)))
        obstacle ??= await missingPod(run.api, node, daemonSet);
      if (atStake.length === 0) return obstacle;

      obstacle ??= await unadmittedPod(run.api, node, atStake);
      quietSince = obstacle ? undefined : (quietSince ?? performance.now());
      if (quietSince === undefined) return obstacle;
      return performance.now() - quietSince < QUIET_MS
        ? { status: `watching for ${QUIET_MS / 1000}s whether the kubelet refuses a pod that stayed` }
        : undefined;
    };
  });
}
