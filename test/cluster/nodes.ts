import { valueOr } from '../../src/base/fact.js';
import type { Api } from '../../src/kube/client/api.js';
import { ifAllowed } from '../../src/kube/client/errors.js';
import { Informer, type Store } from '../../src/kube/client/informer.js';
import { EVENT, NODE, POD, SERVICE_ACCOUNT, TOPOLOGY } from '../../src/kube/kinds.js';
import { slimNode } from '../../src/kube/nodes.js';
import { controllerOf, isTerminating, type Ref } from '../../src/kube/objects.js';
import type { Event, Node, Pod, Taint } from '../../src/kube/types.js';
import type { ControlPlane } from './control-plane.js';
import { ALIGNED, type KubeletConfig, Kubelets, NODE_ADDRESS } from './kubelets.js';
import { probeCpus, probeStatus } from './probes.js';
import {
  contend,
  isUpdaterPod,
  leaseOf,
  nfdPeriodMs,
  periodMs,
  programOf,
  publishTopology,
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
  /** The pinned CPUs that its last scan found. */
  pinned?: number;
  scannedAt?: number;
  lease?: Ref;
  leads?: boolean;
}

/** kube-scheduler's retry period. */
const ELECTION_MS = 2000;
const MERGE = 'application/strategic-merge-patch+json';

/** Simulated two-zone nodes: they start and stop the pods that the real control plane binds to them. */
export class Nodes {
  fate: (pod: Pod) => Fate | undefined = () => undefined;
  /** Pods for which this is true never finish terminating. */
  lingers: (pod: Pod) => boolean = () => false;
  /** Nodes that at some moment had two updater pods. */
  readonly doubled = new Set<string>();
  readonly kubelets: Kubelets;
  readonly pods: Store<Pod>;
  readonly all: Store<Node>;
  private readonly topologies: Store<unknown>;
  private readonly informer: Informer;
  /** The CPUs that running probes hold on each node. */
  private readonly pinned = new Map<string, number>();
  private readonly lives = new Map<string, Life>();
  private readonly accounts = new Map<string, Promise<Api>>();

  constructor(private readonly plane: ControlPlane) {
    this.kubelets = new Kubelets(plane);
    this.informer = new Informer(plane.api);
    this.pods = this.informer.follow<Pod>(POD, {});
    this.all = this.informer.follow<Node>(NODE, { slim: slimNode });
    this.topologies = this.informer.follow(TOPOLOGY, { metadataOnly: true });
    this.informer.until(() => this.reconcile()).catch(() => undefined);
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
    await this.plane.api.send({ method: 'POST', path: '/api/v1/nodes', action: `add ${name}`, body });
  }

  async setStatus(name: string, status: object): Promise<void> {
    await this.plane.api.send({
      method: 'PATCH',
      path: `/api/v1/nodes/${name}/status`,
      action: 'set status',
      contentType: MERGE,
      body: { status },
    });
  }

  setReady(name: string, ready: boolean): Promise<void> {
    return this.setStatus(name, {
      conditions: [
        { type: 'Ready', status: ready ? 'True' : 'Unknown', lastTransitionTime: '2020-01-01T00:00:00Z' },
      ],
    });
  }

  close(): void {
    this.informer.close();
    this.kubelets.close();
  }

  private reconcile(): false {
    const served = new Set<string>();
    this.pinned.clear();
    for (const pod of this.pods.values())
      if (probeCpus(pod) && pod.status?.phase === 'Running')
        this.pinned.set(pod.spec?.nodeName ?? '', probeCpus(pod));
    for (const pod of this.pods.values()) {
      const node = pod.spec?.nodeName;
      if (node && isUpdaterPod(pod)) (served.has(node) ? this.doubled : served).add(node);
      const life = this.lives.get(pod.metadata.uid ?? '') ?? { busy: false, retryAt: 0, dueAt: 0 };
      this.lives.set(pod.metadata.uid ?? '', life);
      const work =
        node && !life.busy && Date.now() >= life.retryAt ? this.nextStep(pod, node, life) : undefined;
      if (!work) continue;
      life.busy = true;
      work.catch(() => (life.retryAt = Date.now() + 50)).finally(() => (life.busy = false));
    }
    return false;
  }

