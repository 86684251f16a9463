import { Client } from '../cluster/client.js';
import { Cluster } from '../cluster/cluster.js';
import { ControlPlane, WITH_MUTATING_POLICIES } from '../cluster/control-plane.js';
import type { Pod } from '../cluster/models.js';
import type { Fate } from '../cluster/nodes.js';
import { eventually } from '../cluster/processes.js';
import { Relay } from '../cluster/relay.js';
import { Baseline, flushNamespaces } from '../cluster/reset.js';
import { cause, removeNode } from './accidents.js';
import { Driver } from './driver.js';
import { NODES } from './moves.js';
import { ObjectsApi } from './objects-api.js';
import { Observer, ROUTING_KINDS, ROUTING_VERSION } from './observer.js';
import { ADMISSION_POLICY, OLD_VOLUME } from './other-tools.js';
import type { Run } from './run.js';
import { FAILING_REGISTRY, hasLostItsOwners, type Item, type State } from './state.js';
import type { Accident, Command } from './steps.js';

const LOCK = {
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  metadata: { namespace: 'kube-system', name: 'tasd-lock' },
};
const TIDY_MS = 250;

/** A failing image gets a status that will not pass, so no wait sits out its deadline. */
function fateOf({ spec }: Pod): Fate | undefined {
  const { name = '', image } = spec?.containers[0] ?? {};
  if (!image?.startsWith(FAILING_REGISTRY)) return undefined;
  const state = { waiting: { reason: 'InvalidImageName' } };
  const container = { name, image, imageID: '', ready: false, restartCount: 0, state };
  return { status: { phase: 'Pending', containerStatuses: [container] } };
}

/** A cluster that histories are played on, one after the other. */
export class Stage {
  readonly driver: Driver;
  private readonly observer: Observer;
  private readonly admin: Client;
  private readonly api: ObjectsApi;

  private constructor(
    private readonly cluster: Cluster,
    private readonly baseline: Baseline,
    private readonly relay: Relay,
  ) {
    const { plane, nodes } = cluster;
    this.admin = new Client(plane, plane.tokens.admin);
    this.api = new ObjectsApi(this.admin);
    this.observer = new Observer(this.api);
    this.driver = new Driver(relay, this.observer);
    const isDown = (node = '') => nodes.all.get(node)?.status?.conditions?.[0]?.status === 'Unknown';
    nodes.fate = (pod) => (isDown(pod.spec?.nodeName) ? 'hold' : fateOf(pod));
  }

  /** Starts a control plane of its own, because routing needs a feature gate. */
  static async open(): Promise<Stage> {
    const cluster = new Cluster(
      await ControlPlane.start(() => WITH_MUTATING_POLICIES, { namespaceController: false }),
    );
    const stage = new Stage(cluster, await Baseline.take(cluster.api), await Relay.start(cluster.plane));
    for (const item of [...ADMISSION_POLICY, OLD_VOLUME]) await stage.api.create(item);
    return stage;
  }

  /** Leaves only the component `api`, because the API server holds back a new CRD for seconds. */
  async reset(): Promise<State> {
    const { api, observer } = this;
    observer.deleted = [];
    const unknownToBaseline = await Promise.all([
      api.list('v1', 'PersistentVolumeClaim'),
      ...ROUTING_KINDS.map((kind) => api.list(ROUTING_VERSION, kind)),
    ]);
    await Promise.all(unknownToBaseline.flat().map((item) => api.delete(item)));
    await this.tidy();
    await this.baseline.restore(({ metadata }) => metadata.labels?.['app.kubernetes.io/component'] === 'api');
    for (const { metadata } of await api.list('v1', 'Node')) await removeNode(observer, metadata.name);
    for (const [name, pool] of Object.entries(NODES))
      await this.cluster.nodes.add(name, { labels: pool ? { pool } : {} });
    await eventually(() => this.cluster.nodes.pods.size === 0);
    return this.rest(false);
  }

  /** Runs a command, and reads the cluster once it has come to rest. */
  async run(command: Command, before: State): Promise<Omit<Run, 'past'>> {
    const { doubled } = this.cluster.nodes;
    doubled.clear();
    let tidying = Promise.resolve();
    const timer = setInterval(() => {
      tidying = tidying.then(() => this.tidy());
    }, TIDY_MS);
    const { result, writes } = await this.driver.run(command).finally(() => clearInterval(timer));
    await tidying;
    // The lock of a killed run would expire, but only after seconds.
    if (result.outcome === 'stopped') await this.api.delete(LOCK);
    // If no request that writes has passed the relay, there is nothing new to read.
    const wrote = this.relay.writes.some(({ path }) => !path.includes('/leases'));
    const after = wrote ? await this.rest(result.outcome === 'done') : before;
    return { command, result, before, after, writes, doubled: [...doubled] };
  }

  /** Causes an accident. Undefined if the cluster has nothing that it could hit. */
  async suffer(accident: Accident, state: State): Promise<{ line: string; after: State } | undefined> {
    const line = await cause(accident, { observer: this.observer, machines: this.cluster.nodes, state });
    return line ? { line, after: await this.rest(/^(relabel|join)$/.test(accident.accident)) } : undefined;
  }

  async close(): Promise<void> {
    this.relay.close();
    this.admin.close();
    await this.cluster.stop();
  }

  /** Does the garbage collector's work before it reads, so that no loss shows only after a later step. */
  private async rest(published: boolean): Promise<State> {
    await this.observer.settle(published);
    for (;;) {
      await this.tidy();
      const state = await this.observer.read();
      const { nodes, objects, topologies } = state;
      const garbage = [...objects, ...topologies].filter((each) =>
        hasLostItsOwners(each, [...nodes, ...objects]),
      );
      if (garbage.length === 0) return state;
      await Promise.all(garbage.map((each) => this.api.delete(each)));
    }
  }

  private async bind(volume: Item): Promise<void> {
    if ((volume.status as { phase?: string }).phase === 'Bound') return;
    await this.api.merge(volume, { status: { phase: 'Bound' } }, { subresource: '/status' });
  }

  /** Does at once what the controllers would do in their own time: it binds and ends volumes, and ends namespaces. */
  private async tidy(): Promise<void> {
    const { api } = this;
    const [namespaces, volumes] = await Promise.all([
      api.list('v1', 'Namespace'),
      api.list('v1', 'PersistentVolumeClaim'),
    ]);
    const ending = namespaces.filter(({ metadata }) => metadata.deletionTimestamp);
    for (const volume of volumes) {
      const { deletionTimestamp, namespace } = volume.metadata;
      if (!deletionTimestamp && !ending.some(({ metadata }) => metadata.name === namespace)) {
        await this.bind(volume);
        continue;
      }
      await api.delete(volume);
      await api.merge(volume, { metadata: { finalizers: null } });
    }
    if (ending.length > 0) await flushNamespaces(this.cluster.api);
  }
}
