import deployment from '../../manifests/scheduler/deployment.yaml';
import leaderElection from '../../manifests/scheduler/leader-election.yaml';
import namespace from '../../manifests/scheduler/namespace.yaml';
import rbac from '../../manifests/scheduler/rbac.yaml';
import { usageError } from '../base/problem.js';
import { toYaml } from '../base/yaml.js';
import { scales } from '../engine/plan/replicas.js';
import { isControlPlane, isWindows } from '../kube/nodes.js';
import type { KubeObject } from '../kube/objects.js';
import type { Role } from '../kube/types.js';
import { builtFrom, NEWEST_MINOR, versionOf } from './parts/images.js';
import { DEFAULT_LEASE, type LeaseName, schedulerConfiguration } from './parts/scheduler-configuration.js';
import { companions, type Inputs, load, WorkloadDraft } from './parts/workload.js';

const SECURE_PORT = 10259;
const READYZ_MINOR = 31;
/** The first minor whose scheduler uses each resource. */
const RIGHTS_SINCE: Record<string, number> = {
  volumeattachments: 32,
  resourceclaims: 34,
  'pods/finalizers': 34,
  'resourceclaims/binding': 35,
};

function replicasOf({ config, facts, warn }: Inputs): number {
  if (config.scheduler.replicas >= 0) return config.scheduler.replicas;
  if (!facts.nodes)
    throw usageError(
      'Without a cluster, tasd cannot count the control-plane nodes.',
      'Give --replicas a number above 0.',
    );
  const count = facts.nodes.filter(isControlPlane).length;
  if (count === 0) warn('The cluster shows no control-plane node, so the scheduler gets one replica.');
  return Math.max(count, 1);
}

function place({ pod }: WorkloadDraft, { config, facts }: Inputs): void {
  if (facts.nodes?.some(isWindows)) pod.nodeSelector = { 'kubernetes.io/os': 'linux', ...pod.nodeSelector };
  const { controlPlane, tolerations } = config.scheduler;
  const terms =
    pod.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution?.map(
      ({ preference }) => preference,
    ) ?? [];
  const required = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: terms } };
  if (controlPlane !== 'preferred')
    pod.affinity = { ...pod.affinity, nodeAffinity: controlPlane === 'required' ? required : undefined };
  if (controlPlane === 'ignored') pod.tolerations = tolerations.length > 0 ? tolerations : undefined;
}

function leaseObjects(lease: LeaseName, ownNamespace: string): KubeObject[] {
  const objects = load<Role>(leaderElection, ownNamespace);
  for (const object of objects) {
    object.metadata.namespace = lease.namespace;
    for (const rule of object.rules ?? []) rule.resourceNames &&= [lease.name];
  }
  return objects;
}

export function schedulerObjects(inputs: Inputs, extras: readonly KubeObject[]): KubeObject[] {
  const { config, facts, warn } = inputs;
  const settings = config.scheduler;
  const draft = new WorkloadDraft(deployment, 'scheduler', inputs);
  const { container, workload } = draft;
  const minor = builtFrom(container.image ?? '') ?? Math.min(facts.platform.minor, NEWEST_MINOR);
  if (minor > facts.platform.minor)
    warn(
      `The scheduler ${container.image ?? ''} is newer than the cluster (1.${facts.platform.minor}), and may never turn ready.`,
    );
  // This one release keeps its binary elsewhere.
  if (versionOf(container.image ?? '') === 'v0.29.7') container.command = ['/kube-scheduler'];

  const replicas = replicasOf(inputs);
  const autoscaled = extras.some((extra) => scales(extra, workload));
  workload.spec.replicas = autoscaled ? undefined : replicas;
  draft.addArgs(`-v=${settings.verbose}`);
  place(draft, inputs);
  for (const probe of minor < READYZ_MINOR ? [container.livenessProbe, container.readinessProbe] : []) {
    if (probe?.httpGet) probe.httpGet.path = '/healthz';
  }
  // OpenShift assigns the user itself, and refuses a pod that names one.
  if (facts.distribution === 'openshift') delete container.securityContext?.runAsUser;

  const objects = load<Role>([...namespace, ...rbac], settings.namespace);
  for (const object of objects) {
    object.rules &&= object.rules.filter(({ resources = [] }) =>
      resources.every((resource) => minor >= (RIGHTS_SINCE[resource] ?? 0)),
    );
  }
  const [name = DEFAULT_LEASE, leaseNamespace = settings.namespace] =
    settings.lease?.split('/').reverse() ?? [];
  const multiplies = autoscaled || facts.autoscalers?.some((autoscaler) => scales(autoscaler, workload));
  const lease = replicas > 1 || multiplies ? { namespace: leaseNamespace, name } : undefined;
  return [
    ...objects,
    ...(lease ? leaseObjects(lease, settings.namespace) : []),
    draft.configMap('scheduler-config', {
      'scheduler-config.yaml': toYaml(schedulerConfiguration(inputs, minor, lease)),
    }),
    ...companions('scheduler', inputs, { metrics: SECURE_PORT }),
    workload,
  ];
}
