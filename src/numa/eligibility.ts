import { barringTaints, formatTaint, selects } from '../kube/placement.js';
import { formatAmount, formatQuantity, ONE, parseQuantity, type Quantity, sum } from '../kube/quantity.js';
import type { Node, PodSpec } from '../kube/types.js';
import { combine, type Demand, peakRequests, type Requests } from './demand.js';
import { isNative, type Topology } from './zones.js';

/** The kubelet's default for maxPods. It is used for a node that does not list its allocatable pods. */
const USUAL_PODS = 110;
const CORDON = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };

/** The requests that the default scheduler counts for a pod, including 1 of the resource `pods`. */
export function nodeRequests({ containers, overhead, ownRequests: own }: Demand): Requests {
  return combine([new Map([...peakRequests(containers), ...own]), overhead, new Map([['pods', ONE]])]);
}

/** Whether the node is known only from its NodeResourceTopology, so that it has no labels, spec or status. */
export function isKnownOnlyFromTopology({ metadata, spec, status }: Node): boolean {
  return !metadata.labels && !spec && !status;
}

export function placementObstacles(spec: PodSpec, node: Node): string[] {
  const taints = node.spec?.taints?.filter(({ key }) => key !== CORDON.key) ?? [];
  const barring = barringTaints(spec, {
    ...node,
    spec: { taints: node.spec?.unschedulable ? [CORDON, ...taints] : taints },
  });
  if (spec.nodeName && spec.nodeName !== node.metadata.name)
    return [`The pod's nodeName is ${spec.nodeName}.`];
  return [
    ...(isKnownOnlyFromTopology(node) || selects(spec, node)
      ? []
      : ["The pod's node selector or affinity excludes the node."]),
    ...barring.map((taint) =>
      taint === CORDON ? 'The node is cordoned.' : `The taint ${formatTaint(taint)} excludes the node.`,
    ),
  ];
}

/** How much of a resource the node can allocate. Undefined if that is not known. */
function allocatableOf(name: string, node: Node, topology: Topology | undefined): Quantity | undefined {
  const { allocatable } = node.status ?? {};
  const zones = isKnownOnlyFromTopology(node) && topology ? topology.zones : [];
  const inZones = sum(zones.map((zone) => zone.allocatable.get(name) ?? 0n));
  const listed = inZones > 0n ? formatQuantity(name, inZones) : allocatable?.[name];
  if (listed !== undefined) return parseQuantity(listed);
  // A node lists devices and huge pages only if it has some.
  const isOptional = !isNative(name) || name.startsWith('hugepages-');
  return allocatable && isOptional ? 0n : undefined;
}

function shortage(name: string, wanted: Quantity, total: Quantity, used: Quantity): string | undefined {
  if (total === 0n) return `The node has no ${name}`;
  if (wanted > total) return 'The node as a whole has too little';
  if (wanted <= total - used) return undefined;
  return `Other pods request ${formatAmount(name, used)} of the node's ${formatAmount(name, total)} ${name}`;
}

/**
 * Applies the default scheduler's filters.
 * Returns why they refuse the node, and how many such pods have room beside what other pods have `requested`.
 */
export function eligibility(
  spec: PodSpec,
  wanted: Requests,
  node: Node,
  topology?: Topology,
  requested: Requests = new Map(),
  addedAffinity?: PodSpec['affinity'],
): { obstacles: string[]; room: number } {
  const obstacles = placementObstacles(spec, node);
  if (!selects({ affinity: addedAffinity }, node))
    obstacles.push("The scheduler's profile leaves the node alone.");
  let room = node.status?.allocatable?.pods === undefined ? USUAL_PODS : Infinity;
  for (const [name, amount] of wanted) {
    const total = amount === 0n ? undefined : allocatableOf(name, node, topology);
    if (total === undefined) continue;
    const used = requested.get(name) ?? 0n;
    room = Math.min(room, Number((total - used) / amount));
    const cause = shortage(name, amount, total, used);
    if (cause) obstacles.push(`${cause}: Insufficient ${name}.`);
  }
  return { obstacles, room: obstacles.length > 0 ? 0 : room };
}
