import { barringTaints, formatTaint, selects } from '../kube/placement.js';
import { formatAmount, formatQuantity, ONE, parseQuantity } from '../kube/quantity.js';
import type { Node, PodSpec } from '../kube/types.js';
import { asSeenBy, combine, crashesScoring, type Demand, peakRequests } from './demand.js';
import { fit, isExempt, type Unit, type Verdict } from './fit.js';
import { nearestFit } from './nearest.js';
import { score, type Scoring } from './score.js';
import { ALIGNING_POLICY, byResource, fatalNumbering, isNative, type Topology } from './zones.js';

/** What one container, or the whole pod if `container` is empty, lacks in a zone. */
export interface Lack {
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
  /** Whether taints, selectors and the node's size admit the pod too. */
  readonly eligible: boolean;
  readonly score?: number;
  /** `containers` are those that the plugin puts there. */
  readonly zones: readonly {
    readonly name: string;
    readonly containers: readonly string[];
    readonly lacks: readonly Lack[];
  }[];
  /** The smallest change of requests that would fit. */
  readonly nearest?: readonly {
    readonly container: string;
    readonly requests: Readonly<Record<string, string>>;
  }[];
  readonly notes: readonly string[];
}

export interface Subject {
  readonly spec: PodSpec;
  readonly demand: Demand;
  readonly scoring: Scoring;
  /** The Kubernetes minor that the scheduler is built from. */
  readonly minor: number;
}

/** What holds for the pod on any node. */
export function podNotes({ spec, demand }: Subject, profiles: readonly string[]): string[] {
  const scheduler = spec.schedulerName || 'default-scheduler';
  const claims = (spec.resourceClaims?.length ?? 0) > 0;
  return [
    !profiles.includes(scheduler) &&
      `The pod's scheduler is ${scheduler}, which ignores NUMA zones. Set schedulerName: ${profiles[0] ?? ''}.`,
    demand.qos !== 'Guaranteed' &&
      `The pod is ${demand.qos}, not Guaranteed, so ${isExempt(demand) ? 'the plugin checks nothing' : 'its CPU and memory are neither counted nor pinned'}. Give every container CPU and memory limits equal to its requests.`,
    demand.podLevel &&
      'Pod-level resources decide the QoS class, but the plugin counts only what the containers request.',
    claims && 'The plugin ignores resource claims.',
  ].filter((note) => note !== false);
}

function exclusions({ spec, demand }: Subject, node: Node): string[] {
  const { allocatable } = node.status ?? {};
  const tooLarge = [...combine([peakRequests(demand.containers), demand.overhead])].filter(
    ([name, amount]) => {
      const total = allocatable?.[name];
      return total === undefined
        ? allocatable && amount > 0n && (!isNative(name) || name.startsWith('hugepages-'))
        : amount > parseQuantity(total);
    },
  );
  const cordon = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };
  const taints = node.spec?.taints?.filter(({ key }) => key !== cordon.key) ?? [];
  const barring = barringTaints(spec, {
    ...node,
    spec: { taints: node.spec?.unschedulable ? [cordon, ...taints] : taints },
  });
  return [
    ...(selects(spec, node) ? [] : ["The pod's node selector or affinity excludes the node."]),
    ...barring.map((taint) =>
      taint === cordon ? 'The node is cordoned.' : `The taint ${formatTaint(taint)} excludes the node.`,
    ),
    ...tooLarge.map(([name]) => `The node as a whole has too little: Insufficient ${name}.`),
  ];
}

/** Where the kubelet would decide otherwise than the plugin, found by asking again with the kubelet's arithmetic. */
function disagreement(
  { demand, minor }: Subject,
  topology: Topology,
  verdict: Verdict,
  allocatable?: Record<string, unknown>,
): string | undefined {
  const containers = demand.containers.map(({ name, role, requests }) => ({
    name,
    role: role === 'sidecar container' ? ('container' as const) : role,
    requests: new Map(
      [...requests].filter(([resource, amount]) => resource !== 'cpu' || amount % ONE === 0n),
    ),
  }));
  const fractional =
    demand.qos === 'Guaranteed' &&
    demand.containers.some(({ requests }) => (requests.get('cpu') ?? 0n) % ONE !== 0n);
  const sidecars = demand.containers.some(({ role }) => role === 'sidecar container');
  if (!fractional && !sidecars) return undefined;
  const admitted = fit({ ...asSeenBy(minor, demand), containers }, topology, allocatable).fits;
  if (verdict.fits && !admitted && sidecars)
    return 'The kubelet would refuse the pod with TopologyAffinityError: sidecars keep their resources, which the plugin does not count.';
  if (!verdict.fits && admitted && fractional)
    return 'The kubelet would admit the pod: it pins only whole CPUs, while the plugin also checks a fractional request.';
  return undefined;
}

function topologyNotes(
  subject: Subject,
  topology: Topology | undefined,
  verdict: Verdict,
  allocatable?: Record<string, unknown>,
): (string | undefined)[] {
  if (!topology) return ['The node has no NodeResourceTopology (NRT), so the plugin lets any pod through.'];
  if (topology.policy !== ALIGNING_POLICY)
    return [
      `The node's policy is ${topology.policy}, not ${ALIGNING_POLICY}, so the plugin lets any pod through.`,
    ];
  const { type } = subject.scoring;
  return [
    disagreement(subject, topology, verdict, allocatable),
    fatalNumbering(topology, type),
    crashesScoring(subject.demand, topology.scope, type)
      ? `This pod crashes the scheduler under ${type} scoring. Give every container requests of its own.`
      : undefined,
  ];
}

function label({ role, name }: Unit): string {
  return name ? `${role} ${name}` : 'the pod';
}

function describeZones(
  topology: Topology | undefined,
  { placed, rejected }: Verdict,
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

export function explainNode(subject: Subject, node: Node, topology: Topology | undefined): NodeExplanation {
  const { scoring } = subject;
  const demand = asSeenBy(subject.minor, subject.demand);
  const allocatable = node.status?.allocatable;
  const verdict = fit(demand, topology, allocatable);
  const excluded = exclusions(subject, node);
  const nearest = !verdict.fits && topology ? nearestFit(demand, topology, allocatable) : undefined;
  return {
    name: node.metadata.name,
    fits: verdict.fits,
    reason: verdict.reason,
    eligible: excluded.length === 0,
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
      ...excluded,
      ...topologyNotes(subject, topology, verdict, allocatable).filter((note) => note !== undefined),
    ],
  };
}
