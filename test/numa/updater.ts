import yaml from 'js-yaml';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import xxhash from 'xxhash-wasm';
import type { Node, Pod, Topology } from '../cluster/models.js';
import { isUpdaterPod, TOPOLOGIES } from '../cluster/programs-in-pods.js';
import { NODE_NAME, type Machine } from './machine.js';
import {
  hasExclusiveResources,
  parseList,
  publishedZones,
  reservedCpus,
  type CpuState,
  type Hardware,
  type KubeletState,
  type MemoryState,
} from './zones.js';

const PAUSE_MS = 1000;
const HUGEPAGES = 'hugepages/hugepages-2048kB/nr_hugepages';

type KubeletFile = Partial<
  Record<'reservedSystemCPUs' | 'topologyManagerPolicy' | 'topologyManagerScope', string>
>;

/** Reads files of the guest with one process, since each takes long to start there. */
async function readFiles(machine: Machine, folder: string, patterns: string): Promise<Map<string, string>> {
  const parts = (await machine.run(`cd ${folder} && tail -v -n +1 ${patterns}`)).split(/^==> (.+) <==$/m);
  return new Map(parts.flatMap((name, index) => (index % 2 ? [[name, parts[index + 1]?.trim() ?? '']] : [])));
}

async function readHardware(machine: Machine): Promise<Hardware[]> {
  const patterns = ['cpulist', 'distance', 'meminfo', HUGEPAGES].map((name) => `node*/${name}`).join(' ');
  const files = await readFiles(machine, '/sys/devices/system/node', `online ${patterns}`);
  return parseList(files.get('online') ?? '').map((id) => {
    const read = (name: string) => files.get(`node${id}/${name}`) ?? '';
    return {
      id,
      cpus: parseList(read('cpulist')),
      distances: read('distance').split(' ').map(Number),
      bytes: {
        memory: Number(/MemTotal: +(\d+)/.exec(read('meminfo'))?.[1]) * 1024,
        'hugepages-2Mi': Number(read(HUGEPAGES)) * 2 ** 21,
      },
    };
  });
}

async function readKubelet(machine: Machine): Promise<KubeletState & { file: KubeletFile }> {
  const files = await readFiles(
    machine,
    '/var/lib/kubelet',
    'config.yaml cpu_manager_state memory_manager_state',
  );
  const read = <T>(name: string) => yaml.load(files.get(name) ?? '') as T;
  const file = read<KubeletFile>('config.yaml');
  const node = await machine.client.send<Node>('GET', `/api/v1/nodes/${NODE_NAME}`);
  return {
    file,
    cpu: read<CpuState>('cpu_manager_state'),
    memory: read<MemoryState>('memory_manager_state'),
    reservedCpus: reservedCpus(file.reservedSystemCPUs, node),
  };
}

async function activePods({ client }: Machine): Promise<Pod[]> {
  const selector = `spec.nodeName=${NODE_NAME},status.phase!=Failed,status.phase!=Succeeded`;
  return (await client.send<{ items: Pod[] }>('GET', `/api/v1/pods?fieldSelector=${selector}`)).items;
}

const hash = await xxhash();

function fingerprint(pods: readonly Pod[]): string {
  const hashes = BigUint64Array.from(pods, ({ metadata }) =>
    hash.h64(metadata.name, hash.h64(metadata.namespace ?? '')),
  );
  const sum = hash.h64Raw(new Uint8Array(hashes.sort().buffer));
  return `pfp0v001${sum.toString(16).padStart(16, '0')}`;
}

function isWorkingUpdater(pod: Pod): boolean {
  const runs = pod.status?.conditions?.some(
    ({ type, status }) => type === 'ContainersReady' && status === 'True',
  );
  return isUpdaterPod(pod) && runs === true && !pod.metadata.deletionTimestamp;
}

/**
 * Stands in for RTE, and shares no code with tasd. It publishes what RTE would, from the guest's /sys and the
 * kubelet's state. Unlike RTE, it learns of a new policy without a restart.
 */
export class Updater {
  private readonly inTurn = pLimit(1);
  private hardware?: Hardware[];
  private playing?: { readonly stop: AbortController; readonly ended: Promise<void> };

  constructor(private readonly machine: Machine) {}

  /** Writes the NodeResourceTopology once, after any write that is under way. */
  publish(): Promise<void> {
    return this.inTurn(() => this.write());
  }

  private async write(): Promise<void> {
    const { machine } = this;
    this.hardware ??= await readHardware(machine);
    const [state, pods] = [await readKubelet(machine), await activePods(machine)];
    const attributes = {
      nodeTopologyPodsFingerprint: fingerprint(pods.filter((pod) => hasExclusiveResources(state, pod))),
      nodeTopologyPodsFingerprintMethod: 'with-exclusive-resources',
      topologyManagerScope: state.file.topologyManagerScope ?? '',
      topologyManagerPolicy: state.file.topologyManagerPolicy ?? '',
    };
    const live = await machine.client.find<Topology>(`${TOPOLOGIES}/${NODE_NAME}`);
    const path = `${TOPOLOGIES}${live ? `/${NODE_NAME}` : ''}?fieldManager=resource-topology-exporter`;
    await machine.client.send(live ? 'PUT' : 'POST', path, {
      apiVersion: 'topology.node.k8s.io/v1alpha2',
      kind: 'NodeResourceTopology',
      metadata: live?.metadata ?? { name: NODE_NAME },
      attributes: Object.entries(attributes).map(([name, value]) => ({ name, value })),
      zones: publishedZones(this.hardware, state, pods),
    });
  }

  /** Publishes every second while an updater's pod runs, and sets that pod's readiness gates. */
  play(): void {
    const stop = new AbortController();
    this.playing ??= { stop, ended: this.scanUntil(stop.signal) };
  }

  /** Returns once the last scan is over. */
  async pause(): Promise<void> {
    this.playing?.stop.abort();
    await this.playing?.ended;
    this.playing = undefined;
  }

  private async scanUntil(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      // A scan fails while the kubelet restarts, and the next one makes up for it.
      await this.scan().catch(() => undefined);
      await sleep(PAUSE_MS, undefined, { signal, ref: false }).catch(() => undefined);
    }
  }

  private async scan(): Promise<void> {
    const own = (await activePods(this.machine)).find(isWorkingUpdater);
    if (!own) return;
    await this.publish();
    const { namespace = '', name } = own.metadata;
    const conditions = own.spec?.readinessGates?.map(({ conditionType }) => ({
      type: conditionType,
      status: 'True',
    }));
    const path = `/api/v1/namespaces/${namespace}/pods/${name}/status`;
    await this.machine.client.send('PATCH', path, { status: { conditions } });
  }
}
