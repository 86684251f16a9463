import { groupKind, groupOf, type Kind, type KubeObject } from './objects.js';
import type { Crd, Workload } from './types.js';

/** A kind, and where the API server keeps it. */
export interface Resource extends Kind {
  readonly plural: string;
  readonly namespaced: boolean;
}

const known = new Map<string, Resource>();

function resource(
  apiVersion: string,
  kind: string,
  plural: string,
  scope: 'namespaced' | 'cluster',
): Resource {
  const entry = { apiVersion, kind, plural, namespaced: scope === 'namespaced' };
  known.set(`${apiVersion}/${kind}`, entry);
  return entry;
}

// The kinds that tasd itself uses, which saves a round of discovery on every run.
const RBAC = 'rbac.authorization.k8s.io/v1';
const MACHINES = 'machineconfiguration.openshift.io/v1';
export const CONFIG_MAP = resource('v1', 'ConfigMap', 'configmaps', 'namespaced');
export const EVENT = resource('v1', 'Event', 'events', 'namespaced');
export const NAMESPACE = resource('v1', 'Namespace', 'namespaces', 'cluster');
export const NODE = resource('v1', 'Node', 'nodes', 'cluster');
export const POD = resource('v1', 'Pod', 'pods', 'namespaced');
export const QUOTA = resource('v1', 'ResourceQuota', 'resourcequotas', 'namespaced');
export const SERVICE = resource('v1', 'Service', 'services', 'namespaced');
export const SERVICE_ACCOUNT = resource('v1', 'ServiceAccount', 'serviceaccounts', 'namespaced');
export const DAEMON_SET = resource('apps/v1', 'DaemonSet', 'daemonsets', 'namespaced');
export const DEPLOYMENT = resource('apps/v1', 'Deployment', 'deployments', 'namespaced');
export const STATEFUL_SET = resource('apps/v1', 'StatefulSet', 'statefulsets', 'namespaced');
export const JOB = resource('batch/v1', 'Job', 'jobs', 'namespaced');
export const CRON_JOB = resource('batch/v1', 'CronJob', 'cronjobs', 'namespaced');
export const AUTOSCALER = resource(
  'autoscaling/v2',
  'HorizontalPodAutoscaler',
  'horizontalpodautoscalers',
  'namespaced',
);
export const CLUSTER_ROLE = resource(RBAC, 'ClusterRole', 'clusterroles', 'cluster');
export const CLUSTER_ROLE_BINDING = resource(RBAC, 'ClusterRoleBinding', 'clusterrolebindings', 'cluster');
export const ROLE = resource(RBAC, 'Role', 'roles', 'namespaced');
export const ROLE_BINDING = resource(RBAC, 'RoleBinding', 'rolebindings', 'namespaced');
export const CRD = resource(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
  'customresourcedefinitions',
  'cluster',
);
export const ENDPOINT_SLICE = resource(
  'discovery.k8s.io/v1',
  'EndpointSlice',
  'endpointslices',
  'namespaced',
);
export const LEASE = resource('coordination.k8s.io/v1', 'Lease', 'leases', 'namespaced');
export const NETWORK_POLICY = resource(
  'networking.k8s.io/v1',
  'NetworkPolicy',
  'networkpolicies',
  'namespaced',
);
export const RUNTIME_CLASS = resource('node.k8s.io/v1', 'RuntimeClass', 'runtimeclasses', 'cluster');
export const TOPOLOGY = resource(
  'topology.node.k8s.io/v1alpha2',
  'NodeResourceTopology',
  'noderesourcetopologies',
  'cluster',
);
export const CLUSTER_VERSION = resource(
  'config.openshift.io/v1',
  'ClusterVersion',
  'clusterversions',
  'cluster',
);
export const CLUSTER_OPERATOR = resource(
  'config.openshift.io/v1',
  'ClusterOperator',
  'clusteroperators',
  'cluster',
);
export const INFRASTRUCTURE = resource(
  'config.openshift.io/v1',
  'Infrastructure',
  'infrastructures',
  'cluster',
);
export const SCC = resource(
  'security.openshift.io/v1',
  'SecurityContextConstraints',
  'securitycontextconstraints',
  'cluster',
);
export const MACHINE_CONFIG = resource(MACHINES, 'MachineConfig', 'machineconfigs', 'cluster');
export const MACHINE_CONFIG_POOL = resource(MACHINES, 'MachineConfigPool', 'machineconfigpools', 'cluster');

const OTHER_CLUSTER_KINDS =
  /^(APIService|CSIDriver|DeviceClass|FlowSchema|IngressClass|PersistentVolume|PriorityClass|PriorityLevelConfiguration|StorageClass|(Mutating|Validating)(WebhookConfiguration|AdmissionPolicy(Binding)?)|Cluster[A-Z]\w*)$/;

export function knownResource({ apiVersion, kind }: Kind): Resource | undefined {
  return known.get(`${apiVersion}/${kind}`);
}

/** The scope of a kind when there is no cluster to ask. */
export function guessNamespaced(kind: Kind): boolean {
  return knownResource(kind)?.namespaced ?? !OTHER_CLUSTER_KINDS.test(kind.kind);
}

export function is(subject: Kind, ...kinds: Kind[]): boolean {
  return kinds.some((kind) => kind.kind === subject.kind && groupKind(kind) === groupKind(subject));
}

export function isWorkload(object: KubeObject): object is Workload {
  return is(object, DAEMON_SET, DEPLOYMENT, STATEFUL_SET);
}

/** Whether objects of this kind run pods, or are one. */
export function runsPods(kind: Kind): boolean {
  return (
    is(kind, DAEMON_SET, DEPLOYMENT, STATEFUL_SET, JOB, CRON_JOB, POD) ||
    groupKind(kind) === 'ReplicaSet.apps'
  );
}

/** The resource that `object` defines for `kind`, if it is that kind's CRD. */
export function definedBy(object: KubeObject, kind: Kind): Resource | undefined {
  if (!is(object, CRD)) return undefined;
  const spec = object.spec as Partial<Crd['spec']> | undefined;
  if (spec?.group !== groupOf(kind) || spec.names?.kind !== kind.kind) return undefined;
  return {
    apiVersion: kind.apiVersion,
    kind: kind.kind,
    plural: spec.names.plural,
    namespaced: spec.scope === 'Namespaced',
  };
}

/** Kubernetes makes these itself, so tasd neither makes nor labels them. */
export const SYSTEM_NAMESPACE = /^(default|kube-(system|public|node-lease))$/;
