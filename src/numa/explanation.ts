import { formatAmount, formatQuantity, ONE } from '../kube/quantity.js';
import type { Node, PodSpec } from '../kube/types.js';
import { type Admission, admit } from './admission.js';
import { capacityOf } from './capacity.js';
import { asSeenBy, crashesScoring, type Demand, peakRequests, type Requests } from './demand.js';
import { eligibility, isBare, nodeRequests } from './eligibility.js';
import { fit, isExempt, type Unit, type FilterResult } from './fit.js';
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
  /** The NUMA plugin's verdict alone. */
  readonly fits: boolean;
  readonly reason: string;
  /** Whether taints, selectors and the room that other pods leave admit the pod too. */
  readonly eligible: boolean;
  /** The kubelet's predicted verdict. */
  readonly admitted: boolean;
  /** How many replicas the node takes together. */
  readonly capacity: number;
  readonly score?: number;
  /** `containers` are those that the plugin puts there. */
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
  readonly notes: readonly string[];
}

export interface PodToPlace {
  readonly spec: PodSpec;
  readonly demand: Demand;
  readonly scoring: Scoring;
  /** The Kubernetes minor that the scheduler is built from. */
  readonly minor: number;
  /** No two replicas can share a node. */
  readonly onePerNode?: boolean;
}

/** What holds for the pod on any node. */
export function podNotes({ spec, demand }: PodToPlace, profiles: readonly string[]): string[] {
  const scheduler = spec.schedulerName || 'default-scheduler';
  const claims = (spec.resourceClaims?.length ?? 0) > 0;
  return [
    !profiles.includes(scheduler) &&
      (scheduler === 'default-scheduler'
        ? `The pod's scheduler is ${scheduler}, which ignores NUMA zones. Set schedulerName: ${profiles[0] ?? ''}.`
        : `tasd does not know the pod's scheduler, ${scheduler}. These verdicts are those of ${profiles[0] ?? ''}; if that is meant, correct schedulerName.`),
    !!(spec.affinity?.podAffinity ?? spec.affinity?.podAntiAffinity ?? spec.topologySpreadConstraints) &&
      'Affinity to other pods and spread constraints are not checked.',
    demand.qos !== 'Guaranteed' &&
      `The pod is ${demand.qos}, not Guaranteed, so ${isExempt(demand) ? 'the plugin checks nothing' : 'its CPU and memory are neither counted nor pinned'}. Give every container CPU and memory limits equal to its requests.`,
    demand.podLevel &&
      'Pod-level resources decide the QoS class, but the plugin counts only what the containers request.',
    claims && 'The plugin ignores resource claims.',
  ].filter((note) => note !== false);
}

function topologyNotes(subject: PodToPlace, topology: Topology | undefined): (string | undefined)[] {
  if (!topology) return ['The node has no NodeResourceTopology (NRT), so the plugin lets any pod through.'];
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

/** Where the kubelet would decide otherwise than the plugin. */
function disagreement(
  { demand }: PodToPlace,
  { fits, rejected }: FilterResult,
  admission: Admission,
): string | undefined {
  if (!admission.admitted)
    return fits
      ? `The kubelet would refuse the pod with TopologyAffinityError: ${admission.cause}.`
      : undefined;
  const fractional = demand.containers.some(({ requests }) => (requests.get('cpu') ?? 0n) % ONE !== 0n);
  return rejected && fractional
    ? 'The kubelet would admit the pod: it pins only whole CPUs, while the plugin also checks a fractional request.'
    : undefined;
}

function label({ role, name }: Unit): string {
  return name ? `${role} ${name}` : 'the pod';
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
        const who = rejected ? label(rejected.unit) : '';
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

export function explainNode(
  subject: PodToPlace,
  node: Node,
  topology: Topology | undefined,
  requested?: Requests,
): NodeExplanation {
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
  );
  const unlisted = [...peakRequests(demand.containers).keys()].find(
    (name) => !isNative(name) && !topology?.zones.some((zone) => zone.allocatable.has(name)),
  );
  const admission = admit(subject.demand, topology);
  const nearest = !verdict.fits && topology ? nearestFit(demand, topology, allocatable) : undefined;
  return {
    name: node.metadata.name,
    fits: verdict.fits,
    reason: verdict.reason,
    eligible: obstacles.length === 0,
    admitted: admission.admitted,
    capacity: verdict.fits
      ? capacityOf(subject.demand, demand, topology, Math.min(room, subject.onePerNode ? 1 : room))
      : 0,
    score: score(demand, topology, scoring),
    zones: describeZones(topology, verdict),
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
      ...(isBare(node) && (subject.spec.nodeSelector ?? subject.spec.affinity?.nodeAffinity ?? unlisted)
        ? [`The file has no Node, so labels, taints and devices without a zone are not checked.`]
        : []),
      ...(topology ? zoneNotes(topology) : []),
      ...[disagreement(subject, verdict, admission), ...topologyNotes(subject, topology)].filter(
        (note) => note !== undefined,
      ),
    ],
  };
}
