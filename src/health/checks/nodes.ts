import { isTrue } from '../../kube/objects.js';
import { parseQuantity } from '../../kube/quantity.js';
import type { Node, Pod } from '../../kube/types.js';
import type { KubeletConfig } from '../../kubelet/sources.js';
import {
  ALIGNING_POLICY,
  fatalNumbering,
  isNative,
  readTopology,
  type Topology,
  type TopologyObject,
} from '../../numa/zones.js';

export interface Finding {
  readonly severity: 'error' | 'warning';
  /** A stable code. */
  readonly reason: string;
  /** Empty unless it concerns one node. */
  readonly node: string;
  readonly message: string;
  readonly hint: string;
}

export function fault(reason: string, message: string, hint: string, node = ''): Finding {
  return { severity: 'error', reason, node, message, hint };
}

export function caution(reason: string, message: string, hint: string, node = ''): Finding {
  return { ...fault(reason, message, hint, node), severity: 'warning' };
}

const RESTART = "Delete the node's updater pod, so that it starts anew.";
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
      ? [caution('EmptyZones', `The zone ${empty.join(', ')} has no ${noun} to allocate.`, hint)]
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
    findings.push(
      fault(
        'EarlierNode',
        'Its NodeResourceTopology is owned by an earlier Node of this name, and will be garbage-collected.',
        RESTART,
      ),
    );
  }
  if (actual && actual !== published) {
    const hint = `${RESTART} If RTE gets the policy from flags, run "tasd deploy" again instead.`;
    findings.push(
      fault(
        'PolicyMismatch',
        `The published policy and scope are ${published}, but the kubelet's are ${actual}.`,
        hint,
      ),
    );
  }
  return findings;
}

function missingDevices({ zones }: Topology, node: Node): Finding[] {
  const devices = Object.entries(node.status?.allocatable ?? {}).filter(
    ([name, amount]) => (!isNative(name) || name.startsWith('hugepages-')) && parseQuantity(amount) > 0n,
  );
  return devices
    .filter(([name]) => !zones.some(({ allocatable }) => allocatable.has(name)))
    .map(([name]) =>
      caution(
        'DeviceMissing',
        `The node has ${name}, but no zone lists it.`,
        `${RESTART} A device that stays unlisted reports no NUMA affinity, and is not aligned.`,
      ),
    );
}

export interface NodeState {
  readonly node: Node;
  readonly topology?: TopologyObject;
  readonly kubelet?: KubeletConfig;
  /** Whether an updater is meant to run there, and its pod if it has one. */
  readonly served: boolean;
  readonly pod?: Pod;
  /** Whether pods that rely on alignment could land there although no updater is meant to run there. */
  readonly exposed: boolean;
  readonly strategy: string;
}

/** There is no heartbeat, so an object is fresh only if the node and its updater pod are both well. */
function staleness({ node, pod, served }: NodeState): Finding | undefined {
  const stale = (cause: string, hint: string) =>
    fault('StaleTopology', `Its NodeResourceTopology is stale: ${cause}.`, hint);
  if (!pod && !served)
    return stale(
      'its updater is gone',
      'Deploy an updater there, or delete the object: kubectl delete noderesourcetopology NODE',
    );
  if (!isTrue(node, 'Ready')) return stale('the node is NotReady', 'Repair the node.');
  const working =
    pod &&
    isTrue(pod, 'Ready') &&
    (pod.spec?.readinessGates ?? []).every(({ conditionType }) => isTrue(pod, conditionType));
  return working
    ? undefined
    : stale(
        pod ? 'its updater pod is not working' : 'its updater pod is gone',
        'Run "tasd deploy --wait", which says why.',
      );
}

function findingsOf(state: NodeState): Finding[] {
  const { node, topology: object, kubelet, served, exposed, strategy } = state;
  const unchecked = 'The node has no NodeResourceTopology, so the scheduler lets any pod onto it.';
  if (!object && served)
    return [fault('NoTopology', unchecked, `${RESTART} If no object comes, read that pod's log.`)];
  if (!object)
    return exposed
      ? [
          caution(
            'NoTopology',
            unchecked,
            'Cover it with --node-selector or --toleration, or keep aligned pods off it.',
          ),
        ]
      : [];
  const topology = readTopology(object);
  const [stale, fatal] = [staleness(state), fatalNumbering(topology, strategy)];
  const unaligned =
    topology.policy !== ALIGNING_POLICY && (!kubelet || kubelet.topologyManagerPolicy === topology.policy);
  return [
    ...(stale ? [stale] : []),
    ...disagreements(object, node, kubelet),
    ...(unaligned
      ? [
          caution(
            'NotAligning',
            `The policy is ${topology.policy}, so the scheduler checks nothing there.`,
            'Run "tasd validate" for the kubelet settings.',
          ),
        ]
      : []),
    ...missingDevices(topology, node),
    ...(fatal
      ? [
          fault(
            'FatalZones',
            fatal,
            'Keep the updater off the node and delete its object. For a gap, --sched-scoring LeastNUMANodes or None also helps.',
          ),
        ]
      : []),
  ];
}

export function nodeFindings(state: NodeState): Finding[] {
  return findingsOf(state).map((finding) => ({ ...finding, node: state.node.metadata.name }));
}
