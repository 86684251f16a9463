import { Agent } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  ApiException,
  KubeConfig,
  KubernetesObjectApi,
  type RequestContext,
  type V1Pod,
} from '@kubernetes/client-node';
import { type DaemonSet, isListed, type Item, nameOf, selects, type State } from './state.js';

const KINDS = {
  v1: [
    'Namespace',
    'ConfigMap',
    'Secret',
    'ServiceAccount',
    'Service',
    'PersistentVolumeClaim',
    'ResourceQuota',
  ],
  'apps/v1': ['DaemonSet', 'Deployment'],
  'rbac.authorization.k8s.io/v1': ['ClusterRole', 'ClusterRoleBinding', 'Role', 'RoleBinding'],
  'networking.k8s.io/v1': ['NetworkPolicy'],
  'policy/v1': ['PodDisruptionBudget'],
  'apiextensions.k8s.io/v1': ['CustomResourceDefinition'],
};
const TOPOLOGY = ['topology.node.k8s.io/v1alpha2', 'NodeResourceTopology'] as const;
const NOT_BUILT_IN = '!kubernetes.io/bootstrapping';
const AUTOMATIC = /^(default|kube-.*|extension-apiserver-authentication)$/;
/** How long the pods get to follow a change. An install that an accident broke may never get there. */
const PATIENCE_MS = 3000;

/** client-node would open a TLS connection for each request. */
class KeptAlive extends KubeConfig {
  agent?: Agent;

  override async applySecurityAuthentication(context: RequestContext): Promise<void> {
    await super.applySecurityAuthentication(context);
    context.setAgent(
      (this.agent ??= new Agent({ ...(context.getAgent() as Agent).options, keepAlive: true })),
    );
  }
}

export function unlessMissing(error: unknown): undefined {
  if (error instanceof ApiException && error.code === 404) return undefined;
  throw error;
}

/** Reads the cluster for the oracle. */
export class Observer {
  readonly api: KubernetesObjectApi;
  /** The DaemonSets that accidents deleted. */
  deleted: Item[] = [];
  private readonly config = new KeptAlive();

  constructor(kubeconfig: string) {
    this.config.loadFromFile(kubeconfig);
    this.api = KubernetesObjectApi.makeApiClient(this.config);
  }

  async list<T extends Item = Item>(apiVersion: string, kind: string): Promise<T[]> {
    const _ = undefined;
    const list = await this.api.list<T>(apiVersion, kind, _, _, _, _, _, NOT_BUILT_IN).catch(unlessMissing);
    return (list?.items ?? []).map((item) => ({ ...item, apiVersion, kind }));
  }

  /** client-node cannot list a kind that its discovery lacks, so the CRD is looked up first. */
  async topologies(): Promise<Item[]> {
    return (await this.crds()).length > 0 ? this.list(...TOPOLOGY) : [];
  }

  async read(): Promise<State> {
    const lists = Object.entries(KINDS).flatMap(([apiVersion, kinds]) =>
      kinds.map((kind) => this.list(apiVersion, kind)),
    );
    const [nodes, topologies, ...found] = await Promise.all([
      this.list('v1', 'Node'),
      this.topologies(),
      ...lists,
    ]);
    const objects = found
      .flat()
      .filter(({ metadata }) => !AUTOMATIC.test(metadata.name) && !metadata.deletionTimestamp);
    const names = new Set(objects.map(nameOf));
    this.deleted = this.deleted.filter((each) => !names.has(nameOf(each)) && isListed(each, objects));
    return { nodes, topologies, objects, broken: this.deleted };
  }

  /** Waits until the updaters' pods are where their DaemonSets want them and, if `published`, have written. */
  async settle(published: boolean): Promise<void> {
    const nodes = await this.list('v1', 'Node');
    // A deleted CRD first takes its objects with it.
    for (
      let tries = 0;
      tries < 100 && (await this.crds()).some(({ metadata }) => metadata.deletionTimestamp);
      tries++
    )
      await sleep(100);
    const end = Date.now() + PATIENCE_MS;
    while (Date.now() < end) {
      const [daemonSets, pods, topologies] = await Promise.all([
        this.list<DaemonSet>('apps/v1', 'DaemonSet'),
        this.list<Item & V1Pod>('v1', 'Pod'),
        published ? this.topologies() : [],
      ]);
      const wanted = daemonSets.flatMap((set) =>
        nodes.filter((node) => selects(set, node)).map((node) => ({ set, node })),
      );
      const updaters = pods.filter(({ metadata }) => metadata.ownerReferences?.[0]?.kind === 'DaemonSet');
      const runs = ({ set, node }: (typeof wanted)[number]) =>
        updaters.some(
          ({ metadata, spec }) =>
            metadata.ownerReferences?.[0]?.uid === set.metadata.uid &&
            metadata.labels?.['pod-template-generation'] ===
              set.metadata.annotations?.['deprecated.daemonset.template.generation'] &&
            !metadata.deletionTimestamp &&
            spec?.nodeName === node.metadata.name,
        );
      const hasWritten = ({ set, node }: (typeof wanted)[number]) => {
        const owner = set.metadata.name.includes('nfd') ? set.metadata.namespace : node.metadata.name;
        return topologies.some(
          ({ metadata }) =>
            metadata.name === node.metadata.name && metadata.ownerReferences?.[0]?.name === owner,
        );
      };
      if (updaters.length === wanted.length && wanted.every(runs) && (!published || wanted.every(hasWritten)))
        return;
      await sleep(100);
    }
  }

  close(): void {
    this.config.agent?.destroy();
  }

  private crds(): Promise<Item[]> {
    return this.list('apiextensions.k8s.io/v1', 'CustomResourceDefinition');
  }
}
