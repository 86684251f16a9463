import yaml from 'js-yaml';
import xxhash from 'xxhash-wasm';
import type { Client } from './client.js';
import type { KubeletConfig } from './kubelets.js';
import type { Attribute, ConfigMap, Lease, Node, Pod, Resource, Topology } from './models.js';
import { KUBERNETES_MINOR } from './programs.js';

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

const hashing = xxhash();

/** The pod fingerprint of these "namespace/name" pairs. It shares no code with tasd's, which it is there to check. */
export async function fingerprintOf(pods: readonly string[]): Promise<string> {
  const hash = await hashing;
  const digests = pods.map((pod) => {
    const [namespace = '', name = ''] = pod.split('/');
    return hash.h64ToString(name, hash.h64(namespace));
  });
  const littleEndian = digests.sort().map((digest) => Buffer.from(digest, 'hex').reverse());
  return `pfp0v001${hash.h64Raw(Buffer.concat(littleEndian)).toString(16).padStart(16, '0')}`;
}

/** Whether the kubelet's pod resources list a bound pod. One that it refused is never there. */
function isListed({ status }: Pod): boolean {
  const finished = status?.phase === 'Succeeded' || status?.phase === 'Failed';
  return !finished || (KUBERNETES_MINOR < 34 && !status.reason);
}

/** Whether the kubelet has pinned CPUs or memory for a pod. */
function holdsExclusive({ spec, status }: Pod, kubelet: KubeletConfig): boolean {
  const wholeCpus = spec?.containers.some(({ resources }) => /^\d+$/.test(resources?.requests?.cpu ?? ''));
  return (
    status?.qosClass === 'Guaranteed' &&
    (kubelet.memoryManagerPolicy === 'Static' ||
      (kubelet.cpuManagerPolicy === 'static' && wholeCpus === true))
  );
}

/** What an updater learns from its kubelet in one scan. */
export interface Scan {
  /** The CPUs that probes hold. */
  readonly pinned: number;
  /** The pods that its fingerprint covers, as "namespace/name". */
  readonly covered: readonly string[];
}

function methodOf(rte: Pod): string {
  return flagIn(rte, 'pods-fingerprint-method') ?? 'with-exclusive-resources';
}

/** Which of its node's pods an updater puts into its fingerprint. */
export function coveredBy(updater: Pod, kubelet: KubeletConfig, pods: readonly Pod[]): string[] {
  const coversAll = nfdPeriodMs(updater) !== undefined || methodOf(updater) === 'all';
  return pods
    .filter((pod) => isListed(pod) && (coversAll || holdsExclusive(pod, kubelet)))
    .map(({ metadata }) => `${metadata.namespace ?? ''}/${metadata.name}`)
    .sort();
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
function asRteWrites(
  live: Topology,
  pod: Pod,
  node: Node,
  kubelet: KubeletConfig,
  fingerprint: string,
): Topology {
  const attributes = policyAttributes(pod, kubelet);
  const annotations: Record<string, string> = {
    ...live.metadata.annotations,
    'k8stopoawareschedwg/rte-update': 'periodic',
  };
  if (flagIn(pod, 'pods-fingerprint') !== 'false') {
    attributes.push(
      { name: 'nodeTopologyPodsFingerprint', value: fingerprint },
      { name: 'nodeTopologyPodsFingerprintMethod', value: methodOf(pod) },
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
function asNfdWrites(
  live: Topology,
  pod: Pod,
  namespace: Resource,
  kubelet: KubeletConfig,
  fingerprint: string,
): Topology {
  const own = policyAttributes(pod, kubelet);
  if (flagIn(pod, 'pods-fingerprint') !== 'false')
    own.push({ name: 'nodeTopologyPodsFingerprint', value: fingerprint });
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
  { pinned, covered }: Scan,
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
  // `inFile` is what the kubelet's file says where that differs from what is in force. Only RTE can be given that file.
  if (pod.spec?.volumes?.some(({ hostPath }) => hostPath?.type === 'File'))
    kubelet = { ...kubelet, ...(kubelet.inFile as KubeletConfig | undefined) };
  const fingerprint = await fingerprintOf(covered);
  const next = namespace
    ? asNfdWrites(live, pod, namespace, kubelet, fingerprint)
    : asRteWrites(live, pod, node, kubelet, fingerprint);
  await write(api, TOPOLOGIES, { ...next, zones: zones(kubelet, pinned) }, pod);
}

/** Whether an init container of the pod asks the kubelet for its settings. */
export function asksForConfigz({ spec }: Pod): boolean {
  return spec?.initContainers?.some(({ command = [] }) => command.join().includes('/configz')) ?? false;
}

/** Whether a kubelet would answer /configz to the holder of `api`. Before 1.33, it knows only the right nodes/proxy. */
export async function mayReadConfigz(api: Client, node: Node): Promise<boolean> {
  const minor = Number(node.status?.nodeInfo?.kubeletVersion.split('.')[1]);
  for (const subresource of minor < 33 ? ['proxy'] : ['configz', 'proxy']) {
    const { status } = await api.send<{ status: { allowed: boolean } }>(
      'POST',
      '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
      { spec: { resourceAttributes: { verb: 'get', resource: 'nodes', subresource } } },
    );
    if (status.allowed) return true;
  }
  return false;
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
