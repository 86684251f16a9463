import { all, causesOf, isExpected, messageOf } from '../../base/errors.js';
import { nameSome } from '../../base/text.js';
import { DEFAULT_LEASE } from '../../components/parts/scheduler-configuration.js';
import type { KeepRule } from '../../engine/plan/plan.js';
import { ownerOf } from '../../engine/state/ownership.js';
import type { Api } from '../../kube/client/api.js';
import { rootOf } from '../../kube/client/discovery.js';
import { when } from '../../kube/client/errors.js';
import { definedBy, is, LEASE, NAMESPACE, SCC, TOPOLOGY } from '../../kube/kinds.js';
import { groupKind, isTerminating, type KubeObject, managersOf } from '../../kube/objects.js';
import type { Crd } from '../../kube/types.js';
import { writerOf } from '../updaters/topologies.js';

/** What Kubernetes puts into every namespace. */
const DEFAULTS = [/^ServiceAccount\/default$/, /^ConfigMap\/kube-root-ca\.crt$/];
const OPENSHIFT_DEFAULTS = [
  ...DEFAULTS,
  /^ServiceAccount\/(builder|deployer)$/,
  /^ConfigMap\/openshift-service-ca\.crt$/,
  /^RoleBinding\.rbac\.authorization\.k8s\.io\/system:(image-pullers|image-builders|deployers)$/,
];

function isDefault(object: KubeObject, patterns: readonly RegExp[]): boolean {
  const { name, annotations = {}, managedFields = [] } = object.metadata;
  const generated =
    /-(token|dockercfg)-\w{5}$/.test(name) &&
    Object.keys(annotations).some((key) => /service-account(\.name)?$/.test(key));
  const endpoints =
    object.kind === 'Endpoints' && managedFields.some(({ manager }) => manager === 'kube-controller-manager');
  return (
    (object.kind === 'Secret' && generated) ||
    endpoints ||
    patterns.some((pattern) => pattern.test(`${groupKind(object)}/${name}`))
  );
}

async function namespaceContents(api: Api, namespace: string): Promise<KubeObject[]> {
  // OpenShift serves its RBAC objects a second time, under a group of its own.
  const kinds = (await api.discovery.namespacedKinds(api)).filter(
    ({ kind, apiVersion }) => kind !== 'Event' && !apiVersion.startsWith('authorization.openshift.io/'),
  );
  const [lists, openShift] = await all([
    all(kinds.map((kind) => api.list(kind, { namespace, metadataOnly: true, attempts: 8, quiet: true }))),
    api.read(rootOf(SCC.apiVersion), 'discover OpenShift').then(() => true, when([404], false)),
  ]);
  const defaults = openShift ? OPENSHIFT_DEFAULTS : DEFAULTS;
  // A dependent of something in the namespace is judged through its owner, or is garbage if that is gone.
  const local = new Set(kinds.map(groupKind));
  const dependent = ({ metadata }: KubeObject) =>
    metadata.ownerReferences?.length &&
    metadata.ownerReferences.every((owner) => local.has(groupKind(owner)));
  return lists.flat().filter((object) => !dependent(object) && !isDefault(object, defaults));
}

async function instances(api: Api, crd: Crd): Promise<KubeObject[]> {
  const { group, names, versions } = crd.spec;
  const served = versions.find((version) => version.served);
  const resource = served && definedBy(crd, { apiVersion: `${group}/${served.name}`, kind: names.kind });
  return resource ? api.list(resource, { metadataOnly: true }) : [];
}

/** Whether the stack's own pods made the object, so that it may go with its namespace or CRD. */
function isResidue(live: KubeObject): boolean {
  if (is(live, TOPOLOGY)) return writerOf(live) !== undefined;
  return (
    is(live, LEASE) && (live.metadata.name === DEFAULT_LEASE || managersOf(live).includes('kube-scheduler'))
  );
}

/** Why a namespace or CRD must stay: deleting it would take along something besides what is `leaving`. */
export const reasonToKeep: KeepRule = async (api, container, leaving) => {
  if (isTerminating(container)) return undefined;
  try {
    const contents = await (is(container, NAMESPACE)
      ? namespaceContents(api, container.metadata.name)
      : instances(api, container as Crd));
    const gone = (object: KubeObject) =>
      leaving.has(object.metadata.uid ?? '') || (ownerOf(object) !== undefined && isTerminating(object));
    const staying = contents.filter((object) => !gone(object) && !isResidue(object));
    const names = staying.map(({ kind, metadata }) => `${kind} ${metadata.name}`);
    return names.length > 0 ? `it still holds ${nameSome(names, 5)}` : undefined;
  } catch (error) {
    api.signal.throwIfAborted();
    if (!isExpected(error)) throw error;
    return `tasd cannot tell whether it is empty (${messageOf(causesOf(error)[0])})`;
  }
};
