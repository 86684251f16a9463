import { memoize } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import type { Node } from '../../kube/types.js';
import type { NodeFacts } from '../../numa/admission/machine.js';
import { threadsPerCore } from '../../numa/admission/threads.js';
import { isNative, readTopology } from '../../numa/zones.js';
import { occupancyOf } from '../../stack/snapshot/occupancy.js';
import type { Snapshot } from '../../stack/snapshot/snapshot.js';
import type { StackSnapshot } from '../../stack/snapshot/stack.js';

/** Returns a function that gathers from a snapshot all that the admission model needs to know about a node. */
export function nodeFactsOf(
  snapshot: Snapshot & Partial<Pick<StackSnapshot, 'kubelets' | 'troubledPods'>>,
): (node: Node) => NodeFacts {
  const occupancy = occupancyOf(snapshot);
  const troubled = groupBy(snapshot.troubledPods ?? [], ({ spec }) => spec?.nodeName ?? '');
  return memoize((node: Node) => {
    const { name } = node.metadata;
    const object = snapshot.topologies.get(name);
    return {
      ...occupancy(name),
      topology: object && readTopology(object),
      kubelet: snapshot.kubelets?.configs.get(name),
      threadsPerCore: threadsPerCore(node, troubled.get(name) ?? []),
    };
  });
}

/** The names of the devices that belong to a zone on at least one node. */
export function zonedDevices({ topologies }: Snapshot): Set<string> {
  const names = [...topologies.values()].flatMap(({ zones = [] }) =>
    zones.flatMap(({ resources = [] }) => resources.map(({ name }) => name)),
  );
  return new Set(names.filter((name) => !isNative(name)));
}
