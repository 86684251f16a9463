import { count, nameNodes } from '../../base/text.js';
import { is, isWorkload, NAMESPACE, POD } from '../../kube/kinds.js';
import { conditionsOf, describe, isTerminating, type KubeObject } from '../../kube/objects.js';
import { isPodOf, nodeOf, podsOf } from '../../kube/pods.js';
import type { Run } from '../../kube/recorder.js';
import type { Pod, Workload } from '../../kube/types.js';
import { type Pending, waitFor } from './wait.js';

const OWN_FINALIZERS = /^(kubernetes|foregroundDeletion|customresourcecleanup\..*)$/;

/** What holds up an object's deletion besides pods: others' finalizers, and a namespace's conditions. */
function obstacles(live: KubeObject): string[] {
  const conditions = is(live, NAMESPACE) ? conditionsOf(live).filter(({ status }) => status === 'True') : [];
  const finalizers = (live.metadata.finalizers ?? []).concat(
    (live.spec as { finalizers?: string[] } | undefined)?.finalizers ?? [],
  );
  return [
    ...conditions.map(({ type, message }) => message ?? type),
    ...finalizers
      .filter((name) => !OWN_FINALIZERS.test(name))
      .map((name) => `the finalizer ${name} holds it`),
  ];
}

function terminating(live: KubeObject, pods: readonly Pod[]): Pending {
  const nodes = pods.flatMap((pod) => nodeOf(pod) ?? []);
  if (nodes.length > 0) {
    const what = `${describe(live)} to go: pods remain on ${nameNodes(nodes, 20)}`;
    const hint =
      'A node that is down cannot confirm that its pod has ended. Repair or delete it, then run the command again.';
    return {
      status: `terminating, ${count(nodes.length, 'pod')} left`,
      explain: () => ({ what, hint, nodes }),
    };
  }
  const causes = obstacles(live).join('; ');
  const status = causes || 'terminating';
  const hint = causes
    ? 'Repair the controller or API that it names, then run the command again. tasd never strips a finalizer.'
    : undefined;
  return { status, explain: () => ({ what: `${describe(live)} to go: ${status}`, hint }) };
}

/** Waits until an object and its pods are gone. A new object with the same name but another UID is ignored. */
export function awaitGone(run: Run, object: KubeObject): Promise<void> {
  return waitFor(run, object, (informer) => {
    const current = informer.followOne(object, isTerminating(object) ? object : undefined);
    // Someone else may have deleted the workload with Background propagation, so that its pods outlive it.
    const pods = isWorkload(object) ? informer.follow<Pod>(POD, podsOf(object)) : undefined;
    return () => {
      const live = current();
      const present = live?.metadata.uid === object.metadata.uid;
      const remaining = [...(pods?.values() ?? [])].filter(
        (pod) => isPodOf(pod, object) || (present && isTerminating(pod)),
      );
      return present || remaining.length > 0 ? terminating(live ?? object, remaining) : undefined;
    };
  });
}

/** Waits until a workload has no pod on these nodes. */
export function awaitVacated(run: Run, workload: Workload, nodes: readonly string[]): Promise<void> {
  const wanted = new Set(nodes);
  const hint = 'Delete its pods there, or repair the nodes if they are down, then run the command again.';
  return waitFor(run, workload, (informer) => {
    const pods = informer.follow<Pod>(POD, podsOf(workload));
    return () => {
      const left = [...pods.values()]
        .filter((pod) => isPodOf(pod, workload))
        .flatMap((pod) => nodeOf(pod) ?? [])
        .filter((node) => wanted.has(node));
      if (left.length === 0) return undefined;
      const explain = () => ({
        what: `${describe(workload)} to leave ${nameNodes(left, 20)}`,
        hint,
        nodes: left,
      });
      return { status: `making way, ${count(left.length, 'pod')} left`, explain };
    };
  });
}
