import { valueAt } from '../../base/data.js';
import { all } from '../../base/errors.js';
import { binds } from '../../engine/plan/order.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import { CLUSTER_ROLE, CLUSTER_ROLE_BINDING } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Binding, Workload } from '../../kube/types.js';

interface RoleWithRules extends KubeObject {
  rules?: { resources?: string[]; verbs: string[] }[] | null;
}

const WRITES = ['create', 'update', 'patch', '*'];

/**
 * Whether a workload mounts the kubelet's pod-resources socket. Every updater does, but so do network plugins and
 * monitoring agents.
 */
export function mountsPodResources({ spec }: Workload): boolean {
  return (spec.template.spec.volumes ?? []).some(({ hostPath }) =>
    /\/pod-resources(\/|$)/.test(hostPath?.path ?? ''),
  );
}

/**
 * Whether a role may write NRTs. The role must name the resource, since a wildcard says nothing of what a program is
 * for.
 */
function writesTopologies({ rules }: RoleWithRules): boolean {
  return (rules ?? []).some(
    ({ resources, verbs }) =>
      resources?.includes('noderesourcetopologies') && verbs.some((verb) => WRITES.includes(verb)),
  );
}

/** The `daemonSets` whose ServiceAccount has a ClusterRole that may write NodeResourceTopology objects. */
export async function topologyWriters(api: Api, daemonSets: readonly Workload[]): Promise<Workload[]> {
  if (daemonSets.length === 0) return [];
  const [roles, bindings] = await all([
    api.list<RoleWithRules>(CLUSTER_ROLE, { matching: writesTopologies }).catch(when([403], [])),
    api.list<KubeObject & Binding>(CLUSTER_ROLE_BINDING).catch(when([403], [])),
  ]);
  const accounts = bindings
    .filter((binding) => roles.some((role) => binds(binding, role)))
    .flatMap(({ subjects = [] }) => subjects.filter(({ kind }) => kind === 'ServiceAccount'));
  return daemonSets.filter(({ metadata, spec }) => {
    const account = valueAt(spec.template.spec, ['serviceAccountName']) ?? 'default';
    return accounts.some(({ name, namespace }) => name === account && namespace === metadata.namespace);
  });
}
