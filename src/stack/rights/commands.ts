import { COMPONENT_NAMES } from '../components/registry.js';
import type { RunOptions, Spec } from '../config/spec.js';
import { escalationNeed, need, type Need } from '../../engine/plan/permissions.js';
import { inventoryObject } from '../../engine/state/inventory.js';
import { HOME } from '../../engine/state/ownership.js';
import {
  AUTOSCALER,
  CLUSTER_OPERATOR,
  CLUSTER_VERSION,
  CONFIG_MAP,
  CRD,
  CRON_JOB,
  DAEMON_SET,
  definedBy,
  DEPLOYMENT,
  ENDPOINT_SLICE,
  EVENT,
  INFRASTRUCTURE,
  is,
  isCustomResource,
  isWorkload,
  JOB,
  LEASE,
  MUTATING_POLICY,
  MUTATING_POLICY_BINDING,
  NAMESPACE,
  NODE,
  POD,
  QUOTA,
  REPLICA_SET,
  REPLICATION_CONTROLLER,
  runsPods,
  RUNTIME_CLASS,
  SECRET,
  SERVICE_ACCOUNT,
  TOPOLOGY,
  VOLUME,
  VOLUME_CLAIM,
  WORKLOADS,
} from '../../kube/kinds.js';
import type { Kind, KubeObject } from '../../kube/objects.js';
import { RESOURCE_SLICE } from '../../kubelet/hosts.js';
import { STACK_KINDS } from '../predecessor.js';
import { STRANDED_NEEDS } from '../../install/schedulers/stranded.js';
import { POOL_RECORD } from '../updaters/pool-record.js';
import { isUpdater } from '../updaters/recognise.js';
import {
  deployNeeds,
  historyNeeds,
  KUBELET_NEEDS,
  MAINTAIN_NEEDS,
  readNeeds,
  removalNeeds,
  SCHEDULER_NEEDS,
  verifyNeeds,
} from './permissions.js';

/** What a config's rights depend on. */
export interface Subject {
  readonly spec: Spec;
  readonly options: RunOptions;
  readonly components: readonly string[];
  readonly objects: readonly KubeObject[];
  readonly skipKubelets?: boolean;
}

/** The rights that one command needs. Its descriptor names this rule. */
export type Rights = (subject: Subject) => Need[];

const EVERY_KIND = { apiVersion: '*/*', kind: '*' };

const INVENTORIES = [...COMPONENT_NAMES.map(inventoryObject), POOL_RECORD].map((each) => need('get', each));
const PLATFORM = [need('list', CLUSTER_VERSION), need('get', INFRASTRUCTURE), need('get', CLUSTER_OPERATOR)];
const ZONES = [NODE, TOPOLOGY, DAEMON_SET].map((kind) => need('list', kind));
const FIX_CHECKS = [need('list', RESOURCE_SLICE), need('list', TOPOLOGY)];
const watching = (...kinds: Kind[]) => kinds.map((kind) => need('list watch', kind));

/** An adoption previews each object as a replacement, looks for what the old install left, and for Helm's records. */
function adoptionNeeds({ options: { deploy, takeOwnership }, objects }: Subject): Need[] {
  if (!deploy.adopt && !takeOwnership) return [];
  const kinds = [...STACK_KINDS, ...(takeOwnership ? [SECRET] : [])];
  return [...objects.map((object) => need('update', object)), ...kinds.map((kind) => need('get list', kind))];
}

/** The permission check's own needs, and the optional ones without which a run would warn. */
export function deployRights(subject: Subject, verbs = 'list watch delete'): Need[] {
  const { spec, options, components, objects } = subject;
  // A canary needs all that a wait does, and deletes pods.
  const widest = { ...options, deploy: { ...options.deploy, canary: '1' } };
  return [
    ...readNeeds(components, objects, spec),
    ...deployNeeds(widest, components, objects, undefined),
    ...objects.flatMap((object) => escalationNeed(object) ?? []),
    ...objects.map((object) => need(verbs, object)),
    ...(verbs.includes('delete') && objects.some(isUpdater) ? KUBELET_NEEDS : []),
    ...adoptionNeeds(subject),
    ...INVENTORIES,
    ...PLATFORM,
    ...(components.includes('scheduler') ? [...STRANDED_NEEDS, need('list', MUTATING_POLICY)] : []),
    ...objects
      .filter(isWorkload)
      .flatMap(({ metadata: { namespace } }) => [
        need('create', { ...POD, namespace }),
        need('list', { ...QUOTA, namespace }),
      ]),
    ...[VOLUME_CLAIM, VOLUME].map((kind) => need('list', kind)),
    // A custom resource is pruned only once tasd has seen all that it owns, and a CRD changed once it has seen its resources.
    ...(verbs.includes('delete') &&
    objects.some((each) => isCustomResource(each) || (is(each, CRD) && !definedBy(each, TOPOLOGY)))
      ? [need('list', EVERY_KIND)]
      : []),
    ...watching(NODE, DAEMON_SET, POD, EVENT, TOPOLOGY, LEASE),
    need('list', { ...ENDPOINT_SLICE, namespace: 'default' }),
    need('list', AUTOSCALER),
    need('get', NAMESPACE),
    ...(objects.some(isUpdater) ? [need('get patch delete', TOPOLOGY)] : []),
  ];
}

