import { Client, hasStatus } from '../cluster/client.js';
import type { Cluster } from '../cluster/cluster.js';
import { eventually } from '../cluster/processes.js';
import { Relay } from '../cluster/relay.js';
import { type Baseline, flushNamespaces } from '../cluster/reset.js';
import { mergeInto } from './accidents.js';
import { Driver } from './driver.js';
import { NODES } from './generate.js';
import type { Run } from './invariants.js';
import { Observer, unlessMissing } from './observer.js';
import type { Item, State } from './state.js';
import type { Command } from './steps.js';

const LOCK = {
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  metadata: { namespace: 'kube-system', name: 'tasd-lock' },
};
const TIDY_MS = 1000;

/** A cluster that histories are played on, one after the other. */
export class Stage {
  readonly driver: Driver;
  readonly observer: Observer;
  private readonly admin: Client;

  private constructor(
    private readonly cluster: Cluster,
    private readonly baseline: Baseline,
    private readonly relay: Relay,
  ) {
    this.admin = new Client(cluster.plane, cluster.plane.tokens.admin);
    this.driver = new Driver(relay);
    this.observer = new Observer(cluster.plane.kubeconfig);
  }

  static async open(cluster: Cluster, baseline: Baseline): Promise<Stage> {
    for (const name of Object.keys(NODES)) await cluster.nodes.add(name);
    return new Stage(cluster, baseline, await Relay.start(cluster.plane));
  }

  /** Leaves only the component `api`, because the API server holds back a new CRD for seconds. */
  async reset(): Promise<void> {
    const { observer } = this;
    observer.deleted = [];
    for (const volume of await observer.list('v1', 'PersistentVolumeClaim'))
      await observer.api.delete(volume).catch(unlessMissing);
    await this.tidy();
    await this.baseline.restore(({ metadata }) => metadata.labels?.['app.kubernetes.io/component'] === 'api');
    for (const node of await observer.list('v1', 'Node'))
      await mergeInto(observer, node, {
        metadata: { labels: { pool: NODES[node.metadata.name as keyof typeof NODES] } },
      });
    await eventually(() => this.cluster.nodes.pods.size === 0);
  }

  /** Runs a command, and reads the cluster once it has come to rest. */
  async run(command: Command, before: State): Promise<Run> {
    const { doubled } = this.cluster.nodes;
    doubled.clear();
    let tidying = Promise.resolve();
    const timer = setInterval(() => {
      tidying = tidying.then(() => this.tidy());
    }, TIDY_MS);
    const result = await this.driver.run(command).finally(() => clearInterval(timer));
    await tidying;
    // The lock of a killed run would expire, but only after seconds.
    if (result.outcome === 'stopped') await this.observer.api.delete(LOCK).catch(unlessMissing);
    // No request that writes has passed the relay, so there is nothing new to read.
    const wrote = this.relay.writes.some(({ path }) => !path.includes('/leases'));
    const after = wrote ? await this.rest(result.outcome === 'done') : before;
    return { command, result, before, after, doubled: [...doubled] };
  }

  async rest(published: boolean): Promise<State> {
    await this.observer.settle(published);
    await this.tidy();
    return this.observer.read();
  }

  close(): void {
    this.relay.close();
    this.admin.close();
    this.observer.close();
  }

  private async bind({ metadata: { namespace = '', name }, status }: Item): Promise<void> {
    if ((status as { phase?: string }).phase === 'Bound') return;
    const path = `/api/v1/namespaces/${namespace}/persistentvolumeclaims/${name}/status`;
    await this.admin.send('PATCH', path, { status: { phase: 'Bound' } }).catch((error: unknown) => {
      if (!hasStatus(error, 404)) throw error;
    });
  }

  /** Does at once what the controllers would do in their own time: it binds and ends volumes, and ends namespaces with their NRTs. */
  private async tidy(): Promise<void> {
    const { observer } = this;
    const [namespaces, volumes] = await Promise.all([
      observer.list('v1', 'Namespace'),
      observer.list('v1', 'PersistentVolumeClaim'),
    ]);
    const ending = namespaces.filter(({ metadata }) => metadata.deletionTimestamp);
    for (const volume of volumes) {
      const { deletionTimestamp, namespace } = volume.metadata;
      if (!deletionTimestamp && !ending.some(({ metadata }) => metadata.name === namespace)) {
        await this.bind(volume);
        continue;
      }
      await observer.api.delete(volume).catch(unlessMissing);
      await mergeInto(observer, volume, { metadata: { finalizers: null } });
    }
    if (ending.length === 0) return;
    await flushNamespaces(this.cluster.api);
    for (const topology of await observer.topologies())
      if (ending.some(({ metadata }) => metadata.uid === topology.metadata.ownerReferences?.[0]?.uid))
        await observer.api.delete(topology).catch(unlessMissing);
  }
}
