import { Client, hasStatus, type Endpoint } from './client.js';
import { ALIGNED, Kubelets, NODE_ADDRESS, type KubeletConfig, type KubeletEndpoint } from './kubelets.js';
import type { Event, Node, Pod, Taint } from './models.js';
import { probeCpus, probeStatus } from './probes.js';
import {
  asksForConfigz,
  contend,
  coveredBy,
  isUpdaterPod,
  leaseOf,
  mayReadConfigz,
  nfdPeriodMs,
  periodMs,
  programOf,
  publishTopology,
  TOPOLOGIES,
  type LeaseName,
  type Scan,
} from './programs-in-pods.js';
import { KUBERNETES_VERSION } from './programs.js';

/** What becomes of a pod: it runs; it stays Pending; it turns Ready and does nothing; or it gets this status. */
export type Fate = 'run' | 'hold' | 'idle' | { status: Pod['status']; events?: Partial<Event>[] };

export interface NodeOptions {
  readonly labels?: Record<string, string>;
  readonly annotations?: Record<string, string>;
  readonly taints?: Taint[];
  readonly kubelet?: KubeletConfig;
  readonly status?: Record<string, unknown>;
  readonly kubeletVersion?: string;
}

interface Life {
  busy: boolean;
  retryAt: number;
  /** The fate that was last carried out. */
  fate?: string;
  /** An updater reads these once, when it starts. */
  started?: { node: Node; kubelet: KubeletConfig };
  /** When it next scans, or contends for its Lease. */
  dueAt: number;
  /** What its last scan found, as JSON. */
  found?: string;
  scannedAt?: number;
  lease?: LeaseName;
  leads?: boolean;
}

/** kube-scheduler's retry period. */
const ELECTION_MS = 2000;
const TICK_MS = 500;

function isTerminating({ metadata }: Pod): boolean {
  return metadata.deletionTimestamp !== undefined;
}

function pathOf({ metadata }: Pod): string {
  return `/api/v1/namespaces/${metadata.namespace ?? ''}/pods/${metadata.name}`;
}

function workloadOf({ metadata }: Pod): string {
  return metadata.ownerReferences?.find(({ controller }) => controller)?.uid ?? metadata.uid ?? '';
}

/** Simulated two-zone nodes: they start and stop the pods that the real control plane binds to them. */
export class Nodes {
  fate: (pod: Pod) => Fate | undefined = () => undefined;
  /** Pods for which this is true never finish terminating. */
  lingers: (pod: Pod) => boolean = () => false;
  /** Nodes that at some moment had two updater pods. */
  readonly doubled = new Set<string>();
  readonly kubelets: Kubelets;
  readonly pods: ReadonlyMap<string, Pod>;
  readonly all: ReadonlyMap<string, Node>;
  private readonly topologies: ReadonlyMap<string, unknown>;
  private readonly api: Client;
  private readonly clients: Client[] = [];
  private readonly ticks = setInterval(() => this.wake(), TICK_MS);
  private nextPass?: NodeJS.Timeout;
  private restUntil = 0;
  /** The CPUs that running probes hold on each node. */
  private readonly pinned = new Map<string, number>();
  private readonly podsByNode = new Map<string, Pod[]>();
  private readonly lives = new Map<string, Life>();
  private readonly accounts = new Map<string, Promise<Client>>();

  constructor(private readonly plane: Endpoint & KubeletEndpoint & { readonly tokens: { admin: string } }) {
    this.kubelets = new Kubelets(plane, (node) => this.takenUpOn(node));
    this.api = this.connect(plane.tokens.admin);
    const wake = () => this.wake();
    this.pods = this.api.follow<Pod>('/api/v1/pods', wake);
    this.all = this.api.follow<Node>('/api/v1/nodes', wake);
    this.topologies = this.api.follow(TOPOLOGIES, wake);
  }

  async add(
    name: string,
    { labels, annotations, taints, kubelet = ALIGNED, status, kubeletVersion }: NodeOptions = {},
  ): Promise<void> {
    this.kubelets.configs.set(name, kubelet);
    const capacity = { cpu: '16', memory: '64Gi', pods: '110' };
    const body = {
      metadata: {
        name,
        annotations,
        labels: {
          'kubernetes.io/hostname': name,
          'kubernetes.io/os': 'linux',
          'kubernetes.io/arch': 'amd64',
          ...labels,
        },
      },
      spec: { taints },
      status: {
        capacity,
        allocatable: capacity,
        conditions: [{ type: 'Ready', status: 'True' }],
        addresses: [{ type: 'InternalIP', address: NODE_ADDRESS }],
        daemonEndpoints: { kubeletEndpoint: { Port: this.kubelets.portOf(name) } },
        nodeInfo: {
          kubeletVersion: kubeletVersion ?? `v${KUBERNETES_VERSION}`,
          operatingSystem: 'linux',
          architecture: 'amd64',
        },
        ...status,
      },
    };
    await this.api.send('POST', '/api/v1/nodes', body);
  }

