import { formatAmount, formatQuantity, ONE } from '../kube/quantity.js';
import type { Node, PodSpec } from '../kube/types.js';
import { type Admission, admit } from './admission/admit.js';
import { DOUBTS } from './admission/doubts.js';
import type { NodeFacts } from './admission/machine.js';
import { nameOf, type RefusalReason } from './admission/refusal.js';
import { capacityOf } from './capacity.js';
import { asSeenBy, crashesScoring, type Demand, peakRequests } from './demand.js';
import { eligibility, isKnownOnlyFromTopology, nodeRequests } from './eligibility.js';
import { type FilterResult, fit, type Unit } from './fit.js';
import { nearestFit } from './nearest.js';
import { score, type Scoring } from './score.js';
import { ALIGNING_POLICY, byResource, fatalNumbering, isNative, type Topology, zoneNotes } from './zones.js';

/** What one container, or the whole pod if `container` is empty, lacks in a zone. */
export interface ReportedShortfall {
  readonly container: string;
  readonly resource: string;
  readonly requested: string;
  readonly available: string;
  readonly missing: string;
  readonly message: string;
}

export interface NodeExplanation {
  readonly name: string;
  /** The verdict of the scheduler's NUMA plugin alone. */
  readonly fits: boolean;
  readonly reason: string;
  /** Whether taints, selectors and the room that other pods leave admit the pod too. */
  readonly eligible: boolean;
  /** The kubelet's predicted verdict. */
  readonly admitted: boolean;
  /** The `status.reason` with which the kubelet would refuse the pod. */
  readonly refusal?: RefusalReason;
  /** Whether the pod's exclusive resources would be pinned and aligned there. */
  readonly aligned: boolean;
  /** False if the verdict depends on something that tasd cannot see. The `notes` say what. */
  readonly certain: boolean;
  /** How many replicas the node takes together. */
  readonly capacity: number;
  /** How many of the replicas in `capacity` would be aligned. */
  readonly alignedCapacity: number;
  readonly score?: number;
  /** The node's zones. `containers` names the containers that would be placed in the zone. */
  readonly zones: readonly {
    readonly name: string;
    readonly containers: readonly string[];
    readonly lacks: readonly ReportedShortfall[];
  }[];
  /** The smallest change of requests that would fit. */
  readonly nearest?: readonly {
    readonly container: string;
    readonly requests: Readonly<Record<string, string>>;
  }[];
  /** Notes on the verdict. The deciding reason comes first. */
  readonly notes: readonly string[];
}

export interface PodToPlace {
  /** The affinity that the profile of the pod's scheduler adds to every pod. */
  readonly addedAffinity?: PodSpec['affinity'];
  readonly spec: PodSpec;
  readonly demand: Demand;
  readonly scoring: Scoring;
  /** The Kubernetes minor that the scheduler is built from. */
  readonly minor: number;
  /** No two replicas can share a node. */
  readonly onePerNode?: boolean;
  readonly wantsAlignment: boolean;
}

function topologyNotes(subject: PodToPlace, topology: Topology | undefined): (string | undefined)[] {
  if (!topology) return ['The node has no NodeResourceTopology (NRT), so the plugin lets any pod through.'];
  if (!topology.hasPolicy)
    return ['The NRT gives no policy that the plugin knows, so it lets any pod through.'];
  if (topology.policy !== ALIGNING_POLICY)
    return [
      `The node's policy is ${topology.policy}, not ${ALIGNING_POLICY}, so the plugin lets any pod through.`,
    ];
  const { type } = subject.scoring;
  return [
    fatalNumbering(topology, type),
    crashesScoring(subject.demand, topology.scope, type)
      ? `This pod crashes the scheduler under ${type} scoring. Give every container requests of its own.`
      : undefined,
  ];
}

/** A note on what the kubelet would do, if the scheduler plugin's verdict does not already say it. */
function kubeletNote(
  { demand, wantsAlignment }: PodToPlace,
  { fits, rejected }: FilterResult,
  admission: Admission,
): string | undefined {
  const { refusal, unaligned } = admission;
  if (refusal)
    return fits ? `The kubelet would refuse the pod with ${refusal.reason}: ${refusal.cause}.` : undefined;
  if (fits)
    return wantsAlignment && unaligned ? `The pod would not be aligned there: ${unaligned}.` : undefined;
  const fractional = demand.containers.some(({ requests }) => (requests.get('cpu') ?? 0n) % ONE !== 0n);
  return rejected && fractional
    ? 'The kubelet would admit the pod: it pins only whole CPUs, while the plugin also checks a fractional request.'
    : undefined;
}

