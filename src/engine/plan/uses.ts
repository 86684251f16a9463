import { canonical } from '../../base/data.js';
import { CONFIG_MAP, is, SECRET } from '../../kube/kinds.js';
import { groupOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import type { Binding, PolicyRule, Role, Workload } from '../../kube/types.js';
import { binds, tierOf } from './order.js';

/** Whether an object is the workload's ServiceAccount, a binding of that account, or a role that such a binding grants. */
export function grantsRightsTo(
  { metadata, spec }: Workload,
  among: readonly KubeObject[],
): (object: KubeObject) => boolean {
  const isAccount = ({ kind, namespace, name }: Ref) =>
    kind === 'ServiceAccount' &&
    namespace === metadata.namespace &&
    name === (spec.template.spec.serviceAccountName ?? 'default');
  const bindings = among.filter(
    (each) => tierOf(each) === 'binding' && (each.subjects as Ref[] | undefined)?.some(isAccount),
  );
  return (object) =>
    isAccount(refOf(object)) || bindings.some((binding) => binding === object || binds(binding, object));
}

/** Whether the workload's pods need an object to run: for its rights, or as a ConfigMap or Secret that they name. */
export function isNeededBy(
  workload: Workload,
  among: readonly KubeObject[],
): (object: KubeObject) => boolean {
  const grantsRights = grantsRightsTo(workload, among);
  const names = new Set(canonical(workload.spec.template.spec).match(/(?<="(name|secretName)":")[^"]*/g));
  const isNamed = ({ metadata }: KubeObject) =>
    metadata.namespace === workload.metadata.namespace && names.has(metadata.name);
  return (object) => grantsRights(object) || (is(object, CONFIG_MAP, SECRET) && isNamed(object));
}

/** Whether the workload may update a custom resource, as an operator must to take its finalizer off. */
export function operates(workload: Workload, resource: KubeObject, among: readonly KubeObject[]): boolean {
  const allows = ({ apiGroups = [], verbs }: PolicyRule) =>
    apiGroups.some((group) => group === '*' || group === groupOf(resource)) &&
    verbs.some((verb) => ['*', 'update', 'patch'].includes(verb));
  const grants = ({ rules, roleRef }: Partial<Role & Binding>) =>
    roleRef ? roleRef.name === 'cluster-admin' : rules?.some(allows);
  return among.filter(grantsRightsTo(workload, among)).some((each) => grants(each));
}
