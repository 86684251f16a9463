import { omit } from 'es-toolkit';
import { groupBy, isFields, isList, valueAt } from '../../base/data.js';
import { CLUSTER_ROLE, is, isCustomResource, ROLE, runsPods } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import { policyRulesOf, textsIn } from './unvalidated.js';

// Finds the objects that an object refers to, by the names of its fields. Kubernetes names a field after the kind
// that it refers to, as with `secretName`, `configMapKeyRef` or `service`. So this also finds the fields that the
// table in references.ts lacks, such as those of a newer Kubernetes.

interface Mention {
  readonly name: string;
  /** A word that ends with the kind's name. It is absent if any kind may be meant. */
  readonly kind?: string;
  readonly namespace?: string;
  readonly isOptional?: boolean;
  /** The keys that are read of a Secret or a ConfigMap, if they are named. */
  readonly keys?: readonly string[];
}

/** The kind that a field's name suggests. Undefined for a field such as `paramRef`, which may refer to any kind. */
function kindIn(field: string): string | undefined {
  const word = field.replace(/(-?name|(key)?ref|s)$/i, '');
  return field.endsWith('Ref') && !/(secret|configmap)$/i.test(word) ? undefined : word;
}

function mentionsAt(field: string, value: unknown): Mention[] {
  if (isList(value)) return value.flatMap((item) => mentionsAt(field, item));
  if (!isFields(value)) return [];
  const { kind, namespace, optional, items } = value;
  const about = {
    namespace: textsIn(namespace)[0],
    isOptional: optional === true,
    keys: [value, ...(isList(items) ? items : [])].flatMap((each) => textsIn(valueAt(each, ['key']))),
  };
  return Object.entries(value).flatMap(([key, each]) => {
    if (typeof each !== 'string') return mentionsAt(key, each);
    const word = key === 'name' ? (textsIn(kind)[0] ?? kindIn(field)) : kindIn(key);
    return /name$/i.test(key) ? { ...about, name: each, kind: word } : [];
  });
}

/** The CSI driver that a volume, a volume snapshot, a StorageClass or a snapshot class relies on, if any. */
export function driversOf(object: KubeObject): string[] {
  const paths = [['provisioner'], ['driver'], ['spec', 'driver'], ['spec', 'csi', 'driver']];
  return /Volume|^StorageClass$/.test(object.kind) ? textsIn(paths.map((path) => valueAt(object, path))) : [];
}

/**
 * The names that an object refers to. Any text in a custom resource's spec may be a name. A binding's subjects are
 * left out, since the binding does not need them.
 */
export function mentionsIn(object: KubeObject): Mention[] {
  const loose = [
    ...driversOf(object),
    ...(isCustomResource(object) ? textsIn(object.spec) : []),
    ...(is(object, ROLE, CLUSTER_ROLE) ? policyRulesOf(object).flatMap((rule) => rule.resourceNames) : []),
  ];
  const fields = omit(object, ['metadata', 'status', 'subjects', 'data']);
  return [...mentionsAt('', fields), ...loose.map((name) => ({ name }))];
}

/** A function that finds, among the objects that run no pods, each one that an object mentions. */
export function mentionFinder(
  among: readonly KubeObject[],
): (object: KubeObject) => (Mention & { readonly target: KubeObject })[] {
  const byName = groupBy(
    among.filter((each) => !runsPods(each)),
    ({ metadata }) => metadata.name,
  );
  return (object) =>
    mentionsIn(object).flatMap((mention) => {
      const { name, kind, namespace = object.metadata.namespace } = mention;
      const isMeant = (each: KubeObject) =>
        (!namespace || [undefined, namespace].includes(each.metadata.namespace)) &&
        (kind?.toLowerCase().endsWith(each.kind.toLowerCase()) ?? true);
      return (byName.get(name) ?? []).filter(isMeant).map((target) => ({ ...mention, target }));
    });
}