  private nextStep(pod: Pod, node: string, life: Life): Promise<unknown> | undefined {
    if (isTerminating(pod))
      return this.lingers(pod) ? undefined : this.finish(pod).then(() => (life.retryAt = Infinity));
    const fate =
      this.fate(pod) ??
      (probeCpus(pod) ? { status: probeStatus(pod, this.kubelets.configs.get(node) ?? ALIGNED) } : 'run');
    if (fate === 'hold') return undefined;
    if (life.fate !== JSON.stringify(fate))
      return this.start(pod, node, fate, life).then(() => (life.fate = JSON.stringify(fate)));
    if (fate !== 'run' || Date.now() < life.dueAt) return undefined;
    if (life.lease) return this.elect(pod, life, life.lease);
    if (!life.started) return undefined;
    const [period, pinned] = [nfdPeriodMs(pod), this.pinned.get(node) ?? 0];
    const changed = pinned !== (life.pinned ?? 0);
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
  private async elect(pod: Pod, life: Life, lease: Ref): Promise<void> {
    const runs = (name: string) =>
      [...this.pods.values()].some((each) => each.metadata.name === name && !isTerminating(each));
    life.dueAt = Date.now() + ELECTION_MS;
    const leads = await ifAllowed(contend(await this.accountOf(pod), pod, lease, runs));
    if (life.leads && !leads.known)
      await this.setPodStatus(pod, { conditions: [{ type: 'Ready', status: 'False' }] });
    life.leads = valueOr(leads, false);
  }

  private async finish(pod: Pod): Promise<unknown> {
    const body = { gracePeriodSeconds: 0, preconditions: { uid: pod.metadata.uid } };
    return this.plane.api.send({
      method: 'DELETE',
      path: await this.pathOf(pod),
      action: 'finish a pod',
      body,
    });
  }

  private async scan(pod: Pod, life: Life): Promise<void> {
    if (!life.started) return;
    const { node, kubelet } = life.started;
    const pinned = kubelet.cpuManagerPolicy === 'static' ? (this.pinned.get(node.metadata.name) ?? 0) : 0;
    await publishTopology(await this.accountOf(pod), pod, node, kubelet, pinned);
    [life.pinned, life.scannedAt] = [pinned, Date.now()];
  }

  private async start(pod: Pod, nodeName: string, fate: Exclude<Fate, 'hold'>, life: Life): Promise<void> {
    const { api } = this.plane;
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
        await api.send({
          method: 'POST',
          path: await api.pathOf(EVENT, namespace),
          action: 'record an event',
          body,
        });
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
      life.started ??= { node, kubelet: this.kubelets.configs.get(nodeName) ?? ALIGNED };
      // RTE writes before it turns Ready, and NFD only a whole period after.
      const period = nfdPeriodMs(pod);
      if (period === undefined) await this.scan(pod, life);
      life.dueAt = Date.now() + (period ?? 1000);
    }
    if (fate === 'run' && programOf(pod) === 'kube-scheduler') life.lease = await leaseOf(api, pod);
    if (fate === 'run' && pod.spec?.readinessGates) {
      // RTE sets its gates by reading and updating its own pod.
      const own = await this.accountOf(pod);
      const live = await own.read<Pod>(await this.pathOf(pod), 'read its pod');
      const gates = pod.spec.readinessGates.map(({ conditionType }) => holds(conditionType));
      const conditions = [
        ...(live.status?.conditions ?? []).filter(({ type }) => !gates.some((gate) => gate.type === type)),
        ...gates,
      ];
      await own.send({
        method: 'PUT',
        path: `${await this.pathOf(pod)}/status`,
        action: 'set its gates',
        body: { ...live, status: { ...live.status, conditions } },
      });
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
    await this.plane.api.send({
      method: 'PATCH',
      path: `${await this.pathOf(pod)}/status`,
      action: 'set status',
      contentType: MERGE,
      body,
    });
  }

  private pathOf({ metadata }: Pod): Promise<string> {
    return this.plane.api.pathOf(POD, metadata.namespace, metadata.name);
  }

  /** One token for all pods of a workload. */
  private accountOf(pod: Pod): Promise<Api> {
    const key = controllerOf(pod)?.uid ?? pod.metadata.uid ?? '';
    const request = async () => {
      const { api } = this.plane;
      const path = `${await api.pathOf(SERVICE_ACCOUNT, pod.metadata.namespace, pod.spec?.serviceAccountName)}/token`;
      const { status } = await api.send<{ status: { token: string } }>({
        method: 'POST',
        path,
        action: 'get a token',
        body: { spec: { expirationSeconds: 86_400 } },
      });
      return this.plane.connect(status.token);
    };
    const account = this.accounts.get(key) ?? request();
    this.accounts.set(key, account);
    account.catch(() => this.accounts.delete(key));
    return account;
  }
}
