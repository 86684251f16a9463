import { command } from '../base/command.js';
import { nameSome } from '../base/text.js';
import type { KubeObject } from '../kube/objects.js';
import { parseQuantity, type Quantity } from '../kube/quantity.js';

type Amount = string | number;

export interface TopologyObject extends KubeObject {
  topologyPolicies?: string[];
  attributes?: { name: string; value: string }[];
  zones?: {
    name: string;
    type: string;
    costs?: { name: string; value: number }[];
    resources?: { name: string; capacity: Amount; allocatable: Amount; available: Amount }[];
  }[];
}

export interface Zone {
  readonly id: number;
  readonly name: string;
  /** All CPUs of the zone, including the reserved CPUs. */
  readonly cpus: Quantity;
  readonly capacity: ReadonlyMap<string, Quantity>;
  readonly allocatable: ReadonlyMap<string, Quantity>;
  readonly available: ReadonlyMap<string, Quantity>;
  readonly costs: ReadonlyMap<string, number>;
}

/** A NodeResourceTopology as the scheduler plugin reads it. */
export interface Topology {
  readonly policy: string;
  /**
   * Whether the NRT gives a policy that the plugin knows. If not, the plugin assumes `none`, whatever the kubelet has.
   */
  readonly hasPolicy: boolean;
  readonly scope: string;
  /** The zones, sorted by their numbers. */
  readonly zones: readonly Zone[];
  /**
   * The names of the zones that the plugin ignores.
   * A zone without resources is listed only if the plugin reads no zone at all.
   */
  readonly ignored: readonly string[];
  readonly maxZones: number;
  /** Whether RTE wrote the NRT. RTE and NFD differ in how they count memory that spans zones. */
  readonly fromRte: boolean;
}

export const ALIGNING_POLICY = 'single-numa-node';
const LEGACY_POLICIES: Record<string, string> = {
  SingleNUMANode: ALIGNING_POLICY,
  Restricted: 'restricted',
  BestEffort: 'best-effort',
};
/** The scheduler plugin crashes on a zone with this number, and skips zones with higher numbers. */
const FATAL_ZONE = 64;

export function readTopology({
  topologyPolicies = [],
  attributes = [],
  zones = [],
  metadata,
}: TopologyObject): Topology {
  const [, legacy = '', level] =
    /^(SingleNUMANode|Restricted|BestEffort)(Container|Pod)Level$/.exec(topologyPolicies[0] ?? '') ?? [];
  const attribute = (name: string, valid: RegExp) =>
    attributes.findLast((each) => each.name === name && valid.test(each.value))?.value;
  const maxZones = Number(attribute('topologyManagerMaxNUMANodes', /^\d+$/));
  const numbered = zones.flatMap(({ name, type, resources = [], costs = [] }) => {
    const id = Number(/^node-(\d+)$/.exec(name)?.[1]);
    const amounts = (field: 'capacity' | 'allocatable' | 'available') =>
      new Map(resources.map((resource) => [resource.name, parseQuantity(resource[field])]));
    if (type !== 'Node' || !(id <= FATAL_ZONE)) return [];
    const capacity = amounts('capacity');
    const distances = new Map(costs.map((cost) => [cost.name, cost.value]));
    return {
      id,
      name,
      cpus: capacity.get('cpu') ?? 0n,
      capacity,
      allocatable: amounts('allocatable'),
      available: amounts('available'),
      costs: distances,
    };
  });
  const policy =
    attribute('topologyManagerPolicy', /^(none|best-effort|restricted|single-numa-node)$/) ??
    LEGACY_POLICIES[legacy];
  return {
    policy: policy ?? 'none',
    hasPolicy: policy !== undefined || topologyPolicies[0] === 'None',
    scope: attribute('topologyManagerScope', /^(container|pod)$/) ?? level?.toLowerCase() ?? 'container',
    zones: numbered.sort((a, b) => a.id - b.id),
    ignored: zones
      .filter(
        ({ name, resources }) =>
          (resources?.length || numbered.length === 0) && !numbered.some((zone) => zone.name === name),
      )
      .map(({ name, type }) => (type === 'Node' ? name : `${name} (of type ${type})`)),
    fromRte:
      attributes.some(({ name }) => name === 'nodeTopologyPodsFingerprintMethod') ||
      (metadata.managedFields ?? []).some(({ manager }) => manager === 'resource-topology-exporter'),
    maxZones: maxZones >= 2 && maxZones <= 1024 ? maxZones : 8,
  };
}

/** A message that says how the numbers of these zones crash the scheduler, if they do. */
export function fatalNumbering({ zones, policy }: Topology, strategy: string): string | undefined {
  if (policy !== ALIGNING_POLICY) return undefined;
  if (zones.some(({ id }) => id === FATAL_ZONE)) return `The zone node-${FATAL_ZONE} crashes the scheduler.`;
  const gap =
    zones.some(({ id }, index) => id !== index) && strategy !== 'LeastNUMANodes' && strategy !== 'None';
  return gap
    ? `The zone numbers have a gap (${zones.map(({ name }) => name).join(', ')}), which crashes ${strategy} scoring.`
    : undefined;
}

export function ignoredZones({ ignored }: Topology): string | undefined {
  return ignored.length > 0
    ? `The scheduler ignores the zones ${nameSome(ignored)}: it reads only those of type Node that are named node-0 to node-63.`
    : undefined;
}

/** Notes on what makes the zones less useful to the scheduler than they look. */
export function zoneNotes(topology: Topology): string[] {
  const { zones } = topology;
  const noMemory = zones.length > 0 && !zones.some(({ allocatable }) => allocatable.get('memory'));
  const memory = `The zones publish no memory, so under single-numa-node no pod that requests any fits. Set the kubelet's memory manager to Static; "${command`tasd validate`}" shows how.`;
  const empty = zones.length === 0 ? 'The NodeResourceTopology lists no zone.' : [];
  return [ignoredZones(topology) ?? empty, noMemory ? memory : []].flat();
}

export function isNative(resource: string): boolean {
  return !resource.includes('/') || resource.includes('kubernetes.io/');
}

/** Whether the resource is CPU, memory or hugepages, which a kubelet pins only for Guaranteed pods. */
export function isPinnedIfGuaranteed(resource: string): boolean {
  return resource === 'cpu' || resource === 'memory' || resource.startsWith('hugepages-');
}

/** Sorts resource names: CPU, memory, hugepages, then devices. */
export function byResource(a: string, b: string): number {
  const rank = (name: string) => (name === 'cpu' ? 0 : name === 'memory' ? 1 : isNative(name) ? 2 : 3);
  return rank(a) - rank(b) || (a < b ? -1 : 1);
}
