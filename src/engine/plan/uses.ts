import { union, uniq } from 'es-toolkit';
import { groupBy, indexBy, isList, valueAt } from '../../base/data.js';
import { scales } from '../../kube/autoscalers.js';
import {
  AUTOSCALER,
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
  SERVICE_ACCOUNT,
} from '../../kube/kinds.js';
import { groupOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import type { Binding, LabelSelector, Role, Workload } from '../../kube/types.js';
import { driversOf, mentionFinder } from './mentions.js';
import { binds, tierOf } from './order.js';
import { referenceFinder } from './references.js';
import { itemsAt, policyRulesOf, selectsLabels, textsIn } from './unvalidated.js';

// What an object needs in order to work, and what protects or serves it.

type Rule = ReturnType<typeof policyRulesOf>[number];
type Template = Workload['spec']['template'];

/** The labels and the spec of the pods that an object runs. Only the metadata may have been read. */
export function templateOf(object: KubeObject): Partial<Template> | undefined {
  if (!runsPods(object)) return undefined;
  const spec = valueAt(object, ['spec', 'jobTemplate', 'spec']) ?? object.spec;
  return (is(object, POD) ? object : valueAt(spec, ['template'])) as Partial<Template> | undefined;
}

/** The names by which a binding can refer to a workload's pods. */
function identityOf(workload: KubeObject) {
  const { namespace: home = '' } = workload.metadata;
  const account = templateOf(workload)?.spec?.serviceAccountName ?? 'default';
  return {
    home,
    account,
    user: `system:serviceaccount:${home}:${account}`,
    group: `system:serviceaccounts:${home}`,
  };
}

/** Whether an object is the workload's ServiceAccount, a binding of that account, or a role that such a binding grants. */
export function grantsRightsTo(
  workload: KubeObject,
  among: readonly KubeObject[],
): (object: KubeObject) => boolean {
  const { home, account, user, group } = identityOf(workload);
  const isAccount = ({ kind, namespace, name }: Partial<Ref>) =>
    kind === 'ServiceAccount' && namespace === home && name === account;
  const isBound = (binding: KubeObject) =>
    itemsAt(binding, 'subjects').some(
      (each) =>
        isAccount({ namespace: binding.metadata.namespace, ...each }) ||
        each.name === user ||
        each.name === group,
    );
  const bindings = among.filter((each) => tierOf(each) === 'binding' && isBound(each));
  const roles = among.filter((each) => bindings.some((binding) => binds(binding, each)));
  const selectors = roles.flatMap((role) => itemsAt(role, 'aggregationRule', 'clusterRoleSelectors'));
  const isAggregated = (object: KubeObject) =>
    is(object, CLUSTER_ROLE) && selectors.some((each) => selectsLabels(each, object.metadata.labels));
  // OpenShift's SecurityContextConstraints list their users themselves.
  const admits = ({ users, groups }: KubeObject) =>
    (isList(users) && users.includes(user)) || (isList(groups) && groups.includes(group));
  return (object) =>
    isAccount(refOf(object)) ||
    admits(object) ||
    bindings.some((binding) => binding === object || binds(binding, object)) ||
    isAggregated(object);
}

/** Returns a function that finds what `grantsRightsTo` accepts. It looks the candidates up by name, to stay linear. */
export function rightsFinder(among: readonly KubeObject[]): (workload: KubeObject) => KubeObject[] {
  const named = groupBy(
    among.filter((each) => is(each, SERVICE_ACCOUNT, ROLE, CLUSTER_ROLE)),
    ({ metadata }) => metadata.name,
  );
  const bindings = indexBy(among, (each) => textsIn(itemsAt(each, 'subjects').map(({ name }) => name)));
  const listingUsers = among.filter(({ users, groups }) => users ?? groups);
  const clusterRoles = among.filter((each) => is(each, CLUSTER_ROLE));
  return (workload) => {
    const { account, user, group } = identityOf(workload);
    const bound = [account, user, group].flatMap(bindings);
    const names = [account, ...textsIn(bound.map((binding) => valueAt(binding, ['roleRef', 'name'])))];
    const found = names.flatMap((name) => named.get(name) ?? []);
    const aggregated = found.some(({ aggregationRule }) => aggregationRule) ? clusterRoles : [];
    const candidates = uniq([...found, ...bound, ...aggregated, ...listingUsers]);
    return candidates.filter(grantsRightsTo(workload, candidates));
  };
}

/**
 * Whether a workload with these `rights` operates a custom resource, which it does if it may update that API group.
 * A right to every group tells little, so it counts only where a finalizer would otherwise stay for ever.
 */
function operates(rights: readonly Partial<Role & Binding>[], resource: KubeObject): boolean {
  const isHeld = !!resource.metadata.finalizers?.length;
  const allows = ({ apiGroups, verbs }: Rule) =>
    apiGroups.some((group) => group === groupOf(resource) || (group === '*' && isHeld)) &&
    verbs.some((verb) => ['*', 'update', 'patch'].includes(verb));
  return rights.some((each) =>
    each.roleRef ? each.roleRef.name === 'cluster-admin' && isHeld : policyRulesOf(each).some(allows),
  );
}

/**
 * Whether a workload is part of a CSI driver. A node plugin has the driver's name in a path, and a controller may
 * write PersistentVolumes.
 */
function drives(workload: KubeObject, rights: readonly Partial<Role>[], driver: string): boolean {
  const manages = ({ resources, verbs }: Rule) =>
    resources.includes('persistentvolumes') && verbs.some((verb) => /^(\*|create|update|patch)$/.test(verb));
  return (
    textsIn(workload.spec).some((text) => text.includes(driver)) ||
    rights.flatMap(policyRulesOf).some(manages)
  );
}

/**
 * Returns a function that finds what an object cannot work without: all that it names, its pods' permissions, and its
 * operator or CSI driver.
 */
export function needFinder(among: readonly KubeObject[]): (object: KubeObject) => KubeObject[] {
  const namedBy = referenceFinder(among);
  const mentionedBy = mentionFinder(among);
  const rightsOf = rightsFinder(among);
  const [byLabel, endpoints] = [
    indexBy(among, podLabelsOf),
    among.filter(({ kind }) => kind.startsWith('Endpoint')),
  ];
  const workloads = among.filter(isWorkload).map((workload) => ({ workload, rights: rightsOf(workload) }));
  return (object) => {
    const named = [...namedBy(object), ...mentionedBy(object).map(({ target }) => target)];
    // A Service is of no use without its pods. A webhook, for example, would then refuse every request.
    const servers = named
      .filter((each) => is(each, SERVICE))
      .flatMap((service) => byLabel(firstTermOf(service)).filter((each) => selectsPodsOf(service, each)));
    const operators = isCustomResource(object)
      ? workloads.filter(({ rights }) => operates(rights, object))
      : [];
    const drivers = driversOf(object).flatMap((each) =>
      workloads.filter(({ workload, rights }) => drives(workload, rights, each)),
    );
    // An operator does not start without all the kinds of its group.
    const isOfGroup = (each: KubeObject) =>
      is(each, CRD) && valueAt(each, ['spec', 'group']) === groupOf(object);
    return [
      ...named,
      ...servers,
      ...(is(object, SERVICE) ? endpoints.filter((each) => listsEndpointsOf(each, object)) : []),
      ...(templateOf(object)?.spec ? rightsOf(object) : []),
      ...[...operators, ...drivers].map(({ workload }) => workload),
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

/** "key=value" for each label of an object's pods. The empty text stands for a selector that needs no such label. */
function podLabelsOf(object: KubeObject): string[] {
  const template = templateOf(object);
  return template
    ? ['', ...Object.entries(template.metadata?.labels ?? {}).map((label) => label.join('='))]
    : [];
}

/** One of the `podLabelsOf` that every pod has which the object selects. */
function firstTermOf(selecting: KubeObject): string {
  return Object.entries(podSelectorOf(selecting)?.matchLabels ?? {})[0]?.join('=') ?? '';
}

export function selectsPodsOf(selecting: KubeObject, workload: KubeObject): boolean {
  const [selector, template] = [podSelectorOf(selecting), templateOf(workload)];
  const isNear = selecting.metadata.namespace === workload.metadata.namespace;
  return isNear && !!selector && !!template && selectsLabels(selector, template.metadata?.labels);
}

/** A Service without a selector has only the endpoints that someone has listed for it. */
function listsEndpointsOf({ kind, metadata }: KubeObject, service: KubeObject): boolean {
  const name = kind === 'Endpoints' ? metadata.name : metadata.labels?.['kubernetes.io/service-name'];
  return name === service.metadata.name && metadata.namespace === service.metadata.namespace;
}

const ADMISSION = /^(Validating|Mutating)(WebhookConfiguration|AdmissionPolicy(Binding)?)$/;

/**
 * Returns a function that finds the objects that protect or serve an object, such as network policies,
 * Services, autoscalers, quotas and admission rules. The object would run on without them, but not as it did.
 */
export function protectorFinder(among: readonly KubeObject[]): (object: KubeObject) => KubeObject[] {
  const namedBy = referenceFinder(among);
  const admission = among.filter(({ kind }) => ADMISSION.test(kind));
  const candidates = indexBy(among, (each) =>
    podSelectorOf(each) || is(each, AUTOSCALER, QUOTA) || each.kind === 'LimitRange'
      ? [firstTermOf(each)]
      : [],
  );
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
      ? union([''], podLabelsOf(object))
          .flatMap(candidates)
          .filter((each) => guardsPods(each, object))
      : admission.filter((rule) => admits(rule, object));
}
