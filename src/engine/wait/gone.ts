import { all } from '../../base/problem.js';
import { count, nameNodes } from '../../base/text.js';
import { whileWaiting } from '../../kube/client/errors.js';
import { withInformer } from '../../kube/client/informer.js';
import { is, isWorkload, NAMESPACE, POD } from '../../kube/kinds.js';
import { conditionsOf, describe, isTerminating, type KubeObject } from '../../kube/objects.js';
import { isPodOf, nodeOf, podsOf } from '../../kube/pods.js';
import type { Pod, Workload } from '../../kube/types.js';
import type { Handover, Run } from '../model.js';

function obstacle(
  live: KubeObject | undefined,
  pods: readonly Pod[],
): { text: string; hint?: string; nodes?: string[] } {
  const nodes = pods.flatMap((pod) => nodeOf(pod) ?? []);
  if (nodes.length > 0) {
    const hint =
      'A node that is down cannot confirm that its pod has ended. Repair or delete it, then run the command again.';
    return { text: `pods remain on ${nameNodes(nodes, 20)}`, hint, nodes };
  }
  const conditions =
    live && is(live, NAMESPACE) ? conditionsOf(live).filter(({ status }) => status === 'True') : [];
  const finalizers = [
    ...(live?.metadata.finalizers ?? []),
    ...((live?.spec as { finalizers?: string[] } | undefined)?.finalizers ?? []),
  ];
  const foreign = finalizers.filter(
    (finalizer) => !/^(kubernetes|foregroundDeletion|customresourcecleanup\..*)$/.test(finalizer),
  );
  const causes = [
    ...conditions.map(({ type, message }) => message ?? type),
    ...foreign.map((finalizer) => `the finalizer ${finalizer} holds it`),
  ];
  if (causes.length === 0) return { text: 'terminating' };
  return {
    text: causes.join('; '),
    hint: 'Repair the controller or API that it names, then run the command again. tasd never strips a finalizer.',
  };
}

async function awaitOne({ api, recorder }: Pick<Run, 'api' | 'recorder'>, object: KubeObject): Promise<void> {
  let state = obstacle(object, []);
  const wait = (report: (status: string) => void) =>
    withInformer(api, (informer) => {
      const current = informer.followOne(object, isTerminating(object) ? object : undefined);
      // Someone else may have deleted it in the background, which leaves the pods to follow later.
      const pods = isWorkload(object) ? informer.follow<Pod>(POD, podsOf(object)) : undefined;
      const isOwn = (pod: Pod) =>
        pod.metadata.ownerReferences?.some(({ uid }) => uid === object.metadata.uid) ?? false;
      return informer.until(() => {
        const live = current();
        const present = live?.metadata.uid === object.metadata.uid;
        const remaining = [...(pods?.values() ?? [])].filter(
          (pod) => isOwn(pod) || (present && isTerminating(pod)),
        );
        if (!present && remaining.length === 0) return true;
        state = obstacle(live, remaining);
        report(state.nodes ? `terminating, ${count(state.nodes.length, 'pod')} left` : state.text);
        return false;
      });
    });
  await recorder.track(describe(object), wait).catch((error: unknown) => {
    throw whileWaiting(error, `${describe(object)} to go: ${state.text}`, state);
  });
}

/** Waits until each object and its pods are gone. A namesake with another UID does not count. */
export async function awaitGone(
  run: Pick<Run, 'api' | 'recorder'>,
  objects: readonly KubeObject[],
): Promise<void> {
  await all(objects.map((object) => awaitOne(run, object)));
}

/** Waits until a workload has no pod on these nodes. */
async function awaitVacated(
  { api, recorder }: Pick<Run, 'api' | 'recorder'>,
  workload: Workload,
  nodes: readonly string[],
): Promise<void> {
  const wanted = new Set(nodes);
  let left: string[] = [];
  const wait = (report: (status: string) => void) =>
    withInformer(api, (informer) => {
      const pods = informer.follow<Pod>(POD, podsOf(workload));
      return informer.until(() => {
        left = [...pods.values()]
          .filter((pod) => isPodOf(pod, workload))
          .flatMap((pod) => nodeOf(pod) ?? [])
          .filter((node) => wanted.has(node));
        if (left.length > 0) report(`making way, ${count(left.length, 'pod')} left`);
        return left.length === 0;
      });
    });
  await recorder.track(describe(workload), wait).catch((error: unknown) => {
    throw whileWaiting(error, `${describe(workload)} to leave ${nameNodes(left, 20)}`, {
      hint: 'Delete its pods there, or repair the nodes if they are down, then run the command again.',
      nodes: left,
    });
  });
}

export async function awaitHandover(
  run: Pick<Run, 'api' | 'recorder'>,
  { from, nodes }: Handover,
): Promise<void> {
  await all(from.map((workload) => awaitVacated(run, workload, nodes)));
}
