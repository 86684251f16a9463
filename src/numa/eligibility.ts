import { barringTaints, formatTaint, selects } from '../kube/placement.js';
import { formatAmount, formatQuantity, ONE, parseQuantity, sum } from '../kube/quantity.js';
import type { Node, PodSpec } from '../kube/types.js';
import { combine, type Demand, peakRequests, type Requests } from './demand.js';
import { isNative, type Topology } from './zones.js';

/** What the kubelet allows by default, for a node that does not say. */
const USUAL_PODS = 110;
const CORDON = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };

/** What the stock scheduler counts a pod as, its place among the node's pods included. */
export function nodeRequests({ containers, overhead, ownRequests: own }: Demand): Requests {
  return combine([new Map([...peakRequests(containers), ...own]), overhead, new Map([['pods', ONE]])]);
}

/** A node that is known only from its NodeResourceTopology. */
export function isBare({ metadata, spec, status }: Node): boolean {
  return !metadata.labels && !spec && !status;
}

function placementObstacles(spec: PodSpec, node: Node): string[] {
  const taints = node.spec?.taints?.filter(({ key }) => key !== CORDON.key) ?? [];
  const barring = barringTaints(spec, {
    ...node,
    spec: { taints: node.spec?.unschedulable ? [CORDON, ...taints] : taints },
  });
  return [
    ...(isBare(node) || selects(spec, node)
      ? []
      : ["The pod's node selector or affinity excludes the node."]),
    ...barring.map((taint) =>
      taint === CORDON ? 'The node is cordoned.' : `The taint ${formatTaint(taint)} excludes the node.`,
    ),
  ];
}

/** Why the stock filters refuse the node, and else for how many such pods it has room beside what is `requested` there. */
export function eligibility(
  spec: PodSpec,
  wanted: Requests,
  node: Node,
  topology?: Topology,
  requested: Requests = new Map(),
): { obstacles: string[]; room: number } {
  const { allocatable } = node.status ?? {};
  const obstacles = placementObstacles(spec, node);
  let room = allocatable?.pods === undefined ? USUAL_PODS : Infinity;
  for (const [name, amount] of wanted) {
    const inZones = isBare(node)
      ? sum(topology?.zones.map((zone) => zone.allocatable.get(name) ?? 0n) ?? [])
      : 0n;
    const listed = inZones > 0n ? formatQuantity(name, inZones) : allocatable?.[name];
    const isOptional = !isNative(name) || name.startsWith('hugepages-');
    if (amount === 0n || (listed === undefined && !(allocatable && isOptional))) continue;
    const [total, used] = [parseQuantity(listed ?? 0), requested.get(name) ?? 0n];
    room = Math.min(room, Number((total - used) / amount));
    if (total === 0n) obstacles.push(`The node has no ${name}: Insufficient ${name}.`);
    else if (amount > total) obstacles.push(`The node as a whole has too little: Insufficient ${name}.`);
    else if (amount > total - used)
      obstacles.push(
        `Other pods request ${formatAmount(name, used)} of the node's ${formatAmount(name, total)} ${name}: Insufficient ${name}.`,
      );
  }
  return { obstacles, room: obstacles.length > 0 ? 0 : room };
}