export function statusRights({ objects, skipKubelets }: Subject): Need[] {
  const kinds = [...STACK_KINDS.filter((kind) => !runsPods(kind)), DAEMON_SET, DEPLOYMENT];
  const extras = objects.filter((object) => !is(object, SECRET, ...kinds));
  return [
    ...[...kinds, LEASE, ...extras].map((each) => need('get', each)),
    ...ZONES,
    ...SCHEDULER_NEEDS,
    need('list', CRD),
    need('list', POD),
    need('list', SERVICE_ACCOUNT),
    ...(skipKubelets ? [] : KUBELET_NEEDS),
  ];
}

export function validateRights(subject: Subject): Need[] {
  return [
    ...deployRights(subject),
    ...KUBELET_NEEDS,
    ...FIX_CHECKS,
    need('list', DEPLOYMENT),
    need('list', SERVICE_ACCOUNT),
  ];
}

export const explainRights: Rights = () => [
  ...KUBELET_NEEDS,
  ...ZONES,
  ...SCHEDULER_NEEDS,
  need('get list', POD),
  need('get list', RUNTIME_CLASS),
  ...[...WORKLOADS, JOB, CRON_JOB].map((kind) => need('get', kind)),
];

/** The server authorises a dry run like a write. */
export const diffRights: Rights = (subject) =>
  deployRights(subject, 'get').map((each) => ({
    ...each,
    verbs: each.verbs.filter((verb) => verb !== 'delete'),
  }));

export const removeRights: Rights = (subject) => [
  ...removalNeeds(subject.options, subject.components, subject.objects),
  ...subject.components.map((name) => need('create patch', inventoryObject(name))),
  ...subject.objects.map((object) => need('watch', object)),
  ...watching(POD, LEASE),
  // An updater that stays may take over a node, whose object then loses the marks of the one that goes.
  ...(!subject.options.orphan && subject.objects.some(isUpdater) ? [need('get patch', TOPOLOGY)] : []),
  // Any write to a role needs the right to escalate. A namespace goes only once tasd has seen that nothing foreign is in it.
  ...(subject.options.orphan
    ? subject.objects.flatMap((object) => escalationNeed(object) ?? [])
    : [need('list', EVERY_KIND)]),
  need('get', CRD),
  // A fleet tells its clusters apart by this namespace.
  need('get', { ...NAMESPACE, name: 'kube-system' }),
];

export const verifyRights: Rights = ({ spec }) => [
  ...verifyNeeds(spec.scheduler.namespace),
  ...PLATFORM,
  ...watching(POD, TOPOLOGY, LEASE),
];

export const auditRights: Rights = () => [
  ...KUBELET_NEEDS,
  ...ZONES,
  ...SCHEDULER_NEEDS,
  ...INVENTORIES,
  ...[POD, ...WORKLOADS, JOB, CRON_JOB, REPLICA_SET, REPLICATION_CONTROLLER].map((kind) =>
    need('list', kind),
  ),
  ...[NAMESPACE, MUTATING_POLICY, MUTATING_POLICY_BINDING].map((kind) => need('list', kind)),
];

export const maintainRights: Rights = () => [
  ...MAINTAIN_NEEDS,
  ...PLATFORM,
  ...FIX_CHECKS,
  need('patch', TOPOLOGY),
  ...watching(NODE, POD, DAEMON_SET, DEPLOYMENT, TOPOLOGY, EVENT, LEASE),
];

export const snapshotRights: Rights = (subject) => [
  ...statusRights(subject),
  ...explainRights(subject),
  ...auditRights(subject),
  ...PLATFORM,
  ...FIX_CHECKS,
];

export const topologyRights: Rights = () => [...ZONES, ...INVENTORIES];

export const historyRights: Rights = () => [need('get', { ...CONFIG_MAP, namespace: HOME })];

export const configRights: Rights = () => historyNeeds('get list');

export const detectRights: Rights = () => [...PLATFORM, need('list', NODE)];

export const initRights: Rights = () => [
  ...PLATFORM,
  ...INVENTORIES,
  ...KUBELET_NEEDS,
  need('list', NODE),
  need('list', DAEMON_SET),
];
