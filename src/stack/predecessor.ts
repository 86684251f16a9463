import { all } from '../base/errors.js';
import type { Policy } from '../engine/plan/change.js';
import { readNamespaces } from '../engine/state/surroundings.js';

import type { Target } from '../engine/plan/gate.js';
import { binds, tierOf } from '../engine/plan/order.js';
import {
  ID_LABEL,
  isClaimedByTool,
  isRecreatedWithMarks,
  ORPHANED,
  OWNER,
} from '../engine/state/ownership.js';
import { type Api, FIELD_MANAGER } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import * as kinds from '../kube/kinds.js';
import { COMPONENT_LABEL, MANAGED_BY, NAME_LABEL, STACK_LABEL, STACK_NAME } from '../kube/labels.js';
import { keyOf, type Kind, type KubeObject, managersOf, type Ref, refOf } from '../kube/objects.js';
import type { Binding } from '../kube/types.js';
import { poolOf } from './components/parts/pool.js';
import { POLICY_SUFFIX } from './updaters/pool-members.js';
import { isPoolRecord } from './updaters/pool-record.js';

/** The kinds of tasd's own objects, and the kinds of pod controller that are common among extras. */
export const STACK_KINDS = [
  kinds.NAMESPACE,
  kinds.CRD,
  kinds.SERVICE_ACCOUNT,
  kinds.CLUSTER_ROLE,
  kinds.CLUSTER_ROLE_BINDING,
  kinds.ROLE,
  kinds.ROLE_BINDING,
  kinds.CONFIG_MAP,
  kinds.NETWORK_POLICY,
  kinds.SERVICE,
  kinds.QUOTA,
  ...kinds.WORKLOADS,
  kinds.JOB,
  kinds.CRON_JOB,
  kinds.SCC,
  kinds.MACHINE_CONFIG,
];

function refs(kindList: readonly Kind[], names: readonly string[], namespace?: string): Ref[] {
  return kindList.flatMap((kind) => names.map((name) => refOf({ ...kind, namespace, name })));
}

const CLUSTER_RBAC = [kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING];
const RTE = 'resource-topology-exporter';
const RTE_POLICIES = ['rte-default-deny-all', 'rte-egress-to-api-server', 'ingress-to-rte-metrics'];
const SCHEDULERS = ['topology-aware-scheduler', 'topology-aware-controller'];
const SCHEDULER_POLICIES = SCHEDULERS.flatMap((name) => [
  `${name}-default-deny-all`,
  `${name}-egress-to-api-server`,
]);
const BINDINGS = [
  'topology-aware-scheduler-as-kube-scheduler',
  'topology-aware-controller-as-kube-controller',
];

/**
 * The objects that tasd's predecessor, k8stopologyawareschedwg/deployer, installs for each component. Its namespace
 * node-feature-discovery and its PodGroup CRD are left out, since other software uses those names too.
 */
export const PREDECESSOR: Partial<Record<string, readonly Ref[]>> = {
  rte: [
    ...refs(CLUSTER_RBAC, ['rte']),
    ...refs([kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING], ['rte'], 'tas-topology-updater'),
    ...refs([kinds.CONFIG_MAP], ['rte-config'], 'tas-topology-updater'),
    ...refs([kinds.DAEMON_SET], [RTE], 'tas-topology-updater'),
    ...refs([kinds.NETWORK_POLICY], RTE_POLICIES, 'tas-topology-updater'),
    ...refs([kinds.SCC], [RTE, `${RTE}-v2`]),
    ...refs([kinds.MACHINE_CONFIG], [`50-${RTE}`]),
  ],
  nfd: [
    ...refs(CLUSTER_RBAC, ['nfd-topology-updater']),
    ...refs([kinds.SERVICE_ACCOUNT, kinds.DAEMON_SET], ['nfd-topology-updater'], 'node-feature-discovery'),
  ],
  scheduler: [
    ...refs(CLUSTER_RBAC, SCHEDULERS),
    ...refs([kinds.SERVICE_ACCOUNT, kinds.DEPLOYMENT], SCHEDULERS, 'tas-scheduler'),
    ...refs([kinds.CONFIG_MAP], ['scheduler-config'], 'tas-scheduler'),
    ...refs([kinds.ROLE, kinds.ROLE_BINDING], ['topology-aware-scheduler-leader-elect'], 'tas-scheduler'),
    ...refs([kinds.NETWORK_POLICY], SCHEDULER_POLICIES, 'tas-scheduler'),
    ...refs([kinds.ROLE_BINDING], BINDINGS, 'kube-system'),
  ],
};

