import { milliseconds } from '../../src/base/time.js';
import type { Api } from '../../src/kube/client/api.js';
import { CONFIG_MAP, LEASE, NAMESPACE, NODE, TOPOLOGY } from '../../src/kube/kinds.js';
import { type KubeObject, type Ref, refOf } from '../../src/kube/objects.js';
import type { ConfigMap, Lease, Node, Pod } from '../../src/kube/types.js';
import { readSchedulerSettings } from '../../src/stack/schedulers/settings.js';
import type { KubeletConfig } from './kubelets.js';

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
  return milliseconds(flagIn(updater, 'sleep-interval') ?? '60s');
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

export async function put(api: Api, object: KubeObject, fieldManager: string): Promise<void> {
  const { namespace, name } = object.metadata;
  const live = await api.get(refOf(object));
  await api.send({
    method: live ? 'PUT' : 'POST',
    path: await api.pathOf(object, namespace, live && name),
    action: `write ${name}`,
    query: { fieldManager },
    body: { ...live, ...object, metadata: { ...live?.metadata, ...object.metadata } },
  });
}

/** One scan of an updater. `api` has the pod's own ServiceAccount, so missing rights fail here as they would for real. */
export async function publishTopology(
  api: Api,
  pod: Pod,
  node: Node,
  kubelet: KubeletConfig,
  pinned: number,
): Promise<void> {
  const rte = programOf(pod) === 'resource-topology-exporter';
  const flag = (name: string) =>
    pod.spec?.containers[0]?.args?.find((arg) => arg.startsWith(`--${name}=`))?.split('=')[1];
  await api.read(await api.pathOf(rte ? NODE : pod), 'list what it watches', { query: { limit: '1' } });
  const owner = rte ? node : await api.get({ ...NAMESPACE, name: pod.metadata.namespace ?? '' });
  const ownerReferences = owner
    ? [{ apiVersion: 'v1', kind: owner.kind, name: owner.metadata.name, uid: owner.metadata.uid ?? '' }]
    : [];
  // `inFile` is what the kubelet's file says where that differs from what is in force. Only RTE reads the file.
  if (rte) kubelet = { ...kubelet, ...(kubelet.inFile as KubeletConfig | undefined) };
  const attributes = [
    {
      name: 'topologyManagerPolicy',
      value: flag('topology-manager-policy') ?? kubelet.topologyManagerPolicy,
    },
    { name: 'topologyManagerScope', value: flag('topology-manager-scope') ?? kubelet.topologyManagerScope },
  ];
  // NFD's covers all pods, so each of its own changes it. RTE's covers those with exclusive resources.
  if (flagIn(pod, 'pods-fingerprint') !== 'false')
    attributes.push({
      name: 'nodeTopologyPodsFingerprint',
      value: `pfp0v001${rte ? '' : pod.metadata.name}`,
    });
  const metadata = { name: node.metadata.name, ownerReferences };
  await put(
    api,
    {
      apiVersion: TOPOLOGY.apiVersion,
      kind: TOPOLOGY.kind,
      metadata,
      attributes,
      zones: zones(kubelet, pinned),
    },
    programOf(pod),
  );
}

/** The Lease that a scheduler's config names, if it elects a leader. It reads that once, when it starts. */
export async function leaseOf(admin: Api, pod: Pod): Promise<Ref | undefined> {
  const name = pod.spec?.volumes?.find(({ configMap }) => configMap)?.configMap?.name ?? '';
  const configMap = await admin.get<ConfigMap>({ ...CONFIG_MAP, namespace: pod.metadata.namespace, name });
  const lease = configMap && readSchedulerSettings(configMap)?.lease;
  return lease && refOf({ ...LEASE, ...lease });
}

/** Takes the Lease if no running pod holds it, or renews it. Returns whether this pod leads. */
export async function contend(
  api: Api,
  pod: Pod,
  ref: Ref,
  runs: (name: string) => boolean,
): Promise<boolean> {
  const live = await api.get<Lease>(ref);
  const [holder = ''] = live?.spec?.holderIdentity?.split('_') ?? [];
  if (holder !== pod.metadata.name && runs(holder)) return false;
  const { apiVersion, kind, ...metadata } = ref;
  const spec = {
    holderIdentity: `${pod.metadata.name}_${pod.metadata.uid ?? ''}`,
    leaseDurationSeconds: 15,
    renewTime: new Date().toISOString().replace('Z', '000Z'),
  };
  await put(api, { apiVersion, kind, metadata: { ...live?.metadata, ...metadata }, spec }, 'kube-scheduler');
  return true;
}