/**
 * Shows the kubelet's zones instead of the scheduler plugin's for a pod with a sidecar.
 * The plugin wrongly gives a sidecar's room to the next container again.
 */
function withSidecarsPlaced(verdict: FilterResult, { aligned, placed }: Admission): FilterResult {
  if (!verdict.fits || !aligned || !verdict.placed.some(({ unit }) => unit.role === 'sidecar container'))
    return verdict;
  const zoneOf = ({ name }: Unit) => placed.find(({ container }) => container === name)?.zones[0];
  return {
    ...verdict,
    placed: verdict.placed.map(({ unit, zone }) => ({ unit, zone: zoneOf(unit) ?? zone })),
  };
}

function describeZones(
  topology: Topology | undefined,
  { placed, rejected }: FilterResult,
): NodeExplanation['zones'] {
  return (topology?.zones ?? []).map(({ name }) => ({
    name,
    containers: placed.filter(({ zone }) => zone === name).map(({ unit }) => unit.name || 'the pod'),
    lacks: (rejected?.lacks.get(name) ?? [])
      .toSorted((a, b) => byResource(a.resource, b.resource))
      .map(({ resource, requested, available }) => {
        const missing = requested - (available ?? 0n);
        const [exact, shown] = [formatQuantity.bind(null, resource), formatAmount.bind(null, resource)];
        const who = rejected ? nameOf(rejected.unit) : '';
        const message =
          available === undefined
            ? `${who} needs ${shown(requested)} ${resource}, and the zone has none`
            : `${who} lacks ${shown(missing)} ${resource} (needs ${shown(requested)}, ${shown(available)} free)`;
        return {
          container: rejected?.unit.name ?? '',
          resource,
          requested: exact(requested),
          available: exact(available ?? 0n),
          missing: exact(missing),
          message,
        };
      }),
  }));
}

export function explainNode(subject: PodToPlace, node: Node, facts: NodeFacts): NodeExplanation {
  const { topology, requested } = facts;
  const { scoring } = subject;
  const demand = asSeenBy(subject.minor, subject.demand);
  const allocatable = node.status?.allocatable;
  const verdict = fit(demand, topology, allocatable);
  const { obstacles, room } = eligibility(
    subject.spec,
    nodeRequests(subject.demand),
    node,
    topology,
    requested,
    subject.addedAffinity,
  );
  const unlisted = [...peakRequests(demand.containers).keys()].find(
    (name) => !isNative(name) && !topology?.zones.some((zone) => zone.allocatable.has(name)),
  );
  const admission = admit(subject.demand, facts);
  const most = verdict.fits ? Math.min(room, subject.onePerNode ? 1 : room) : 0;
  const capacity = capacityOf(subject.demand, demand, facts, most);
  const isUnchecked =
    isKnownOnlyFromTopology(node) &&
    !!(subject.spec.nodeSelector ?? subject.spec.affinity?.nodeAffinity ?? unlisted);
  const estimates: string[] = [];
  const points = score(demand, topology, scoring, () =>
    estimates.push('The score is an estimate, since the node has very many zones.'),
  );
  const nearest = !verdict.fits && topology ? nearestFit(demand, topology, allocatable) : undefined;
  return {
    name: node.metadata.name,
    fits: verdict.fits,
    reason: verdict.reason,
    eligible: obstacles.length === 0,
    admitted: !admission.refusal,
    refusal: admission.refusal?.reason,
    aligned: admission.aligned,
    certain: admission.doubts.length === 0 && !isUnchecked,
    capacity: capacity.all,
    alignedCapacity: capacity.aligned,
    score: points,
    zones: describeZones(topology, withSidecarsPlaced(verdict, admission)),
    nearest: nearest?.map(({ name, requests }) => {
      // In pod scope the overhead is part of what must fit, but not of what the user writes.
      const overhead = (resource: string) => (name ? 0n : (demand.overhead.get(resource) ?? 0n));
      const own = [...requests].map(
        ([resource, amount]) => [resource, formatQuantity(resource, amount - overhead(resource))] as const,
      );
      return { container: name, requests: Object.fromEntries(own.sort(([a], [b]) => byResource(a, b))) };
    }),
    notes: [
      ...obstacles,
      kubeletNote(subject, verdict, admission),
      ...admission.doubts.map((doubt) => DOUBTS[doubt]),
      ...(topology ? zoneNotes(topology) : []),
      ...topologyNotes(subject, topology),
      estimates[0],
      isUnchecked
        ? 'The file has no Node, so labels, taints and devices without a zone are not checked.'
        : undefined,
    ].filter((note) => note !== undefined),
  };
}
