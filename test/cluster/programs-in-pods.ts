import yaml from 'js-yaml';
import type { Client } from './client.js';
import type { KubeletConfig } from './kubelets.js';
import type { Attribute, ConfigMap, Lease, Node, Pod, Resource, Topology } from './models.js';

export const TOPOLOGIES = '/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies';
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

export interface LeaseName {
  readonly namespace: string;
  readonly name: string;
}

/** The binary that a pod runs. It is also the field manager of what it writes. */
export function programOf(pod: Pod): string {
  return pod.spec?.containers[0]?.command?.[0]?.split('/').at(-1) ?? '';
}

export function isUpdaterPod(pod: Pod): boolean {
  return /^(resource-topology-exporter|nfd-topology-updater)$/.test(programOf(pod));
}

function flagIn(pod: Pod, name: string): string | undefined {
  return pod.spec?.containers[0]?.args?.find((arg) => new RegExp(`^--?${name}=`).test(arg))?.split('=')[1];
}

export function periodMs(updater: Pod): number {
  const parts = (flagIn(updater, 'sleep-interval') ?? '60s').matchAll(/([\d.]+)(ms|s|m|h)/g);
  return [...parts].reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}

/** How long after its start, and then how often, NFD scans. Undefined for any other program. */
export function nfdPeriodMs(pod: Pod): number | undefined {
  return programOf(pod) === 'nfd-topology-updater' ? periodMs(pod) : undefined;
}

/** Two zones of 8 CPUs and 32Gi. Without the static managers a real updater finds nothing to allocate. */
function zones(kubelet: KubeletConfig, pinned: number) {
  return [0, 1].map((id) => {
    const amounts = (name: string, capacity: string, allocatable: string) => ({
      name,
      capacity,
      allocatable,
      available: allocatable,
    });
    const cpu = amounts('cpu', '8', kubelet.cpuManagerPolicy === 'static' ? String(7 + id) : '0');
    if (id === 0 && pinned > 0) cpu.available = String(7 - pinned);
    const memory =
      kubelet.memoryManagerPolicy === 'Static'
        ? [amounts('memory', '32Gi', id === 0 ? '31644Mi' : '32Gi')]
        : [];
    const costs = [0, 1].map((other) => ({ name: `node-${other}`, value: other === id ? 10 : 21 }));
    return { name: `node-${id}`, type: 'Node', costs, resources: [cpu, ...memory] };
  });
}

/** Creates the object, or replaces it if it was read from the cluster. */
async function write(api: Client, collection: string, object: Resource, pod: Pod): Promise<void> {
  const { name, resourceVersion } = object.metadata;
  const path = `${collection}${resourceVersion ? `/${name}` : ''}?fieldManager=${programOf(pod)}`;
  await api.send(resourceVersion ? 'PUT' : 'POST', path, object);
}

function policyAttributes(pod: Pod, kubelet: KubeletConfig): Attribute[] {
  return [
    {
      name: 'topologyManagerPolicy',
      value: flagIn(pod, 'topology-manager-policy') ?? kubelet.topologyManagerPolicy,
    },
    {
      name: 'topologyManagerScope',
      value: flagIn(pod, 'topology-manager-scope') ?? kubelet.topologyManagerScope,
    },
  ];
}

function ownedBy(kind: string, { metadata: { name, uid = '' } }: Resource) {
  return [{ apiVersion: 'v1', kind, name, uid }];
}

/** RTE replaces all attributes, and adds its annotations to those that are there. */
function asRteWrites(live: Topology, pod: Pod, node: Node, kubelet: KubeletConfig): Topology {
  const attributes = policyAttributes(pod, kubelet);
  const annotations: Record<string, string> = {
    ...live.metadata.annotations,
    'k8stopoawareschedwg/rte-update': 'periodic',
  };
  if (flagIn(pod, 'pods-fingerprint') !== 'false') {
    // It covers the pods with exclusive resources, so a new pod of RTE leaves it as it was.
    const fingerprint = 'pfp0v001';
    const method = flagIn(pod, 'pods-fingerprint-method') ?? 'with-exclusive-resources';
    attributes.push(
      { name: 'nodeTopologyPodsFingerprint', value: fingerprint },
      { name: 'nodeTopologyPodsFingerprintMethod', value: method },
    );
    annotations['topology.node.k8s.io/fingerprint'] = fingerprint;
  }
  return {
    ...live,
    metadata: { ...live.metadata, annotations, ownerReferences: ownedBy('Node', node) },
    attributes,
  };
}

