import { command } from '../base/command.js';
import { fault, type Finding, warning } from '../base/finding.js';
import { parseQuantity } from '../kube/quantity.js';
import type { Node } from '../kube/types.js';
import { ignoredZones, isNative, readTopology, type Topology, type TopologyObject } from '../numa/zones.js';
import type { KubeletConfig } from './config.js';

export const RESTART = "Delete the node's updater pod, so that it starts anew.";
export const USE_CONFIGZ =
  "Deploy with --kubelet-policy-source configz (kubelet.policySource), or name the kubelet's real file with --kubelet-config-path. RTE reads no drop-in and no kubelet flag.";
const validateHint = () =>
  `Run "${command`tasd validate`}" for the kubelet settings. If those are right, delete the node's updater pod.`;

function emptyZones(topology: Topology): Finding[] {
  const [{ zones }, ignored] = [topology, ignoredZones(topology)];
  if (ignored && zones.length === 0)
    return [fault('IgnoredZones', ignored, 'Use an updater that names them so, as RTE and NFD do.')];
  return (['cpu', 'memory'] as const).flatMap((resource) => {
    const empty = zones.filter(({ allocatable }) => !allocatable.get(resource)).map(({ name }) => name);
    const noun = resource === 'cpu' ? 'CPU' : resource;
    if (empty.length === zones.length)
      return [fault('EmptyZones', `No zone has any ${noun} to allocate.`, validateHint())];
    const hint = `If the zone has ${noun}, reserve less of it for the system.`;
    return empty.length > 0
      ? [warning('EmptyZones', `The zone ${empty.join(', ')} has no ${noun} to allocate.`, hint)]
      : [];
  });
}

/**
 * Whether the NRT has an empty policy.
 * RTE publishes that if its kubelet file names no policy, since it fills in no defaults.
 */
export function lacksPolicy({ attributes = [] }: TopologyObject): boolean {
  return attributes.some(({ name, value }) => name === 'topologyManagerPolicy' && !value);
}

/** How the published policy and scope differ from the kubelet's, if they do. */
export function policyMismatch(object: TopologyObject, kubelet: KubeletConfig | undefined): Finding[] {
  const { policy, scope } = readTopology(object);
  const actual = kubelet && `${kubelet.topologyManagerPolicy}/${kubelet.topologyManagerScope}`;
  if (!actual || actual === `${policy}/${scope}`) return [];
  if (lacksPolicy(object)) {
    const message = `RTE found no policy in its kubelet file, but the kubelet's policy and scope are ${actual}.`;
    const hint = `${USE_CONFIGZ} If the file got its policy after RTE started, delete the node's updater pod instead.`;
    return [fault('PolicyMismatch', message, hint)];
  }
  const message = `The published policy and scope are ${policy}/${scope}, but the kubelet's are ${actual}.`;
  const hint = `${RESTART} If RTE takes the policy from a file or from the config, correct that. Or have it ask the kubelet: pass --kubelet-policy-source configz, and give the node's pool no topologyManagerScope.`;
  return [fault('PolicyMismatch', message, hint)];
}

/** Why a NodeResourceTopology does not describe the node and its kubelet as they are now. */
export function disagreements(
  object: TopologyObject,
  node: Node,
  kubelet: KubeletConfig | undefined,
): Finding[] {
  const owner = object.metadata.ownerReferences?.find(({ kind }) => kind === 'Node');
  const findings = emptyZones(readTopology(object));
  if (owner && owner.uid !== node.metadata.uid) {
    const message =
      'Its NodeResourceTopology is owned by an earlier Node of this name, and will be garbage-collected.';
    findings.push(fault('EarlierNode', message, RESTART));
  }
  return [...findings, ...policyMismatch(object, kubelet)];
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