const MANAGERS = /^deployer/;
const KUBECTL = /^kubectl(-client-side-apply|-create)?$/;
/** The predecessor's namespaces that no other software uses. */
const PREDECESSOR_NAMESPACES = ['tas-topology-updater', 'tas-scheduler'];

/** The names of each component's objects in "tasd render", without the suffix of a pool or of a topology policy. */
const RENDERED: Partial<Record<string, RegExp>> = {
  api: /^tasd-pools$/,
  rte: /^(rte|rte-config|(50-)?resource-topology-exporter(-metrics|-critical-pods|-v2)?)$/,
  nfd: /^(tas-nfd-config|(50-)?tas-nfd-topology-updater(-metrics|-critical-pods|-v2)?)$/,
  scheduler:
    /^(scheduler-config|topology-aware-scheduler(-metrics|-critical-pods|-leader-elect|-as-kube-scheduler)?)$/,
};

/** If the predecessor installs an object of this kind and name, all of its objects for that component. */
function siblingsOf(live: KubeObject): readonly Ref[] | undefined {
  return Object.values(PREDECESSOR).find((own) => own?.some((ref) => keyOf(ref) === keyOf(live)));
}

/** Whether a field manager of the object is the predecessor, or tasd after an adoption that was cut off or undone. */
function hasInstallersFields(live: KubeObject): boolean {
  return managersOf(live).some((name) => MANAGERS.test(name) || name === FIELD_MANAGER);
}

/** Whether the object has a render's label, and is no copy of an object that tasd owns. */
function hasRenderLabel(live: KubeObject): boolean {
  const { labels = {}, annotations = {} } = live.metadata;
  // Helm sets managed-by to its own name, so under Helm only the label part-of identifies the stack.
  const isLabelled =
    labels[MANAGED_BY] === 'tasd' || (labels[MANAGED_BY] === 'Helm' && labels[STACK_LABEL] === STACK_NAME);
  return isLabelled && (annotations[OWNER]?.endsWith(`:${keyOf(live)}`) ?? true);
}

/**
 * Whether the object was applied from "tasd render". A user's copy has the labels too. So the object must also have a
 * name that a render gives, and be in the namespace of the install.
 */
function isFromRender(live: KubeObject, others: readonly KubeObject[]): boolean {
  if (!hasRenderLabel(live)) return false;
  if (tierOf(live) === 'container') return true;
  const { name, namespace, labels = {} } = live.metadata;
  const [stem, pool] = [name.replace(POLICY_SUFFIX, ''), poolOf(live)];
  const base = pool && stem.endsWith(`-${pool}`) ? stem.slice(0, -pool.length - 1) : stem;
  if (!RENDERED[labels[COMPONENT_LABEL] ?? '']?.test(base)) return false;
  const marksInstallNamespace = (each: KubeObject) =>
    hasRenderLabel(each) && (kinds.isWorkload(each) || kinds.is(each, kinds.SERVICE_ACCOUNT));
  // The scheduler has rights in kube-system and in the namespace of its lease.
  if (
    !namespace ||
    PREDECESSOR_NAMESPACES.includes(namespace) ||
    kinds.is(live, kinds.ROLE, kinds.ROLE_BINDING)
  )
    return true;
  if (isPoolRecord(live)) return true;
  return [live, ...others].some(
    (each) => marksInstallNamespace(each) && each.metadata.namespace === namespace,
  );
}

/**
 * Whether the object is in one of the predecessor's namespaces, or is tied to one by a binding or a workload. The
 * predecessor's render has no labels, so nothing else identifies its objects.
 */
function isTiedToPredecessorNamespace(live: KubeObject, others: readonly KubeObject[]): boolean {
  const { name, namespace = '' } = live.metadata;
  if (tierOf(live) === 'binding') {
    const { subjects = [] } = live as Partial<Binding>;
    return (
      subjects.length > 0 &&
      subjects.every((subject) => PREDECESSOR_NAMESPACES.includes(subject.namespace ?? ''))
    );
  }
  if (kinds.is(live, kinds.CLUSTER_ROLE)) {
    const binding = others.find((each) => kinds.is(each, kinds.CLUSTER_ROLE_BINDING) && binds(each, live));
    return binding ? isTiedToPredecessorNamespace(binding, others) : SCHEDULERS.includes(name);
  }
  const runsIn = (homes: readonly string[]) =>
    others.some((each) => kinds.isWorkload(each) && homes.includes(each.metadata.namespace ?? ''));
  if (!namespace) return runsIn(PREDECESSOR_NAMESPACES);
  // A ConfigMap counts only beside a workload, since someone may have written it by hand ahead of any install.
  return (
    PREDECESSOR_NAMESPACES.includes(namespace) && (!kinds.is(live, kinds.CONFIG_MAP) || runsIn([namespace]))
  );
}

