import { all, Failure } from '../../base/problem.js';
import { nameSome } from '../../base/text.js';
import type { Run } from '../../engine/model.js';
import { ownerOf } from '../../engine/state/ownership.js';
import { rootOf } from '../../kube/client/discovery.js';
import { when } from '../../kube/client/errors.js';
import { definedBy, is, NAMESPACE, SCC } from '../../kube/kinds.js';
import { groupKind, isTerminating, type KubeObject } from '../../kube/objects.js';
import type { Crd } from '../../kube/types.js';

/** What Kubernetes puts into every namespace. */
const FURNITURE = [/^ServiceAccount\/default$/, /^ConfigMap\/kube-root-ca\.crt$/];
const OPENSHIFT_FURNITURE = [
  ...FURNITURE,
  /^ServiceAccount\/(builder|deployer)$/,
  /^ConfigMap\/openshift-service-ca\.crt$/,
  /^RoleBinding\.rbac\.authorization\.k8s\.io\/system:(image-pullers|image-builders|deployers)$/,
];

function isFurniture(object: KubeObject, patterns: readonly RegExp[]): boolean {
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

async function namespaceContents({ api }: Run, namespace: string): Promise<KubeObject[]> {
  // OpenShift serves its RBAC objects a second time, under a group of its own.
  const kinds = (await api.discovery.namespacedKinds(api)).filter(
    ({ kind, apiVersion }) => kind !== 'Event' && !apiVersion.startsWith('authorization.openshift.io/'),
  );
  const [lists, openShift] = await all([
    all(kinds.map((kind) => api.list(kind, { namespace, metadataOnly: true, attempts: 8, quiet: true }))),
    api.read(rootOf(SCC.apiVersion), 'discover OpenShift').then(() => true, when([404], false)),
  ]);
  const furniture = openShift ? OPENSHIFT_FURNITURE : FURNITURE;
  // A dependent of something in the namespace is judged through its owner, or is garbage if that is gone.
  const local = new Set(kinds.map(groupKind));
  const dependent = ({ metadata }: KubeObject) =>
    metadata.ownerReferences?.length &&
    metadata.ownerReferences.every((owner) => local.has(groupKind(owner)));
  return lists.flat().filter((object) => !dependent(object) && !isFurniture(object, furniture));
}

async function instances({ api }: Run, definition: Crd): Promise<KubeObject[]> {
  const { group, names, versions } = definition.spec;
  const served = versions.find((version) => version.served);
  const resource =
    served && definedBy(definition, { apiVersion: `${group}/${served.name}`, kind: names.kind });
  return resource ? api.list(resource, { metadataOnly: true }) : [];
}

/** Why a namespace or CRD must stay: deleting it would take along something besides what is `leaving`. */
export async function reasonToKeep(
  run: Run,
  container: KubeObject,
  leaving: ReadonlySet<string>,
): Promise<string | undefined> {
  try {
    const contents = await (is(container, NAMESPACE)
      ? namespaceContents(run, container.metadata.name)
      : instances(run, container as Crd));
    const gone = (object: KubeObject) =>
      leaving.has(object.metadata.uid ?? '') || (ownerOf(object) !== undefined && isTerminating(object));
    const staying = contents.filter((object) => !gone(object) && !run.rules.residue(object));
    return staying.length > 0
      ? `it still holds ${nameSome(
          staying.map(({ kind, metadata }) => `${kind} ${metadata.name}`),
          5,
        )}`
      : undefined;
  } catch (error) {
    run.api.signal.throwIfAborted();
    if (!(error instanceof Failure)) throw error;
    return `tasd cannot tell whether it is empty (${error.problems[0]?.message.replace(/\.$/, '') ?? ''})`;
  }
}
