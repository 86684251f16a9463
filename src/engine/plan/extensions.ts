// An extension is a program that the API server calls while it handles a request: an admission webhook, a CRD's
// conversion webhook, or an aggregated API server. While it does not answer, the objects that it intercepts cannot be
// written, and some cannot even be read. The manifests are not validated yet, so any field may be missing.

import { command } from '../../base/command.js';
import { type Fields, isList, valueAt } from '../../base/data.js';
import {
  CRD,
  definedBy,
  is,
  isApiService,
  isWebhookConfiguration,
  knownResource,
  NAMESPACE,
  POD,
  runsPods,
  SERVICE,
} from '../../kube/kinds.js';
import { groupOf, type Kind, type KubeObject } from '../../kube/objects.js';
import { itemsAt, selectsLabels, textsIn } from './unvalidated.js';
import { selectsPodsOf, templateOf } from './uses.js';

export type Operation = 'CREATE' | 'UPDATE' | 'DELETE';
type Intercepts = (object: KubeObject, operation: Operation) => boolean;

export interface Extension {
  /** The webhook configuration, the CRD or the APIService that makes the API server call the program. */
  readonly registration: KubeObject;
  /** The Services through which it is called, as far as they are among the run's objects. */
  readonly services: readonly KubeObject[];
  /** The workloads behind its Services. There are none if it is called by a URL, or if they are someone else's. */
  readonly servers: readonly KubeObject[];
  /** Whether the API server may call the program for this operation on the object. */
  readonly intercepts: Intercepts;
}

export interface ExtensionOptions {
  /**
   * What state/surroundings.ts has read: further webhook configurations, and the live namespaces. A webhook is taken to
   * select a namespace whose labels are not known.
   */
  readonly surroundings?: readonly KubeObject[];
  /** Leaves out the webhooks with the failure policy Ignore, which the API server does without. */
  readonly onlyRequired?: boolean;
}

const NAMESPACE_NAME = 'kubernetes.io/metadata.name';

function webhooksOf(object: KubeObject): Fields[] {
  return isWebhookConfiguration(object) ? itemsAt(object, 'webhooks') : [];
}

function isClientOf(clientConfig: unknown, { metadata }: KubeObject): boolean {
  const [name, namespace] = ['name', 'namespace'].map((key) => valueAt(clientConfig, ['service', key]));
  return name === metadata.name && namespace === metadata.namespace;
}

/** Whether one of the configuration's webhooks is behind the Service. */
export function callsService(configuration: KubeObject, service: KubeObject): boolean {
  return webhooksOf(configuration).some(({ clientConfig }) => isClientOf(clientConfig, service));
}

/** The kubectl command that deletes a webhook configuration. */
export function commandToUnregister({ kind, metadata }: KubeObject): string {
  return command`kubectl delete ${kind.toLowerCase()} ${metadata.name}`;
}

/** Whether the server's message names one of the configuration's webhooks, as it does when a call fails or is denied. */
export function namesWebhookOf(object: KubeObject, message: string): boolean {
  return webhooksOf(object).some(({ name }) => message.includes(`webhook ${JSON.stringify(name)}`));
}

/** Whether a rule's resource stands for the kind. Without a CRD, the plural follows from the rules of English. */
function isResourceOf(resource: string, kind: Kind, definitions: readonly KubeObject[]): boolean {
  const [name, subresource = '*'] = resource.split('/');
  const plural = (knownResource(kind) ?? definitions.map((crd) => definedBy(crd, kind)).find(Boolean))
    ?.plural;
  const word = kind.kind.toLowerCase();
  const spellings = plural ? [plural] : [word, `${word}s`, `${word}es`, word.replace(/y$/, 'ies')];
  return subresource === '*' && (name === '*' || spellings.includes(name ?? ''));
}