/**
 * Whether the predecessor made a ServiceAccount, which records no field manager. The managers of other objects with
 * the account's name decide. Once those objects are gone, the managers of its namespace decide.
 */
function isPredecessorsAccount({ metadata }: KubeObject, others: readonly KubeObject[]): boolean {
  const namesakes = others.filter(
    (each) => each.metadata.name === metadata.name && !kinds.is(each, kinds.SERVICE_ACCOUNT),
  );
  const home = others.filter(
    (each) => kinds.is(each, kinds.NAMESPACE) && each.metadata.name === metadata.namespace,
  );
  return (namesakes.length > 0 ? namesakes : home).some(hasInstallersFields);
}

function isFromPredecessor(live: KubeObject, others: readonly KubeObject[]): boolean {
  if (tierOf(live) === 'container') return hasInstallersFields(live);
  if (!siblingsOf(live)) return false;
  if (hasInstallersFields(live)) return true;
  const managers = managersOf(live);
  if (managers.length === 0)
    return isTiedToPredecessorNamespace(live, others) || isPredecessorsAccount(live, others);
  return (
    (managers.some((name) => KUBECTL.test(name)) || isClaimedByTool(live)) &&
    isTiedToPredecessorNamespace(live, others)
  );
}

/**
 * Whether an object is part of an earlier install, made by the predecessor or from "tasd render". `others` are live
 * objects that may serve as evidence, such as the install's workloads and bindings.
 */
export function isInherited(live: KubeObject, others: readonly KubeObject[] = []): boolean {
  return isFromRender(live, others) || isFromPredecessor(live, others);
}

async function readAll(api: Api, wanted: readonly Ref[]): Promise<KubeObject[]> {
  return (await all(wanted.map((ref) => api.get(ref)))).flatMap((each) => each ?? []);
}

/**
 * Whether `--adopt` may treat `live` as part of an earlier install. The config wants an object of this name, so a
 * render's label is proof enough, even on an extra. So are the marks of an object that was restored from a backup.
 */
async function isFromEarlierInstall(api: Api, live: KubeObject, wanted: KubeObject): Promise<boolean> {
  // An extra may have its own value for the label part-of. Under Helm, such an extra can be recognised only by having
  // the labels of the wanted object.
  const isLikeWanted = [STACK_LABEL, COMPONENT_LABEL, NAME_LABEL].every(
    (key) => live.metadata.labels?.[key] === wanted.metadata.labels?.[key],
  );
  if (
    hasRenderLabel(live) ||
    isRecreatedWithMarks(live) ||
    (isLikeWanted && (isClaimedByTool(live) || live.metadata.annotations?.[ORPHANED])) ||
    managersOf(live).includes(FIELD_MANAGER)
  )
    return true;
  const evidence = (siblingsOf(live) ?? []).filter((ref) =>
    kinds.is(ref, kinds.CLUSTER_ROLE_BINDING, ...kinds.WORKLOADS),
  );
  return isInherited(live, await readAll(api, evidence).catch(when([403], [])));
}

export const EARLIER_INSTALLS: Policy['earlier'] = { managers: MANAGERS, made: isFromEarlierInstall };

/** The live objects of an earlier install of a component, including those under names that tasd does not use. */
export async function findLeftovers(api: Api, component: string): Promise<Target[]> {
  const labels = `${MANAGED_BY} in (tasd,Helm),${COMPONENT_LABEL}=${component},!${ID_LABEL}`;
  const named = PREDECESSOR[component] ?? [];
  const rendered = STACK_KINDS.filter((kind) => tierOf(kind) !== 'container').map((kind) =>
    api.list(kind, { labels }),
  );
  const accounts = named.filter((ref) => kinds.is(ref, kinds.SERVICE_ACCOUNT));
  const [homes, ...found] = await all([readNamespaces(api, accounts), readAll(api, named), ...rendered]);
  const present = found.flat();
  const others = [...present, ...homes];
  return present.filter((live) => isInherited(live, others)).map((live) => ({ component, live }));
}
