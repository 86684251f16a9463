import { uniq } from 'es-toolkit';
import { type Component, COMPONENTS } from '../components/registry.js';
import { configFrom } from '../config/load.js';
import { splitConfig } from '../config/spec.js';
import type { Recorder } from '../engine/recorder.js';
import {
  claimantOf,
  COMPONENT_LABEL,
  describeOwner,
  NAME_LABEL,
  ownerOf,
  STACK_LABEL,
  STACK_NAME,
} from '../engine/state/ownership.js';
import { valueAt } from '../input/documents.js';
import type { Api } from '../kube/client/api.js';
import {
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  CONFIG_MAP,
  is,
  ROLE,
  ROLE_BINDING,
  SERVICE_ACCOUNT,
} from '../kube/kinds.js';
import {
  isTerminating,
  keyOf,
  type Kind,
  type KubeObject,
  managersOf,
  type Ref,
  refOf,
} from '../kube/objects.js';
import type { Workload } from '../kube/types.js';
import { draftObjects } from './build.js';

const APPLIERS: [manager: RegExp, name: string][] = [
  [/^argocd/, 'Argo CD'],
  [/^(kustomize|helm)-controller$/, 'Flux'],
  [/^helm$/, 'Helm'],
  [/^kubectl/, 'kubectl'],
];

/** The component whose workload another tool applied from "tasd render". Helm and Argo CD overwrite the other labels. */
export function renderedAs(live: KubeObject): Component | undefined {
  const { labels = {} } = live.metadata;
  if (labels[STACK_LABEL] !== STACK_NAME || ownerOf(live) || isTerminating(live)) return undefined;
  const podName = valueAt(live, ['spec', 'template', 'metadata', 'labels', NAME_LABEL]);
  return COMPONENTS.find(({ name, appName }) => labels[COMPONENT_LABEL] === name && podName === appName);
}

/** Completes "It is managed by ...". */
export function managerOf(live: KubeObject): string {
  if (ownerOf(live)) return 'tasd';
  const release = live.metadata.labels?.['helm.toolkit.fluxcd.io/name'];
  const [, applier] =
    APPLIERS.find(([pattern]) => managersOf(live).some((manager) => pattern.test(manager))) ?? [];
  return release ? `the Flux HelmRelease "${release}"` : (claimantOf(live) ?? applier ?? describeOwner(live));
}

export function listRendered(api: Api, kind: Kind): Promise<Workload[]> {
  return api.list<Workload>(kind, {
    labels: `${STACK_LABEL}=${STACK_NAME}`,
    matching: (live) => renderedAs(live) !== undefined,
  });
}

/** Says who manages the stack, if these workloads show that it is another tool. */
export function noteManager(recorder: Recorder, workloads: readonly KubeObject[]): void {
  const managers = uniq(workloads.filter(renderedAs).map(managerOf));
  if (managers.length === 0) return;
  recorder.managedBy = managers.join(' and ');
  recorder.info(`The stack is managed by ${recorder.managedBy}.`);
}

/** What a rendered workload cannot do without. No inventory lists it, so its pod template has to tell. */
export function needsOfRendered(workload: Workload, component: Component): Ref[] {
  const { namespace } = workload.metadata;
  const { serviceAccountName: name = 'default', volumes = [] } = workload.spec.template.spec;
  const { spec } = splitConfig(configFrom({ [component.name]: { namespace } }));
  const usual = draftObjects(spec, [component]).filter((object) =>
    is(object, SERVICE_ACCOUNT, ROLE, ROLE_BINDING, CLUSTER_ROLE, CLUSTER_ROLE_BINDING),
  );
  const account = refOf({ ...SERVICE_ACCOUNT, namespace, name });
  return [
    // An overlay that renames the account renames its rights too.
    ...(usual.some((object) => keyOf(object) === keyOf(account)) ? usual.map(refOf) : [account]),
    ...volumes.flatMap(({ configMap }) =>
      configMap?.name && !configMap.optional ? refOf({ ...CONFIG_MAP, namespace, name: configMap.name }) : [],
    ),
  ];
}