/** Returns the matching of admission. A webhook's match conditions are not evaluated, and count as met. */
function admissionMatcher(among: readonly KubeObject[]): (webhook: Fields) => Intercepts {
  const definitions = among.filter((each) => is(each, CRD));
  const labelsOf = new Map<string, Record<string, string>>();
  for (const { metadata } of among.filter((each) => is(each, NAMESPACE)))
    labelsOf.set(metadata.name, { ...labelsOf.get(metadata.name), ...metadata.labels });
  const selectsNamespace = (selector: unknown, object: KubeObject) => {
    const name = is(object, NAMESPACE) ? object.metadata.name : object.metadata.namespace;
    if (!name) return true;
    const labels = labelsOf.get(name);
    return selectsLabels(
      selector,
      { ...labels, [NAMESPACE_NAME]: name },
      labels ? undefined : NAMESPACE_NAME,
    );
  };
  const covers = (rule: unknown, object: KubeObject, operation: Operation) => {
    const valuesOf = (field: string) => textsIn(valueAt(rule, [field]));
    const has = (field: string, value: string) => valuesOf(field).some((each) => [value, '*'].includes(each));
    return (
      has('operations', operation) &&
      has('apiGroups', groupOf(object)) &&
      !valuesOf('scope').includes(object.metadata.namespace ? 'Cluster' : 'Namespaced') &&
      valuesOf('resources').some((resource) => isResourceOf(resource, object, definitions))
    );
  };
  // No webhook is called for a webhook configuration or an admission policy, so that those can always be mended.
  return ({ rules, objectSelector, namespaceSelector }) =>
    (object, operation) =>
      groupOf(object) !== 'admissionregistration.k8s.io' &&
      isList(rules) &&
      rules.some((rule) => covers(rule, object, operation)) &&
      selectsLabels(objectSelector, object.metadata.labels) &&
      selectsNamespace(namespaceSelector, object);
}

/** The extensions that these objects register. */
export function extensionsIn(
  objects: readonly KubeObject[],
  { surroundings = [], onlyRequired = false }: ExtensionOptions = {},
): Extension[] {
  let matcher: ReturnType<typeof admissionMatcher> | undefined;
  const behind = (clients: readonly unknown[]) => {
    const services = objects.filter(
      (each) => is(each, SERVICE) && clients.some((client) => isClientOf(client, each)),
    );
    const servers = objects.filter(
      (each) => runsPods(each) && services.some((service) => selectsPodsOf(service, each)),
    );
    return { services, servers };
  };
  return [...objects, ...surroundings].flatMap((registration): Extension | never[] => {
    const { spec } = registration;
    if (is(registration, CRD) && valueAt(spec, ['conversion', 'strategy']) === 'Webhook') {
      const backend = behind([valueAt(spec, ['conversion', 'webhook', 'clientConfig'])]);
      return { registration, ...backend, intercepts: (object) => !!definedBy(registration, object) };
    }
    if (isApiService(registration) && valueAt(spec, ['service'])) {
      const served = textsIn([valueAt(spec, ['group']), valueAt(spec, ['version'])]).join('/');
      return { registration, ...behind([spec]), intercepts: ({ apiVersion }) => apiVersion === served };
    }
    const webhooks = webhooksOf(registration).filter(
      (each) => !onlyRequired || each.failurePolicy !== 'Ignore',
    );
    if (webhooks.length === 0) return [];
    const matches = webhooks.map((matcher ??= admissionMatcher([...surroundings, ...objects])));
    return {
      registration,
      ...behind(webhooks.map(({ clientConfig }) => clientConfig)),
      intercepts: (object, operation) => matches.some((each) => each(object, operation)),
    };
  });
}

/** Whether the workload may be a server of the extension. Any workload may be if no server is known. */
export function mayServe({ servers }: Extension, workload: KubeObject): boolean {
  return servers.length === 0 || servers.includes(workload);
}

/** Whether the extension intercepts the creation of the pods that the object runs. */
export function interceptsPodsOf({ intercepts }: Extension, object: KubeObject): boolean {
  const template = templateOf(object);
  const metadata = { ...object.metadata, labels: template?.metadata?.labels };
  return !!template && intercepts({ apiVersion: POD.apiVersion, kind: POD.kind, metadata }, 'CREATE');
}

/** Whether writing the object needs the extension's answer. If it is not known whether the object exists, both count. */
export function interceptsWrite(
  extension: Extension,
  object: KubeObject,
  operations: readonly Operation[] = ['CREATE', 'UPDATE'],
): boolean {
  return operations.some((each) => extension.intercepts(object, each)) || interceptsPodsOf(extension, object);
}
