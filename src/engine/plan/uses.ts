import { omit } from 'es-toolkit';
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
  const user = `system:serviceaccount:${home}:${account}`;
  const group = `system:serviceaccounts:${home}`;
  const isBound = ({ subjects, metadata }: KubeObject) =>
    (subjects as Ref[] | undefined)?.some(
      (each) => isAccount({ namespace: metadata.namespace, ...each }) || [user, group].includes(each.name),
    );
  const bindings = among.filter((each) => tierOf(each) === 'binding' && isBound(each));
  const roles = among.filter((each) => bindings.some((binding) => binds(binding, each)));
  const selectors = roles.flatMap(
    (role) => (valueAt(role, ['aggregationRule', 'clusterRoleSelectors']) ?? []) as LabelSelector[],
  );
  const isAggregated = (object: KubeObject) =>
    is(object, CLUSTER_ROLE) && selectors.some((each) => matchesSelector(each, object.metadata.labels ?? {}));
  // OpenShift's SecurityContextConstraints list their users themselves.
  const admits = ({ users, groups }: KubeObject) =>
    (isList(users) && users.includes(user)) || (isList(groups) && groups.includes(group));
  return (object) =>
    isAccount(refOf(object)) ||
    admits(object) ||
    bindings.includes(object) ||
    roles.includes(object) ||
    isAggregated(object);
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return isFields(value) || isList(value) ? Object.values(value).flatMap(textsIn) : [];
}

/** A name that an object gives. `kind` is a word that ends with the kind's name, and is absent if any kind may be meant. */
interface Mention {
  readonly name: string;
  readonly kind?: string;
  readonly namespace?: string;
}

/** Kubernetes names a field after the kind that it refers to, as with `secretName`, `configMapKeyRef` or `service`. */
function mentionsAt(field: string, value: unknown): Mention[] {
  const word = field.replace(/(-?name|(key)?ref|s)$/i, '');
  if (typeof value === 'string') return /.name$/i.test(field) ? [{ name: value, kind: word }] : [];
  if (isList(value)) return value.flatMap((item) => mentionsAt(field, item));
  if (!isFields(value)) return [];
  const { name, kind = word, namespace } = value as Partial<Mention>;
  const inner = Object.entries(value).flatMap(([key, each]) => mentionsAt(key, each));
  return typeof name === 'string' && typeof kind === 'string' ? [{ name, kind, namespace }, ...inner] : inner;
}

/** Any text in a custom resource may be a name. A binding names its subjects, but does not need them. */
function mentionsIn(object: KubeObject): Mention[] {
  const asNames = (texts: readonly string[]) => texts.map((name) => ({ name }));
  if (is(object, ROLE, CLUSTER_ROLE))
    return asNames((object as Role).rules?.flatMap(({ resourceNames = [] }) => resourceNames) ?? []);
  const fields = mentionsAt('', omit(object, ['metadata', 'status', 'subjects', 'data']));
  return isCustomResource(object) ? [...fields, ...asNames(textsIn(object.spec))] : fields;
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
    const meantBy = ({ name, kind, namespace = object.metadata.namespace }: Mention) =>
      (byName.get(name) ?? []).filter(
        (each) =>
          (!namespace || [undefined, namespace].includes(each.metadata.namespace)) &&
          (kind?.toLowerCase().endsWith(each.kind.toLowerCase()) ?? true),
      );
    const named = [...namedBy(object), ...mentionsIn(object).flatMap(meantBy)];
    // A Service is of no use without its pods. A webhook, for one, would then refuse every request.
    const servers = named
      .filter((each) => is(each, SERVICE))
      .flatMap((service) => among.filter((each) => selectsPodsOf(service, each)));
    const operators = workloads.filter(({ rights }) => isCustomResource(object) && operates(rights, object));
    // An operator does not start without all the kinds of its group.
    const isOfGroup = (each: KubeObject) =>
      is(each, CRD) && valueAt(each, ['spec', 'group']) === groupOf(object);
    return [
      ...named,
      ...servers,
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
  return (object) =>
    runsPods(object)
      ? among.filter((each) => guardsPods(each, object))
      : admission.filter((rule) => admits(rule, object));
}