  async setStatus(name: string, status: object): Promise<void> {
    await this.api.send('PATCH', `/api/v1/nodes/${name}/status`, { status });
  }

  setReady(name: string, ready: boolean): Promise<void> {
    return this.setStatus(name, {
      conditions: [
        { type: 'Ready', status: ready ? 'True' : 'Unknown', lastTransitionTime: '2020-01-01T00:00:00Z' },
      ],
    });
  }

  /** Whether no request is under way. A change of `fate` does not call those back. */
  get atRest(): boolean {
    return ![...this.lives.values()].some(({ busy }) => busy);
  }

  /** Stops starting and stopping pods. The kubelets still answer. */
  freeze(): void {
    clearInterval(this.ticks);
    clearTimeout(this.nextPass);
    for (const client of this.clients) client.close();
  }

  close(): void {
    this.freeze();
    this.kubelets.close();
  }

  private connect(token: string): Client {
    const client = new Client(this.plane, token);
    this.clients.push(client);
    return client;
  }

  /** A pass over a large cluster must not run for each of its events, so a rest follows that grows with its cost. */
  private wake(): void {
    this.nextPass ??= setTimeout(
      () => {
        const started = Date.now();
        this.nextPass = undefined;
        this.reconcile();
        this.restUntil = Date.now() + Math.min((Date.now() - started) * 5, TICK_MS);
      },
      Math.max(0, this.restUntil - Date.now()),
    );
  }

  private reconcile(): void {
    const served = new Set<string>();
    this.pinned.clear();
    this.podsByNode.clear();
    for (const pod of this.pods.values()) {
      const node = pod.spec?.nodeName ?? '';
      if (probeCpus(pod) && pod.status?.phase === 'Running') this.pinned.set(node, probeCpus(pod));
      if (!this.podsByNode.get(node)?.push(pod)) this.podsByNode.set(node, [pod]);
    }
    for (const pod of this.pods.values()) {
      const node = pod.spec?.nodeName;
      if (node && isUpdaterPod(pod)) (served.has(node) ? this.doubled : served).add(node);
      const life = this.lives.get(pod.metadata.uid ?? '') ?? { busy: false, retryAt: 0, dueAt: 0 };
      this.lives.set(pod.metadata.uid ?? '', life);
      const work =
        node && !life.busy && Date.now() >= life.retryAt ? this.nextStep(pod, node, life) : undefined;
      if (!work) continue;
      life.busy = true;
      work
        .catch((error: unknown) => {
          life.retryAt = Date.now() + 50;
          // A token ends with its ServiceAccount. The kubelet gets a new one if the account is made again.
          if (hasStatus(error, 401)) this.accounts.delete(workloadOf(pod));
        })
        .finally(() => (life.busy = false));
    }
  }

  private fateOf(pod: Pod, node: string): Fate {
    return (
      this.fate(pod) ??
      (probeCpus(pod) ? { status: probeStatus(pod, this.kubelets.configs.get(node) ?? ALIGNED) } : 'run')
    );
  }

  /** A kubelet that has just started lists a pod only once it has decided on it. */
  private takenUpOn(node: string): Pod[] {
    return (this.podsByNode.get(node) ?? []).filter(
      (pod) => this.lives.get(pod.metadata.uid ?? '')?.fate === JSON.stringify(this.fateOf(pod, node)),
    );
  }

  private nextStep(pod: Pod, node: string, life: Life): Promise<unknown> | undefined {
    if (isTerminating(pod))
      return this.lingers(pod) ? undefined : this.finish(pod).then(() => (life.retryAt = Infinity));
    const fate = this.fateOf(pod, node);
    if (fate === 'hold') return undefined;
    if (life.fate !== JSON.stringify(fate))
      return this.start(pod, node, fate, life).then(() => (life.fate = JSON.stringify(fate)));
    if (fate !== 'run' || Date.now() < life.dueAt) return undefined;
    if (life.lease) return this.elect(pod, life, life.lease);
    if (!life.started) return undefined;
    const period = nfdPeriodMs(pod);
    const changed = JSON.stringify(this.scanOf(pod, node, life.started.kubelet)) !== life.found;
    // RTE's rewrites would change nothing, unless a test has edited the object and wants that to stay.
    if (
      period === undefined &&
      this.topologies.has(node) &&
      (!changed || Date.now() < (life.scannedAt ?? 0) + periodMs(pod))
    )
      return undefined;
    return this.scan(pod, life).then(() => (life.dueAt = Date.now() + (period ?? 1000)));
  }

