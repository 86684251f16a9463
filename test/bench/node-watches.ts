// What it costs the API server that each RTE pod reads every Node. Linux only, since it reads /proc.
// Run it with `npx tsx test/bench/node-watches.ts`. TASD_BENCH_NODES sets the sizes.
//
// The pods are imitated. RTE v0.24.0 asks for protobuf, uses no selector, and reads the Nodes twice:
// - It always lists them once, to find the owner of its NRT.
// - With --refresh-node-resources it then starts an informer, whose watch begins with every Node.
//
// A current API server answers both from its cache, but only with a newer etcd than conda-forge's 3.4.16.
// So both requests carry resourceVersion=0, which RTE does not send, to reach the cache with any etcd.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import http2 from 'node:http2';
import { finished } from 'node:stream/promises';
import { range, sumBy } from 'es-toolkit';
import pLimit from 'p-limit';
import { Client } from '../cluster/client.js';
import { ControlPlane } from '../cluster/control-plane.js';
import { eventually } from '../cluster/processes.js';
import { printHead, printMachine, printRow, seconds, settle, time } from './measure.js';

const SIZES = (process.env.TASD_BENCH_NODES ?? '100,250,500,1000').split(',').map(Number);
/** A start of more pods than this is left out, because it takes minutes. */
const MOST_PODS = Number(process.env.TASD_BENCH_PODS ?? 250);
/** TASD_BENCH_OLD_SERVER=1 plays an older cluster: the first list goes to etcd, and the informer lists too. */
const OLD_SERVER = process.env.TASD_BENCH_OLD_SERVER === '1';
const UPDATES = 200;
const NODES = '/api/v1/nodes';
const CONDITIONS = ['MemoryPressure', 'DiskPressure', 'PIDPressure', 'Ready'];

/** One RTE pod's connection. It counts what arrives and decodes nothing. */
class Pod {
  bytes = 0;
  events = 0;
  throttled = 0;
  private readonly session: http2.ClientHttp2Session;

  constructor(
    plane: ControlPlane,
    private readonly token: string,
  ) {
    // Go's windows are this wide. With Node's 64 KB the server would write in smaller pieces.
    const settings = { initialWindowSize: 4 << 20 };
    this.session = http2.connect(plane.server, { ca: plane.ca.cert, settings }, (session) =>
      session.setLocalWindowSize(1 << 30),
    );
  }

  /** The requests of a start, with or without --refresh-node-resources. */
  async start(refresh: boolean, size: number, version: string): Promise<void> {
    await this.list(OLD_SERVER ? '' : '?resourceVersion=0');
    if (!refresh) return;
    if (OLD_SERVER) {
      await this.list('?limit=500&resourceVersion=0');
      await this.watch(version);
    } else {
      await this.watch('0');
      await eventually(() => this.events >= size, 'every Node', 120_000);
    }
  }

  /** Counts the events, each of which follows its length in four bytes. */
  async watch(version: string): Promise<void> {
    let [unread, rest]: [number, Buffer] = [0, Buffer.alloc(0)];
    const stream = await this.get(`${NODES}?watch=true&allowWatchBookmarks=true&resourceVersion=${version}`);
    stream.on('data', (chunk: Buffer) => {
      this.bytes += chunk.length;
      const data = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
      let at = unread;
      for (; at + 4 <= data.length; at += 4 + data.readUInt32BE(at)) this.events++;
      [unread, rest] = [Math.max(0, at - data.length), data.subarray(at)];
    });
  }

  close(): void {
    this.session.destroy();
  }

  private async list(query: string): Promise<void> {
    const stream = await this.get(NODES + query);
    await finished(stream.on('data', (chunk: Buffer) => (this.bytes += chunk.length)));
  }

  /** Like client-go, it accepts gzip and waits as long as a 429 asks. */
  private async get(path: string): Promise<http2.ClientHttp2Stream> {
    const stream = this.session.request({
      ':path': path,
      authorization: `Bearer ${this.token}`,
      accept: 'application/vnd.kubernetes.protobuf,application/json',
      'accept-encoding': 'gzip',
    });
    const [reply] = (await once(stream, 'response')) as [
      http2.IncomingHttpHeaders & http2.IncomingHttpStatusHeader,
    ];
    const status = reply[':status'];
    if (status === 200) return stream;
    stream.resume();
    if (status !== 429) throw new Error(`GET ${path} was answered with ${String(status)}.`);
    this.throttled++;
    await settle(1000 * Number(reply['retry-after'] ?? 1));
    return this.get(path);
  }
}

const hash = (text: string) => createHash('sha256').update(text).digest('hex');

