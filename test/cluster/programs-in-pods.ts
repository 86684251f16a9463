import type { Api } from '../../src/kube/client/api.js';
import { CONFIG_MAP, LEASE, NAMESPACE, NODE, TOPOLOGY } from '../../src/kube/kinds.js';
import { type KubeObject, refOf } from '../../src/kube/objects.js';
import type { ConfigMap, Node, Pod } from '../../src/kube/types.js';
import { readSchedulerSettings } from '../../src/stack/schedulers/settings.js';
import type { KubeletConfig } from './kubelets.js';

/** The binary that a pod runs. It is also the field manager of what it writes. */
export function programOf(pod: Pod): string {
  return pod.spec?.containers[0]?.command?.[0]?.split('/').at(-1) ?? '';
}

export function isUpdaterPod(pod: Pod): boolean {
  return /^(resource-topology-exporter|nfd-topology-updater)$/.test(programOf(pod));
}

/** Two zones of 8 CPUs and 32Gi. Without the static managers a real updater finds nothing to allocate. */
function zones(kubelet: KubeletConfig) {
  return [0, 1].map((id) => {
    const amounts = (name: string, capacity: string, allocatable: string) => ({
      name,
      capacity,
      allocatable,
      available: allocatable,
    });
    const cpu = amounts('cpu', '8', kubelet.cpuManagerPolicy === 'static' ? String(7 + id) : '0');
    const memory =
      kubelet.memoryManagerPolicy === 'Static'
        ? [amounts('memory', '32Gi', id === 0 ? '31644Mi' : '32Gi')]
        : [];
    const costs = [0, 1].map((other) => ({ name: `node-${other}`, value: other === id ? 10 : 21 }));
    return { name: `node-${id}`, type: 'Node', costs, resources: [cpu, ...memory] };
  });
}

async function put(api: Api, object: KubeObject, fieldManager: string): Promise<void> {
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
export async function publishTopology(api: Api, pod: Pod, node: Node, kubelet: KubeletConfig): Promise<void> {
  const rte = programOf(pod) === 'resource-topology-exporter';
  const flag = (name: string) =>
    pod.spec?.containers[0]?.args?.find((arg) => arg.startsWith(`--${name}=`))?.split('=')[1];
  await api.read(await api.pathOf(rte ? NODE : pod), 'list what it watches', { query: { limit: '1' } });
  const owner = rte ? node : await api.get({ ...NAMESPACE, name: pod.metadata.namespace ?? '' });
  const ownerReferences = owner
    ? [{ apiVersion: 'v1', kind: owner.kind, name: owner.metadata.name, uid: owner.metadata.uid ?? '' }]
    : [];
  const attributes = [
    {
      name: 'topologyManagerPolicy',
      value: flag('topology-manager-policy') ?? kubelet.topologyManagerPolicy,
    },
    { name: 'topologyManagerScope', value: flag('topology-manager-scope') ?? kubelet.topologyManagerScope },
  ];
  const metadata = { name: node.metadata.name, ownerReferences };
  await put(
    api,
    { apiVersion: TOPOLOGY.apiVersion, kind: TOPOLOGY.kind, metadata, attributes, zones: zones(kubelet) },
    programOf(pod),
  );
}

/** Takes the lease that the scheduler's config names, if it elects a leader. */
export async function leadScheduling(api: Api, admin: Api, pod: Pod): Promise<void> {
  const name = pod.spec?.volumes?.find(({ configMap }) => configMap)?.configMap?.name ?? '';
  const configMap = await admin.get<ConfigMap>({ ...CONFIG_MAP, namespace: pod.metadata.namespace, name });
  const lease = configMap && readSchedulerSettings(configMap)?.lease;
  const spec = {
    holderIdentity: pod.metadata.name,
    leaseDurationSeconds: 86_400,
    renewTime: new Date().toISOString().replace('Z', '000Z'),
  };
  if (lease)
    await put(
      api,
      { apiVersion: LEASE.apiVersion, kind: LEASE.kind, metadata: lease, spec },
      'kube-scheduler',
    );
}