  /** A leader that may no longer renew its Lease exits. */
  private async elect(pod: Pod, life: Life, lease: LeaseName): Promise<void> {
    const runs = (name: string) =>
      [...this.pods.values()].some((each) => each.metadata.name === name && !isTerminating(each));
    life.dueAt = Date.now() + ELECTION_MS;
    try {
      life.leads = await contend(await this.accountOf(pod), pod, lease, runs);
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      if (life.leads) await this.setPodStatus(pod, { conditions: [{ type: 'Ready', status: 'False' }] });
      life.leads = false;
    }
  }

  private finish(pod: Pod): Promise<unknown> {
    return this.api.send('DELETE', pathOf(pod), {
      gracePeriodSeconds: 0,
      preconditions: { uid: pod.metadata.uid },
    });
  }

  private async scan(pod: Pod, life: Life): Promise<void> {
    if (!life.started) return;
    const { node, kubelet } = life.started;
    const found = this.scanOf(pod, node.metadata.name, kubelet);
    await publishTopology(await this.accountOf(pod), pod, node, kubelet, found);
    [life.found, life.scannedAt] = [JSON.stringify(found), Date.now()];
  }

  private scanOf(updater: Pod, node: string, kubelet: KubeletConfig): Scan {
    return {
      pinned: kubelet.cpuManagerPolicy === 'static' ? (this.pinned.get(node) ?? 0) : 0,
      covered: coveredBy(updater, kubelet, this.podsByNode.get(node) ?? []),
    };
  }

  private async start(pod: Pod, nodeName: string, fate: Exclude<Fate, 'hold'>, life: Life): Promise<void> {
    if (typeof fate === 'object') {
      await this.setPodStatus(pod, fate.status);
      const { namespace, name, uid } = pod.metadata;
      for (const { type, reason, message, count } of fate.events ?? []) {
        const body = {
          metadata: { generateName: `${name}.` },
          involvedObject: { kind: 'Pod', namespace, name, uid },
          type,
          reason,
          message,
          count,
        };
        await this.api.send('POST', `/api/v1/namespaces/${namespace ?? ''}/events`, body);
      }
      return;
    }
    const node = this.all.get(nodeName);
    if (!node) throw new Error(`${nodeName} is not known yet`);
    const now = new Date().toISOString().replace(/\.\d+/, '');
    const holds = (type: string) => ({
      type,
      status: 'True',
      reason: null,
      message: null,
      lastTransitionTime: now,
    });
    if (fate === 'run' && isUpdaterPod(pod)) {
      if (asksForConfigz(pod) && !(await mayReadConfigz(await this.accountOf(pod), node)))
        throw new Error('The kubelet refuses the init container, which will try again.');
      life.started ??= { node, kubelet: this.kubelets.configs.get(nodeName) ?? ALIGNED };
      // RTE writes before it turns Ready, and NFD only a whole period after.
      const period = nfdPeriodMs(pod);
      if (period === undefined) await this.scan(pod, life);
      life.dueAt = Date.now() + (period ?? 1000);
    }
    if (fate === 'run' && programOf(pod) === 'kube-scheduler') life.lease = await leaseOf(this.api, pod);
    if (fate === 'run' && pod.spec?.readinessGates) {
      // RTE sets its gates by reading and updating its own pod.
      const own = await this.accountOf(pod);
      const live = await own.send<Pod>('GET', pathOf(pod));
      const gates = pod.spec.readinessGates.map(({ conditionType }) => holds(conditionType));
      const conditions = [
        ...(live.status?.conditions ?? []).filter(({ type }) => !gates.some((gate) => gate.type === type)),
        ...gates,
      ];
      await own.send('PUT', `${pathOf(pod)}/status`, { ...live, status: { ...live.status, conditions } });
    }
    const state = { running: { startedAt: now } };
    const containerStatuses = pod.spec?.containers.map(({ name, image }) => ({
      name,
      image,
      imageID: image,
      ready: true,
      restartCount: 0,
      state,
    }));
    await this.setPodStatus(pod, {
      phase: 'Running',
      conditions: ['Initialized', 'ContainersReady', 'Ready'].map(holds),
      containerStatuses,
    });
  }

  private async setPodStatus(pod: Pod, status: unknown): Promise<void> {
    const body = { metadata: { uid: pod.metadata.uid }, status };
    await this.api.send('PATCH', `${pathOf(pod)}/status`, body);
  }

  /** One token for all pods of a workload. */
  private accountOf(pod: Pod): Promise<Client> {
    const key = workloadOf(pod);
    const request = async () => {
      const path = `/api/v1/namespaces/${pod.metadata.namespace ?? ''}/serviceaccounts/${pod.spec?.serviceAccountName ?? 'default'}/token`;
      const { status } = await this.api.send<{ status: { token: string } }>('POST', path, {
        spec: { expirationSeconds: 86_400 },
      });
      return this.connect(status.token);
    };
    const account = this.accounts.get(key) ?? request();
    this.accounts.set(key, account);
    account.catch(() => this.accounts.delete(key));
    return account;
  }
}
