import { all } from '../base/errors.js';
import type { Policy } from '../engine/plan/change.js';
import type { Target } from '../engine/plan/change-set.js';
import { stageOf } from '../engine/plan/order.js';
import { COMPONENT_LABEL, ID_LABEL, MANAGED_BY } from '../engine/state/ownership.js';
import { type Api, FIELD_MANAGER } from '../kube/client/api.js';
import * as kinds from '../kube/kinds.js';
import { type Kind, type KubeObject, managersOf, type Ref, refOf } from '../kube/objects.js';

/** The kinds of tasd's own objects, and the controllers that extras commonly are. */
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
 * What k8stopologyawareschedwg/deployer installs. Its node-feature-discovery namespace and its PodGroup
 * CRD are left out: other software goes by the same names.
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

function bearsSigns(live: KubeObject): boolean {
  const managers = managersOf(live);
  return (
    live.metadata.labels?.[MANAGED_BY] === 'tasd' ||
    managers.some((name) => MANAGERS.test(name) || name === FIELD_MANAGER)
  );
}

/**
 * Made by the predecessor, applied from a render, or caught halfway through an adoption.
 * A ServiceAccount records no manager, so it counts if one of the `others` with its name does.
 */
export function isInherited(live: KubeObject, others: readonly KubeObject[] = []): boolean {
  const namesakes = others.filter(({ metadata }) => metadata.name === live.metadata.name);
  return bearsSigns(live) || (managersOf(live).length === 0 && namesakes.some(bearsSigns));
}

export const EARLIER_INSTALLS: Policy['earlier'] = { managers: MANAGERS, made: isInherited };

/** What an earlier install of a component left under names that tasd may not use. */
export async function findLeftovers(api: Api, component: string): Promise<Target[]> {
  const labels = `${MANAGED_BY}=tasd,${COMPONENT_LABEL}=${component},!${ID_LABEL}`;
  const named = (PREDECESSOR[component] ?? []).map((ref) => api.get(ref));
  const rendered = STACK_KINDS.filter((kind) => stageOf(kind) !== 'container').map((kind) =>
    api.list(kind, { labels }),
  );
  const present = (await all([...named, ...rendered])).flatMap((each) => each ?? []);
  return present.filter((live) => isInherited(live, present)).map((live) => ({ component, live }));
}