/** NFD sets its own attributes. It keeps all other attributes, and all annotations. */
function asNfdWrites(live: Topology, pod: Pod, namespace: Resource, kubelet: KubeletConfig): Topology {
  const own = policyAttributes(pod, kubelet);
  // It covers all pods, so each new pod of NFD changes it.
  if (flagIn(pod, 'pods-fingerprint') !== 'false')
    own.push({ name: 'nodeTopologyPodsFingerprint', value: `pfp0v001${pod.metadata.name}` });
  const byName = new Map([...(live.attributes ?? []), ...own].map((each) => [each.name, each]));
  const metadata = { ...live.metadata, ownerReferences: ownedBy('Namespace', namespace) };
  return { ...live, metadata, attributes: [...byName.values()] };
}

/** One scan of an updater. `api` has the pod's own ServiceAccount, so missing rights fail here as they would for real. */
export async function publishTopology(
  api: Client,
  pod: Pod,
  node: Node,
  kubelet: KubeletConfig,
  pinned: number,
): Promise<void> {
  const rte = programOf(pod) === 'resource-topology-exporter';
  const { name } = node.metadata;
  await api.send('GET', `/api/v1/${rte ? 'nodes' : 'pods'}?limit=1`);
  const namespace = rte
    ? undefined
    : await api.send<Resource>('GET', `/api/v1/namespaces/${pod.metadata.namespace ?? ''}`);
  const live = (await api.find<Topology>(`${TOPOLOGIES}/${name}`)) ?? {
    apiVersion: 'topology.node.k8s.io/v1alpha2',
    kind: 'NodeResourceTopology',
    metadata: { name },
  };
  // `inFile` is what the kubelet's file says where that differs from what is in force. Only RTE reads the file.
  if (rte) kubelet = { ...kubelet, ...(kubelet.inFile as KubeletConfig | undefined) };
  const next = namespace ? asNfdWrites(live, pod, namespace, kubelet) : asRteWrites(live, pod, node, kubelet);
  await write(api, TOPOLOGIES, { ...next, zones: zones(kubelet, pinned) }, pod);
}

/** The Lease that a scheduler's config names, if it elects a leader. It reads that once, when it starts. */
export async function leaseOf(admin: Client, pod: Pod): Promise<LeaseName | undefined> {
  const name = pod.spec?.volumes?.find(({ configMap }) => configMap)?.configMap?.name;
  if (!name) return undefined;
  const configMap = await admin.find<ConfigMap>(
    `/api/v1/namespaces/${pod.metadata.namespace ?? ''}/configmaps/${name}`,
  );
  const text = Object.values(configMap?.data ?? {}).find((each) =>
    each.includes('KubeSchedulerConfiguration'),
  );
  if (!text) return undefined;
  const { leaderElection = {} } = yaml.load(text) as {
    leaderElection?: { leaderElect?: boolean; resourceNamespace?: string; resourceName?: string };
  };
  const {
    leaderElect = true,
    resourceNamespace = 'kube-system',
    resourceName = 'kube-scheduler',
  } = leaderElection;
  return leaderElect ? { namespace: resourceNamespace, name: resourceName } : undefined;
}

/** Takes the Lease if no running pod holds it, or renews it. Returns whether this pod leads. */
export async function contend(
  api: Client,
  pod: Pod,
  lease: LeaseName,
  runs: (name: string) => boolean,
): Promise<boolean> {
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${lease.namespace}/leases`;
  const live = await api.find<Lease>(`${leases}/${lease.name}`);
  const [holder = ''] = live?.spec?.holderIdentity?.split('_') ?? [];
  if (holder !== pod.metadata.name && runs(holder)) return false;
  const spec = {
    holderIdentity: `${pod.metadata.name}_${pod.metadata.uid ?? ''}`,
    leaseDurationSeconds: 15,
    renewTime: new Date().toISOString().replace('Z', '000Z'),
  };
  await write(
    api,
    leases,
    { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: live?.metadata ?? lease, spec },
    pod,
  );
  return true;
}
