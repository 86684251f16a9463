import { groupBy, isFields, isList, valueAt } from '../../base/data.js';
import {
  CLUSTER_ROLE,
  CRD,
  is,
  isCustomResource,
  isWorkload,
  POD,
  QUOTA,
  ROLE,
  runsPods,
  SERVICE,
} from '../../kube/kinds.js';
import { groupOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import { matchesSelector } from '../../kube/placement.js';
import type { Binding, LabelSelector, PolicyRule, Role, Workload } from '../../kube/types.js';
import { binds, tierOf } from './order.js';
import { referenceFinder } from './references.js';
import { scales } from './replicas.js';

// What an object needs in order to work, and what guards or serves it.

type Template = Workload['spec']['template'];

/** The labels and the spec of the pods that an object runs. Only the metadata may have been read. */
function templateOf(object: KubeObject): Partial<Template> | undefined {
  if (!runsPods(object)) return undefined;
  const spec = valueAt(object, ['spec', 'jobTemplate', 'spec']) ?? object.spec;
  return (is(object, POD) ? object : valueAt(spec, ['template'])) as Partial<Template> | undefined;
}

/** Whether an object is the workload's ServiceAccount, a binding of that account, or a role that such a binding grants. */
export function grantsRightsTo(
  workload: KubeObject,
  among: readonly KubeObject[],
): (object: KubeObject) => boolean {
  const { namespace: home = '' } = workload.metadata;
  const account = templateOf(workload)?.spec?.serviceAccountName ?? 'default';
  const isAccount = ({ kind, namespace, name }: Ref) =>
    kind === 'ServiceAccount' && namespace === home && name === account;
  const bindings = among.filter(
    (each) => tierOf(each) === 'binding' && (each.subjects as Ref[] | undefined)?.some(isAccount),
  );
  // OpenShift's SecurityContextConstraints list their users themselves.
  const admits = ({ users }: KubeObject) =>
    isList(users) && users.includes(`system:serviceaccount:${home}:${account}`);
  return (object) =>
    isAccount(refOf(object)) ||
    admits(object) ||
    bindings.some((binding) => binding === object || binds(binding, object));
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return isFields(value) || isList(value) ? Object.values(value).flatMap(textsIn) : [];
}

/** The names that an object gives without saying of which kind they are. Any text in a custom resource may be one. */
function looseNamesIn(object: KubeObject): string[] {
  if (is(object, ROLE, CLUSTER_ROLE))
    return (object as Role).rules?.flatMap(({ resourceNames = [] }) => resourceNames) ?? [];
  return isCustomResource(object) ? textsIn(object.spec) : [];
}

/**
 * Whether a workload with these `rights` operates a custom resource, which it does if it may update that API group.
 * A right to every group tells little, so it counts only where a finalizer would otherwise stay for ever.
 */
function operates(rights: readonly Partial<Role & Binding>[], resource: KubeObject): boolean {
  const isHeld = !!resource.metadata.finalizers?.length;
  const allows = ({ apiGroups = [], verbs }: PolicyRule) =>
    apiGroups.some((group) => group === groupOf(resource) || (group === '*' && isHeld)) &&
    verbs.some((verb) => ['*', 'update', 'patch'].includes(verb));
  return rights.some(({ rules, roleRef }) =>
    roleRef ? roleRef.name === 'cluster-admin' && isHeld : rules?.some(allows),
  );
}

/** A function that finds what an object cannot work without: all that it names, its pods' rights, and its operator. */
export function needFinder(among: readonly KubeObject[]): (object: KubeObject) => KubeObject[] {
  const namedBy = referenceFinder(among);
  const byName = groupBy(
    among.filter((each) => !runsPods(each)),
    ({ metadata }) => metadata.name,
  );
  const rightsOf = (workload: KubeObject) => among.filter(grantsRightsTo(workload, among));
  const workloads = among.filter(isWorkload).map((workload) => ({ workload, rights: rightsOf(workload) }));
  return (object) => {
    const { namespace } = object.metadata;
    const isInReach = ({ metadata }: KubeObject) =>
      !namespace || !metadata.namespace || metadata.namespace === namespace;
    const operators = workloads.filter(({ rights }) => isCustomResource(object) && operates(rights, object));
    // An operator does not start without all the kinds of its group.
    const isOfGroup = (each: KubeObject) =>
      is(each, CRD) && valueAt(each, ['spec', 'group']) === groupOf(object);
    return [
      ...namedBy(object),
      ...looseNamesIn(object).flatMap((name) => byName.get(name)?.filter(isInReach) ?? []),
      ...(templateOf(object)?.spec ? rightsOf(object) : []),
      ...operators.map(({ workload }) => workload),
      ...(operators.length > 0 ? among.filter(isOfGroup) : []),
    ];
  };
}

/** The pods that a Service, a network policy or a disruption budget is for. */
function podSelectorOf(object: KubeObject): LabelSelector | undefined {
  const { selector, podSelector, endpointSelector } = (object.spec ?? {}) as Record<
    string,
    LabelSelector | undefined
  >;
  if (is(object, SERVICE)) return selector && { matchLabels: selector as Record<string, string> };
  return object.kind === 'PodDisruptionBudget' ? selector : (podSelector ?? endpointSelector);
}

function selectsPodsOf(selecting: KubeObject, workload: KubeObject): boolean {
  const [selector, template] = [podSelectorOf(selecting), templateOf(workload)];
  const isNear = selecting.metadata.namespace === workload.metadata.namespace;
  return isNear && !!selector && !!template && matchesSelector(selector, template.metadata?.labels ?? {});
}

const ADMISSION = /^(Validating|Mutating)(WebhookConfiguration|AdmissionPolicy(Binding)?)$/;

/** A function that finds what guards or serves an object. The object would run on without those, but not as it did. */
export function guardFinder(among: readonly KubeObject[]): (object: KubeObject) => KubeObject[] {
  const namedBy = referenceFinder(among);
  const admission = among.filter(({ kind }) => ADMISSION.test(kind));
  const guardsPods = (each: KubeObject, workload: KubeObject) =>
    selectsPodsOf(each, workload) ||
    scales(each, workload) ||
    ((is(each, QUOTA) || each.kind === 'LimitRange') &&
      each.metadata.namespace === workload.metadata.namespace);
  const admits = (rule: KubeObject, object: KubeObject) =>
    isCustomResource(object)
      ? textsIn([rule.spec, rule.webhooks]).includes(groupOf(object))
      : ADMISSION.test(object.kind) && namedBy(rule).includes(object);
  return (object) => {
    if (runsPods(object)) return among.filter((each) => guardsPods(each, object));
    // A webhook that stays must keep its server, or it would refuse every request.
    const services = namedBy(object).filter((each) => is(each, SERVICE));
    return [
      ...admission.filter((rule) => admits(rule, object)),
      ...services.flatMap((service) => among.filter((each) => selectsPodsOf(service, each))),
    ];
  };
}
