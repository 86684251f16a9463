import { valueAt } from '../../base/data.js';
import { all } from '../../base/errors.js';
import { binds } from '../../engine/plan/order.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import { CLUSTER_ROLE, CLUSTER_ROLE_BINDING } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Binding, Workload } from '../../kube/types.js';

interface Role extends KubeObject {
  rules?: { resources?: string[]; verbs: string[] }[] | null;
}

const WRITES = ['create', 'update', 'patch', '*'];

/** Every updater asks the kubelet's PodResources API, but so do network plugins and monitoring agents. */
export function mountsPodResources({ spec }: Workload): boolean {
  return (spec.template.spec.volumes ?? []).some(({ hostPath }) =>
    /\/pod-resources(\/|$)/.test(hostPath?.path ?? ''),
  );
}

/** A wildcard for all resources says nothing of what a program is for, so the role must name the resource. */
function writesTopologies({ rules }: Role): boolean {
  return (rules ?? []).some(
    ({ resources, verbs }) =>
      resources?.includes('noderesourcetopologies') && verbs.some((verb) => WRITES.includes(verb)),
  );
}

/** Those of the DaemonSets whose ServiceAccount was given the right to write NodeResourceTopology objects. */
export async function topologyWriters(api: Api, daemonSets: readonly Workload[]): Promise<Workload[]> {
  if (daemonSets.length === 0) return [];
  const [roles, bindings] = await all([
    api.list<Role>(CLUSTER_ROLE, { matching: writesTopologies }).catch(when([403], [])),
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
