import { pick } from 'es-toolkit';
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { POD } from '../../src/kube/kinds.js';
import { isTerminating, isTrue, refOf, type KubeObject } from '../../src/kube/objects.js';
import type { Pod } from '../../src/kube/types.js';
import { pinsCpus } from '../../src/kubelet/obstacles.js';
import { readKubelet } from '../../src/kubelet/sources.js';
import type { Admin } from '../cluster/admin.js';
import { isUpdaterPod, programOf } from '../cluster/programs-in-pods.js';
import { topology } from '../e2e/objects.js';
import { KUBELET_DIR } from './configs.js';
import { NODE_NAME } from './real-node.js';

const PERIOD_MS = 500;

interface CpuState {
  readonly entries?: Record<string, Record<string, string>>;
}

async function put(api: Admin, object: KubeObject, fieldManager: string): Promise<void> {
  const { name } = object.metadata;
  const live = await api.get(refOf(object));
  await api.send({
    method: live ? 'PUT' : 'POST',
    path: await api.pathOf(object, undefined, live && name),
    action: `write ${name}`,
    query: { fieldManager },
    body: { ...live, ...object, metadata: { ...live?.metadata, ...object.metadata } },
  });
}

/** Plays RTE for the busybox that runs in its pod: it publishes the real kubelet's state, and sets the pod's gates. */
async function scan(api: Admin): Promise<void> {
  const pods = await api.list<Pod>(POD);
  const own = pods.find((pod) => isUpdaterPod(pod) && isTrue(pod, 'ContainersReady') && !isTerminating(pod));
  // A program that crashes is Ready for a moment, but never gets as far as a scan.
  if (!own || own.spec?.containers[0]?.image?.includes('/crashing:')) return;
  const kubelet = await readKubelet(api, NODE_NAME);
  const { entries = {} } = JSON.parse(readFileSync(`${KUBELET_DIR}/cpu_manager_state`, 'utf8')) as CpuState;
  const pinned = new Set(pods.flatMap(({ metadata }) => Object.values(entries[metadata.uid ?? ''] ?? {})))
    .size;
  const cpus = pinsCpus(kubelet) ? availableParallelism() - 1 : 0;
  const resources = [
    {
      name: 'cpu',
      capacity: String(availableParallelism()),
      allocatable: String(cpus),
      available: String(cpus - pinned),
    },
    ...(kubelet.memoryManagerPolicy === 'Static'
      ? [{ name: 'memory', capacity: '2Gi', allocatable: '1Gi', available: '1Gi' }]
      : []),
  ];
  const attributes = Object.entries(pick(kubelet, ['topologyManagerPolicy', 'topologyManagerScope'])).map(
    ([name, value]) => ({ name, value }),
  );
  await put(
    api,
    topology(NODE_NAME, { attributes, zones: [{ name: 'node-0', type: 'Node', resources }] }),
    programOf(own),
  );
  const conditions = own.spec?.readinessGates?.map(({ conditionType }) => ({
    type: conditionType,
    status: 'True',
  }));
  const path = `${await api.pathOf(POD, own.metadata.namespace, own.metadata.name)}/status`;
  await api.send({
    method: 'PATCH',
    path,
    action: 'set the gates',
    contentType: 'application/strategic-merge-patch+json',
    body: { status: { conditions } },
  });
}

/** Returns what stops it. */
export function playUpdater(api: Admin): () => void {
  const timer = setInterval(() => void scan(api).catch(() => undefined), PERIOD_MS);
  return () => clearInterval(timer);
}
