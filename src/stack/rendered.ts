import { memoize, uniq, uniqBy } from 'es-toolkit';
import { valueAt } from '../base/data.js';
import { all } from '../base/errors.js';
import { ownerOf, whoManages } from '../engine/state/ownership.js';
import type { Api } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import {
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  CONFIG_MAP,
  DEPLOYMENT,
  is,
  isWorkload,
  ROLE,
  ROLE_BINDING,
  SERVICE_ACCOUNT,
} from '../kube/kinds.js';
import { COMPONENT_LABEL, NAME_LABEL, STACK_LABEL, STACK_NAME } from '../kube/labels.js';
import { isTerminating, keyOf, type KubeObject, type Ref, refOf } from '../kube/objects.js';
import type { Recorder } from '../kube/recorder.js';
import type { Workload } from '../kube/types.js';
import { draftObjects } from './build.js';
import { type Component, COMPONENTS } from './components/registry.js';
import { configFrom } from './config/load.js';
import { splitConfig } from './config/spec.js';

/** A component's objects under the default settings, or in another namespace. */
function usualObjects(component: Component, namespace?: string): KubeObject[] {
  const { spec } = splitConfig(configFrom(namespace ? { [component.name]: { namespace } } : {}));
  return draftObjects(spec, [component]);
}

const accountsOf = memoize((component: Component) =>
  usualObjects(component).flatMap((each) => (is(each, SERVICE_ACCOUNT) ? [each.metadata.name] : [])),
);

/**
 * If another tool applied this workload or ServiceAccount from "tasd render", the component that it belongs to. The
 * labels part-of and component decide, since Helm and Argo CD overwrite the other labels.
 */
export function renderedAs(live: KubeObject): Component | undefined {
  const { labels = {} } = live.metadata;
  if (labels[STACK_LABEL] !== STACK_NAME || ownerOf(live) || isTerminating(live)) return undefined;
  const podName = valueAt(live, ['spec', 'template', 'metadata', 'labels', NAME_LABEL]);
  const component = COMPONENTS.find(({ name }) => labels[COMPONENT_LABEL] === name);
  if (!component) return undefined;
  // An extra has the component's labels too, so the account's name or the pods' name label must match as well.
  const isOwn = is(live, SERVICE_ACCOUNT)
    ? accountsOf(component).includes(live.metadata.name)
    : podName === component.appName;
  return isOwn ? component : undefined;
}

/** Who manages an object, in words that complete "It is managed by ...". */
export function managerOf(live: KubeObject): string {
  return whoManages(live).description;
}

/**
 * The Deployments and ServiceAccounts that another tool applied from "tasd render". An account still reveals a
 * component whose workload was deleted.
 */
export async function listRendered(api: Api): Promise<KubeObject[]> {
  const query = {
    labels: `${STACK_LABEL}=${STACK_NAME}`,
    matching: (live: KubeObject) => renderedAs(live) !== undefined,
  };
  const lists = [DEPLOYMENT, SERVICE_ACCOUNT].map((kind) => api.list(kind, query).catch(when([403], [])));
  return (await all(lists)).flat();
}

/** If the objects show that another tool manages the stack, tells the user and notes the tool in the report. */
export function noteManager(recorder: Recorder, objects: readonly KubeObject[]): void {
  const managers = uniq(objects.filter(renderedAs).map(managerOf));
  if (managers.length === 0) return;
  recorder.managedBy = managers.join(' and ');
  recorder.info(`The stack is managed by ${recorder.managedBy}.`);
}

/**
 * The account, RBAC objects and ConfigMaps that a rendered workload needs. No inventory lists them, so they are
 * worked out from its pod template.
 */
function needsOfRendered(workload: Workload, component: Component): Ref[] {
  const { namespace } = workload.metadata;
  const { serviceAccountName: name = 'default', volumes = [] } = workload.spec.template.spec;
  const usual = usualObjects(component, namespace).filter((object) =>
    is(object, SERVICE_ACCOUNT, ROLE, ROLE_BINDING, CLUSTER_ROLE, CLUSTER_ROLE_BINDING),
  );
  const account = refOf({ ...SERVICE_ACCOUNT, namespace, name });
  return [
    // An overlay that renames the account renames its roles and bindings too, so then only the account is known.
    ...(usual.some((object) => keyOf(object) === keyOf(account)) ? usual.map(refOf) : [account]),
    ...volumes.flatMap(({ configMap }) =>
      configMap?.name && !configMap.optional ? refOf({ ...CONFIG_MAP, namespace, name: configMap.name }) : [],
    ),
  ];
}

/** The objects that a rendered component must have, given the workloads and ServiceAccounts that were `found`. */
export function membersOfRendered(found: readonly KubeObject[], component: Component): Ref[] {
  const workloads = found.filter(isWorkload);
  const members =
    workloads.length > 0
      ? [...workloads.map(refOf), ...workloads.flatMap((each) => needsOfRendered(each, component))]
      : found.flatMap((account) => [
          ...usualObjects(component, account.metadata.namespace).filter(isWorkload).map(refOf),
          refOf(account),
        ]);
  return uniqBy(members, keyOf);
}
