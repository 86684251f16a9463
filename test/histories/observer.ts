import { setTimeout as sleep } from 'node:timers/promises';
import type { V1DeploymentStatus } from '@kubernetes/client-node';
import type { ObjectsApi } from './objects-api.js';
import type { Write } from './run.js';
import {
  type DaemonSet,
  failingImageOf,
  isListed,
  isOnTrial,
  isReady,
  isRefused,
  type Item,
  madeFor,
  nameOf,
  type Pod,
  selects,
  type State,
  templateOf,
} from './state.js';

export const ROUTING_KINDS = ['MutatingAdmissionPolicy', 'MutatingAdmissionPolicyBinding'];
export const ROUTING_VERSION = 'admissionregistration.k8s.io/v1beta1';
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
  [ROUTING_VERSION]: ROUTING_KINDS,
};
const AUTOMATIC = /^(default|kube-.*|extension-apiserver-authentication)$/;
/** The path of an object, without its subresource and its query. */
const OBJECT_PATH = /^\/(api|apis\/[^/]+)\/[^/]+(\/namespaces\/[^/]+(?=\/))?\/[^/?]+(\/[^/?]+)?/;
/** How long the pods get to follow a change. An install that an accident broke may never get there. */
const PATIENCE_MS = 3000;
const POLL_MS = 50;

/** Whether `holds` became true in time. */
export async function within(patienceMs: number, holds: () => Promise<boolean>): Promise<boolean> {
  for (const end = Date.now() + patienceMs; Date.now() < end;) {
    if (await holds()) return true;
    await sleep(POLL_MS);
  }
  return false;
}

/** Reads the cluster for the oracle. */
export class Observer {
  /** The DaemonSets that accidents deleted. */
  deleted: Item[] = [];

  constructor(readonly api: ObjectsApi) {}

  topologies(): Promise<Item[]> {
    return this.api.list('topology.node.k8s.io/v1alpha2', 'NodeResourceTopology');
  }

  pods(): Promise<Pod[]> {
    return this.api.list<Pod>('v1', 'Pod');
  }

  async read(): Promise<State> {
    const lists = Object.entries(KINDS).flatMap(([apiVersion, kinds]) =>
      kinds.map((kind) => this.api.list(apiVersion, kind)),
    );
    const [nodes, topologies, pods, ...found] = await Promise.all([
      this.api.list('v1', 'Node'),
      this.topologies(),
      this.pods(),
      ...lists,
    ]);
    const objects = found
      .flat()
      .filter(({ metadata }) => !AUTOMATIC.test(metadata.name) && !metadata.deletionTimestamp);
    const names = new Set(objects.map(nameOf));
    this.deleted = this.deleted.filter((each) => !names.has(nameOf(each)) && isListed(each, objects));
    return { nodes, topologies, pods, objects, broken: this.deleted };
  }

  /** Reads what a request is about to change. It must be called before the request reaches the API server. */
  async witness({ method, path, body }: Record<'method' | 'path' | 'body', string>): Promise<Write> {
    const [objectPath = path, , , name] = OBJECT_PATH.exec(path) ?? [];
    const creates = method === 'POST' && !name;
    const live = creates ? undefined : await this.api.transport.find<Item>(objectPath);
    const content = JSON.parse(body || '{}') as Partial<Item>;
    const sent = content.kind && content.metadata ? (content as Item) : undefined;
    // The deletion of a whole collection finds a list, which has no name.
    if (live && !name) return { method, live: { ...live, metadata: { name: path } } };
    if (sent?.kind !== 'MutatingAdmissionPolicy') return { method, live, sent };
    const schedulerWasReady = (await this.pods()).some((pod) => madeFor(pod) === 'scheduler' && isReady(pod));
    return { method, live, sent, schedulerWasReady };
  }

  /** Waits until the stack's pods are where their workloads want them and, if `published`, have written. */
  async settle(published: boolean): Promise<void> {
    const { api } = this;
    // A deleted CRD first takes its objects with it.
    await within(10_000, async () => {
      const definitions = await api.list('apiextensions.k8s.io/v1', 'CustomResourceDefinition');
      return !definitions.some(({ metadata }) => metadata.deletionTimestamp);
    });
    const [nodes, accounts, configMaps] = await Promise.all([
      api.list('v1', 'Node'),
      api.list('v1', 'ServiceAccount'),
      api.list('v1', 'ConfigMap'),
    ]);
    const getsPods = (workload: Item) =>
      !isRefused(workload, configMaps) &&
      accounts.some(
        ({ metadata }) =>
          metadata.namespace === workload.metadata.namespace &&
          metadata.name === templateOf(workload)?.spec?.serviceAccountName,
      );
    const hasRolled = (
      deployment: Item & { status?: Pick<V1DeploymentStatus, keyof V1DeploymentStatus> },
    ) => {
      const { observedGeneration, updatedReplicas, replicas, readyReplicas } = deployment.status ?? {};
      if (observedGeneration !== deployment.metadata.generation) return false;
      if (!getsPods(deployment)) return true;
      return failingImageOf(deployment)
        ? !!updatedReplicas
        : [updatedReplicas, replicas, readyReplicas].every((count) => count === 1);
    };
    await within(PATIENCE_MS, async () => {
      const [daemonSets, deployments, pods, topologies] = await Promise.all([
        api.list<DaemonSet>('apps/v1', 'DaemonSet'),
        api.list('apps/v1', 'Deployment'),
        this.pods(),
        published ? this.topologies() : [],
      ]);
      const sets = daemonSets.filter(madeFor);
      const wanted = sets.flatMap((set) =>
        nodes.filter((node) => selects(set, node)).map((node) => ({ set, node })),
      );
      type Place = (typeof wanted)[number];
      const fills = ({ metadata, spec }: Pod, { set, node }: Place) =>
        metadata.ownerReferences?.[0]?.uid === set.metadata.uid &&
        !metadata.deletionTimestamp &&
        spec?.nodeName === node.metadata.name;
      const isCurrent = (set: DaemonSet) =>
        set.status?.observedGeneration === set.metadata.generation &&
        (isOnTrial(set) || (set.status?.updatedNumberScheduled ?? 0) === set.status?.currentNumberScheduled);
      const hasWritten = ({ set, node }: Place) => {
        const owner = madeFor(set) === 'nfd' ? set.metadata.namespace : node.metadata.name;
        return topologies.some(
          ({ metadata }) =>
            metadata.name === node.metadata.name && metadata.ownerReferences?.[0]?.name === owner,
        );
      };
      const isServed = (place: Place) => {
        const pod = pods.find((each) => fills(each, place));
        if (!pod) return !getsPods(place.set);
        return !published || failingImageOf(pod) !== undefined || hasWritten(place);
      };
      const updaters = pods.filter(
        (pod) => madeFor(pod) && pod.metadata.ownerReferences?.[0]?.kind === 'DaemonSet',
      );
      return (
        deployments.every(hasRolled) &&
        sets.every(isCurrent) &&
        updaters.every((pod) => wanted.some((place) => fills(pod, place))) &&
        wanted.every(isServed)
      );
    });
  }
}
