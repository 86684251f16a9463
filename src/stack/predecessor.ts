import { all } from '../base/problem.js';
import type { Component } from '../config/components.js';
import type { Target } from '../engine/model.js';
import { COMPONENT_LABEL, ID_LABEL, MANAGED_BY } from '../engine/state/ownership.js';
import type { Api } from '../kube/client/api.js';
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
  kinds.DAEMON_SET,
  kinds.DEPLOYMENT,
  kinds.STATEFUL_SET,
  kinds.JOB,
  kinds.CRON_JOB,
  kinds.SCC,
  kinds.MACHINE_CONFIG,
];

function refs(kindList: Kind[], names: string[], namespace?: string): Ref[] {
  return kindList.flatMap((kind) => names.map((name) => refOf({ ...kind, namespace, name })));
}

const CLUSTER_RBAC = [kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING];
const SCHEDULERS = ['topology-aware-scheduler', 'topology-aware-controller'];

/**
 * What k8stopologyawareschedwg/deployer installs. Its node-feature-discovery namespace and its PodGroup
 * CRD are left out: other software goes by the same names.
 */
export const PREDECESSOR: Record<Component, readonly Ref[]> = {
  api: [],
  rte: [
    ...refs(CLUSTER_RBAC, ['rte']),
    ...refs([kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING], ['rte'], 'tas-topology-updater'),
    ...refs([kinds.CONFIG_MAP], ['rte-config'], 'tas-topology-updater'),
    ...refs([kinds.DAEMON_SET], ['resource-topology-exporter'], 'tas-topology-updater'),
    ...refs(
      [kinds.NETWORK_POLICY],
      ['rte-default-deny-all', 'rte-egress-to-api-server', 'ingress-to-rte-metrics'],
      'tas-topology-updater',
    ),
    ...refs([kinds.SCC], ['resource-topology-exporter', 'resource-topology-exporter-v2']),
    ...refs([kinds.MACHINE_CONFIG], ['50-resource-topology-exporter']),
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
    ...refs(
      [kinds.NETWORK_POLICY],
      SCHEDULERS.flatMap((name) => [`${name}-default-deny-all`, `${name}-egress-to-api-server`]),
      'tas-scheduler',
    ),
    ...refs(
      [kinds.ROLE_BINDING],
      ['topology-aware-scheduler-as-kube-scheduler', 'topology-aware-controller-as-kube-controller'],
      'kube-system',
    ),
  ],
};

/** Made by the predecessor, applied from a render, or caught halfway through an adoption. */
export function isInherited(live: KubeObject): boolean {
  return (
    live.metadata.labels?.[MANAGED_BY] === 'tasd' ||
    managersOf(live).some((manager) => /^(deployer|tasd$)/.test(manager))
  );
}

/** What an earlier install of these components left under names that tasd may not use. */
export async function findLeftovers(api: Api, components: readonly Component[]): Promise<Target[]> {
  const found = await all(
    components.map(async (component) => {
      const labels = `${MANAGED_BY}=tasd,${COMPONENT_LABEL}=${component},!${ID_LABEL}`;
      const [named, rendered] = await all([
        all(PREDECESSOR[component].map((ref) => api.get(ref))),
        all(
          STACK_KINDS.filter((kind) => kind !== kinds.NAMESPACE && kind !== kinds.CRD).map((kind) =>
            api.list(kind, { labels }),
          ),
        ),
      ]);
      const present = [...named.filter((live) => live !== undefined), ...rendered.flat()];
      return present
        .filter((live) => isInherited(live) || vouchedFor(live, present))
        .map((live) => ({ component, live }));
    }),
  );
  return found.flat();
}

/** A ServiceAccount records no manager, so it counts as inherited if an inherited object of its name does. */
export function vouchedFor(live: KubeObject, others: readonly KubeObject[]): boolean {
  const namesakes = others.filter(({ metadata }) => metadata.name === live.metadata.name);
  return managersOf(live).length === 0 && namesakes.some(isInherited);
}
