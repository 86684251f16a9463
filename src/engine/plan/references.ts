import { uniq } from 'es-toolkit';
import { groupBy, isList, valueAt } from '../../base/data.js';
import {
  CLUSTER_ROLE_BINDING,
  CRD,
  is,
  isCustomResource,
  NAMESPACE,
  ROLE_BINDING,
} from '../../kube/kinds.js';
import { groupKind, type KubeObject } from '../../kube/objects.js';
import type { Binding } from '../../kube/types.js';

/**
 * A field in which objects of the kinds `from` name an object of the kind `to`. `name` and `namespace` are paths,
 * with spaces between the keys. `*` stands for each item of a list.
 */
type Reference = [from: RegExp, to: string, name: string, namespace?: string];

const POD_SPEC_REFERENCES = [
  ['ServiceAccount', 'serviceAccountName'],
  ['ServiceAccount', 'serviceAccount'],
  ['PriorityClass', 'priorityClassName'],
  ['RuntimeClass', 'runtimeClassName'],
  ['Secret', 'imagePullSecrets * name'],
  ['Secret', 'volumes * secret secretName'],
  ['ConfigMap', 'volumes * configMap name'],
  ['Secret', 'volumes * projected sources * secret name'],
  ['ConfigMap', 'volumes * projected sources * configMap name'],
  ['Secret', 'volumes * csi nodePublishSecretRef name'],
  ['PersistentVolumeClaim', 'volumes * persistentVolumeClaim claimName'],
  ['StorageClass', 'volumes * ephemeral volumeClaimTemplate spec storageClassName'],
  ['ResourceClaim', 'resourceClaims * resourceClaimName'],
  ['ResourceClaimTemplate', 'resourceClaims * resourceClaimTemplateName'],
  ...['containers', 'initContainers'].flatMap((list): [string, string][] => [
    ['Secret', `${list} * env * valueFrom secretKeyRef name`],
    ['ConfigMap', `${list} * env * valueFrom configMapKeyRef name`],
    ['Secret', `${list} * envFrom * secretRef name`],
    ['ConfigMap', `${list} * envFrom * configMapRef name`],
  ]),
] as const;

const POD_SPECS = [
  [/^Pod$/, 'spec'],
  [/^(Deployment|DaemonSet|StatefulSet|ReplicaSet|Job)$/, 'spec template spec'],
  [/^CronJob$/, 'spec jobTemplate spec template spec'],
] as const;

/** The references that decide the apply order. They must form no cycle, or two objects would wait for each other. */
const REFERENCES: readonly Reference[] = [
  [/^Secret$/, 'ServiceAccount', 'metadata annotations kubernetes.io/service-account.name'],
  [/^PersistentVolume(Claim)?$/, 'StorageClass', 'spec storageClassName'],
  [/^PersistentVolumeClaim$/, 'PersistentVolume', 'spec volumeName'],
  [/^VolumeSnapshot(Content)?$/, 'VolumeSnapshotClass', 'spec volumeSnapshotClassName'],
  [/^StatefulSet$/, 'StorageClass', 'spec volumeClaimTemplates * spec storageClassName'],
  [/^StatefulSet$/, 'Service', 'spec serviceName'],
  [/^Ingress$/, 'IngressClass', 'spec ingressClassName'],
  [/^FlowSchema$/, 'PriorityLevelConfiguration', 'spec priorityLevelConfiguration name'],
  [/^ValidatingAdmissionPolicyBinding$/, 'ValidatingAdmissionPolicy', 'spec policyName'],
  [/^MutatingAdmissionPolicyBinding$/, 'MutatingAdmissionPolicy', 'spec policyName'],
  [/^APIService$/, 'Service', 'spec service name', 'spec service namespace'],
  [
    /WebhookConfiguration$/,
    'Service',
    'webhooks * clientConfig service name',
    'webhooks * clientConfig service namespace',
  ],
  ...POD_SPECS.flatMap(([from, spec]) =>
    POD_SPEC_REFERENCES.map(([to, name]): Reference => [from, to, `${spec} ${name}`]),
  ),
];

function textsAt(object: KubeObject, path: string): string[] {
  const step = (values: unknown[], key: string) =>
    values.flatMap((value) => (key === '*' ? (isList(value) ? value : []) : [valueAt(value, [key])]));
  return path
    .split(' ')
    .reduce(step, [object])
    .map((value) => (typeof value === 'string' ? value : ''));
}

/** The name by which other objects refer to this one. */
function offeredAs(object: KubeObject): string {
  const { kind, metadata } = object;
  if (is(object, CRD))
    return `${kind}/${textsAt(object, 'spec names kind').join()}.${textsAt(object, 'spec group').join()}`;
  return isCustomResource(object) ? '' : `${kind}/${metadata.namespace ?? ''}/${metadata.name}`;
}

function soughtBy(object: KubeObject): string[] {
  const { namespace: own = '' } = object.metadata;
  const inReach = (kind: string, name: string, namespace = own) => [
    `${kind}/${namespace}/${name}`,
    `${kind}//${name}`,
  ];
  const { roleRef } = object as Partial<Binding>;
  const named = REFERENCES.filter(([from]) => from.test(object.kind)).flatMap(([, kind, name, namespace]) => {
    const namespaces = namespace ? textsAt(object, namespace) : [];
    return textsAt(object, name).flatMap((each, index) => inReach(kind, each, namespaces[index]));
  });
  return [
    `${NAMESPACE.kind}//${own}`,
    `${CRD.kind}/${groupKind(object)}`,
    ...(roleRef && is(object, ROLE_BINDING, CLUSTER_ROLE_BINDING) ? inReach(roleRef.kind, roleRef.name) : []),
    ...named,
  ];
}

/** A function that finds, among `objects`, an object's namespace, its CRD and all that it names. */
export function referenceFinder(objects: readonly KubeObject[]): (object: KubeObject) => KubeObject[] {
  const offered = groupBy(objects, offeredAs);
  return (object) => uniq(soughtBy(object)).flatMap((name) => offered.get(name) ?? []);
}