/** A cloud worker with 40 of the cluster's 200 images. Three managers write it, and so leave managedFields. */
async function addNode(index: number): Promise<void> {
  const [name, id, zone] = [`worker-${index}`, hash(`node ${index}`), `eu-west-1${'abc'.charAt(index % 3)}`];
  const cloudLabels = { 'instance-type': 'm6i.metal', region: 'eu-west-1', zone, pool: 'numa-workers' };
  const labels = Object.fromEntries(
    ['topology.kubernetes.io', 'failure-domain.beta.kubernetes.io', 'cloud.example.com'].flatMap((prefix) =>
      Object.entries(cloudLabels).map(([key, value]) => [`${prefix}/${key}`, value]),
    ),
  );
  const annotations = {
    'csi.volume.kubernetes.io/nodeid': JSON.stringify({ 'disk.csi.example.com': id.slice(0, 17) }),
    'volumes.kubernetes.io/controller-managed-attach-detach': 'true',
  };
  const images = range(40).map((slot) => {
    const number = slot * 5 + (parseInt(id.charAt(slot), 16) % 5);
    const image = `registry.example.com/platform/services/application-${number}`;
    return { names: [`${image}@sha256:${hash(image)}`, `${image}:v1.${number}.0`], sizeBytes: 1e8 + number };
  });
  const capacity = { cpu: '128', memory: '512Gi', pods: '110', 'ephemeral-storage': '500Gi' };
  const status = {
    capacity: { ...capacity, 'hugepages-1Gi': '16Gi', 'hugepages-2Mi': '0' },
    allocatable: { ...capacity, 'hugepages-1Gi': '16Gi', 'hugepages-2Mi': '0' },
    addresses: ['Hostname', 'InternalDNS'].map((type) => ({ type, address: `${name}.cloud.tasd.test` })),
    conditions: CONDITIONS.map((type) => ({
      type,
      status: type === 'Ready' ? 'True' : 'False',
      reason: `KubeletReports${type}`,
      message: `kubelet has checked the node for ${type}`,
      lastTransitionTime: '2026-01-01T00:00:00Z',
    })),
    nodeInfo: {
      machineID: id.slice(0, 32),
      systemUUID: id.slice(32),
      bootID: hash(id).slice(0, 36),
      kernelVersion: '6.8.0-1021-cloud',
      osImage: 'Ubuntu 24.04.2 LTS',
      containerRuntimeVersion: 'containerd://2.0.5',
      kubeletVersion: 'v1.34.3',
    },
    images,
  };
  const own = { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', 'kubernetes.io/arch': 'amd64' };
  await admin.send('POST', `${NODES}?fieldManager=kubelet`, { metadata: { name, labels: own, annotations } });
  await admin.send('PATCH', `${NODES}/${name}/status?fieldManager=kubelet`, { status });
  await admin.send('PATCH', `${NODES}/${name}?fieldManager=cloud-controller-manager`, {
    metadata: { labels },
    spec: { providerID: `cloud:///${zone}/i-${id.slice(0, 17)}` },
  });
}

/** A kubelet's report when nothing has changed. Each has a new time, or the server would drop it. */
let clock = Date.now();
async function heartbeat(index: number): Promise<void> {
  const lastHeartbeatTime = new Date((clock += 1000)).toISOString();
  const status = { conditions: CONDITIONS.map((type) => ({ type, lastHeartbeatTime })) };
  await admin.send('PATCH', `${NODES}/worker-${index}/status?fieldManager=kubelet`, { status });
}

/** A service account's token, since the server queues service accounts apart from users. */
async function readerToken(name: string): Promise<string> {
  const accounts = '/api/v1/namespaces/default/serviceaccounts';
  await admin.send('POST', accounts, { metadata: { name } });
  await admin.send('POST', '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings', {
    metadata: { name },
    roleRef: { kind: 'ClusterRole', name: 'system:node-proxier' },
    subjects: [{ kind: 'ServiceAccount', name, namespace: 'default' }],
  });
  const request = { spec: { expirationSeconds: 86_400 } };
  return (await admin.send<{ status: { token: string } }>('POST', `${accounts}/${name}/token`, request))
    .status.token;
}

function readProc(pid: string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

/** Restarts the API server, so that no measurement inherits the heap of the last one. */
async function freshServer() {
  // With the gate on, the server rejects a watch from resourceVersion 0 if etcd is old.
  await plane.restartApiServer({ 'feature-gates': 'WatchList=false' });
  await settle(3000);
  const pid = readdirSync('/proc').find((entry) => {
    const command = readProc(entry, 'cmdline');
    return command.startsWith(`${plane.bin}/kube-apiserver`) && command.includes(plane.directory);
  });
  if (!pid) throw new Error('The API server is not in /proc.');
  const list = await admin.send<{ metadata: { resourceVersion: string } }>('GET', `${NODES}?limit=1`);
  // Fields 14 and 15 are the user and the system time, in hundredths of a second.
  const cpuMs = () => 10 * sumBy(readProc(pid, 'stat').split(' ').slice(13, 15), Number);
  return {
    version: list.metadata.resourceVersion,
    residentBytes: () => 1024 * Number(/VmRSS:\s*(\d+)/.exec(readProc(pid, 'status'))?.[1]),
    async cpuMsOf(work: () => Promise<unknown>): Promise<number> {
      const before = cpuMs();
      await work();
      return cpuMs() - before;
    },
  };
}

const megabytes = (bytes: number) => `${(bytes / 1e6).toFixed(1)} MB`;
const microseconds = (ms: number) => `${Math.round(ms * 1000)} µs`;

/** Starts `count` pods at once, while another service account reads a Node four times a second. */
async function measureStart(size: number, count: number, refresh: boolean): Promise<void> {
  const server = await freshServer();
  const bystander = new Client(plane, tokens.bystander);
  const read = () => bystander.send('GET', `${NODES}/worker-0`);
  await read();
  const idle = server.residentBytes();
  let peak = idle;
  const reads: Promise<number>[] = [];
  const timers = [
    setInterval(() => (peak = Math.max(peak, server.residentBytes())), 20),
    setInterval(() => reads.push(time(read).catch(() => Infinity)), 250),
  ];
  const pods = range(count).map(() => new Pod(plane, tokens.rte));
  const cpuMs = await server
    .cpuMsOf(() => Promise.all(pods.map((pod) => pod.start(refresh, size, server.version))))
    .finally(() => timers.forEach(clearInterval));
  printRow(
    String(size),
    String(count),
    refresh ? 'on' : 'off',
    seconds(cpuMs),
    microseconds(cpuMs / count / size),
    megabytes(sumBy(pods, (pod) => pod.bytes)),
    megabytes(peak - idle),
    String(sumBy(pods, (pod) => pod.throttled)),
    reads.length > 0 ? seconds(Math.max(...(await Promise.all(reads)))) : '',
  );
  for (const client of [...pods, bystander]) client.close();
}

/** Sends the same updates with no pod watching, and then with a pod on each node. Returns the row to print. */
async function measureSteadyState(size: number): Promise<string[]> {
  const server = await freshServer();
  const pods: Pod[] = [];
  // Real updates are far apart, so each must reach every pod before the next. Else the server would batch them.
  const update = async () => {
    for (const round of range(UPDATES)) {
      const seen = pods.map((pod) => pod.events);
      await heartbeat(round % size);
      do await settle(2);
      while (pods.some((pod, index) => pod.events === seen[index]));
    }
  };
  await update(); // Warms the server up.
  const aloneMs = await server.cpuMsOf(update);
  const idle = server.residentBytes();
  const list = await admin.send<{ metadata: { resourceVersion: string } }>('GET', `${NODES}?limit=1`);
  await pLimit(16).map(range(size), async () => {
    const pod = new Pod(plane, tokens.rte);
    pods.push(pod);
    await pod.watch(list.metadata.resourceVersion);
  });
  const eventMs = ((await server.cpuMsOf(update)) - aloneMs) / UPDATES / size;
  const eventBytes = sumBy(pods, (pod) => pod.bytes) / UPDATES / size;
  const grown = server.residentBytes() - idle;
  for (const pod of pods) pod.close();
  // A kubelet reports every five minutes.
  const eventsPerSecond = (size * size) / 300;
  return [
    String(size),
    microseconds(aloneMs / UPDATES),
    microseconds(eventMs),
    `${Math.round(eventBytes)} B`,
    ((eventsPerSecond * eventMs) / 1000).toFixed(4),
    megabytes(eventsPerSecond * eventBytes),
    megabytes(grown),
  ];
}

// The tests give Go twice its usual room for garbage, which a real cluster does not.
process.env.GOGC ??= '100';
const plane = await ControlPlane.start();
const admin = new Client(plane, plane.tokens.admin);
const tokens = { rte: '', bystander: '' };
try {
  await plane.stopControllers();
  tokens.rte = await readerToken('rte');
  tokens.bystander = await readerToken('bystander');
  printMachine();
  printHead(
    'Nodes',
    'Pods',
    'Refresh',
    'CPU',
    'Per pod x node',
    'Sent',
    'Added memory',
    '429s',
    'Slowest read',
  );
  const steadyRows: string[][] = [];
  for (const [step, size] of SIZES.entries()) {
    await pLimit(16).map(range(SIZES[step - 1] ?? 0, size), addNode);
    // A rolling update starts a tenth of the pods at a time, and a first deploy starts them all.
    for (const count of [Math.ceil(size / 10), size].filter((pods) => pods <= MOST_PODS))
      for (const refresh of [false, true]) await measureStart(size, count, refresh);
    steadyRows.push(await measureSteadyState(size));
  }
  printHead(
    'Nodes and pods',
    'CPU per update',
    'Per event',
    'Event',
    'Cores',
    'Sent per second',
    'Added memory',
  );
  for (const row of steadyRows) printRow(...row);
} finally {
  admin.close();
  await plane.stop();
}
