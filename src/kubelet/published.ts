import { fault, type Finding, warning } from '../base/finding.js';
import { parseQuantity } from '../kube/quantity.js';
import type { Node } from '../kube/types.js';
import { isNative, readTopology, type Topology, type TopologyObject } from '../numa/zones.js';
import type { KubeletConfig } from './sources.js';

export const RESTART = "Delete the node's updater pod, so that it starts anew.";
const VALIDATE =
  'Run "tasd validate" for the kubelet settings. If those are right, delete the node\'s updater pod.';

function emptyZones({ zones }: Topology): Finding[] {
  return (['cpu', 'memory'] as const).flatMap((resource) => {
    const empty = zones.filter(({ allocatable }) => !allocatable.get(resource)).map(({ name }) => name);
    const noun = resource === 'cpu' ? 'CPU' : resource;
    if (empty.length === zones.length)
      return [fault('EmptyZones', `No zone has any ${noun} to allocate.`, VALIDATE)];
    const hint = `If the zone has ${noun}, reserve less of it for the system.`;
    return empty.length > 0
      ? [warning('EmptyZones', `The zone ${empty.join(', ')} has no ${noun} to allocate.`, hint)]
      : [];
  });
}

/** Why a NodeResourceTopology does not describe the node and its kubelet as they are now. */
export function disagreements(
  object: TopologyObject,
  node: Node,
  kubelet: KubeletConfig | undefined,
): Finding[] {
  const topology = readTopology(object);
  const owner = object.metadata.ownerReferences?.find(({ kind }) => kind === 'Node');
  const [published, actual] = [
    `${topology.policy}/${topology.scope}`,
    kubelet && `${kubelet.topologyManagerPolicy}/${kubelet.topologyManagerScope}`,
  ];
  const findings = emptyZones(topology);
  if (owner && owner.uid !== node.metadata.uid) {
    const message =
      'Its NodeResourceTopology is owned by an earlier Node of this name, and will be garbage-collected.';
    findings.push(fault('EarlierNode', message, RESTART));
  }
  if (actual && actual !== published) {
    const message = `The published policy and scope are ${published}, but the kubelet's are ${actual}.`;
    const hint = `${RESTART} If RTE gets the policy from flags, run "tasd deploy" again instead.`;
    findings.push(fault('PolicyMismatch', message, hint));
  }
  return findings;
}

export function missingDevices({ zones }: Topology, node: Node): Finding[] {
  const devices = Object.entries(node.status?.allocatable ?? {}).filter(
    ([name, amount]) => (!isNative(name) || name.startsWith('hugepages-')) && parseQuantity(amount) > 0n,
  );
  return devices
    .filter(([name]) => !zones.some(({ allocatable }) => allocatable.has(name)))
    .map(([name]) =>
      warning(
        'DeviceMissing',
        `The node has ${name}, but no zone lists it.`,
        `${RESTART} A device that stays unlisted reports no NUMA affinity, and is not aligned.`,
      ),
    );
}
