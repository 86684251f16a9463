import { isFields, valueAt } from '../base/data.js';
import { CRD, TOPOLOGY } from '../kube/kinds.js';
import { groupOf, type Ref, refOf } from '../kube/objects.js';
import type { Crd } from '../kube/types.js';

export const TOPOLOGY_CRD: Ref = refOf({
  ...CRD,
  name: `${TOPOLOGY.plural}.${groupOf(TOPOLOGY)}`,
});

const VERSION = 'v1alpha2';
/** The fields that the updaters write and the scheduler reads. The server silently drops any that a schema lacks. */
const FIELDS = [
  'attributes.name',
  'attributes.value',
  'zones.name',
  'zones.type',
  'zones.resources.name',
  'zones.resources.available',
];

function keeps(schema: unknown, [field, ...rest]: string[]): boolean {
  if (!isFields(schema)) return false;
  if (field === undefined) return true;
  if (schema.items) return keeps(schema.items, [field, ...rest]);
  const inner = valueAt(schema, ['properties', field]);
  return inner ? keeps(inner, rest) : schema['x-kubernetes-preserve-unknown-fields'] === true;
}

/** Why the stack cannot work with someone else's CRD, if it cannot. */
export function incompatibility({ spec }: Crd): string | undefined {
  if (spec.scope !== 'Cluster') return 'it is namespaced';
  if (spec.names.kind !== TOPOLOGY.kind) return `its kind is ${spec.names.kind}`;
  const used = spec.versions.find(({ name, served }) => name === VERSION && served);
  if (!used) return `it does not serve ${VERSION}`;
  const stored =
    spec.conversion?.strategy === 'Webhook' ? [] : spec.versions.filter(({ storage }) => storage);
  for (const version of [used, ...stored]) {
    const lost = FIELDS.find((field) => !keeps(version.schema?.openAPIV3Schema, field.split('.')));
    if (lost) return `its ${version.name} schema lacks ${lost}`;
  }
  return undefined;
}
