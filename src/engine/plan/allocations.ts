// A node port or a cluster address belongs to one Service at a time, so its old Service must give it up first.

import { omit } from 'es-toolkit';
import { isFields, valueAt } from '../../base/data.js';
import { hasCode } from '../../kube/client/errors.js';
import { is, SERVICE } from '../../kube/kinds.js';
import { keyOf, type KubeObject } from '../../kube/objects.js';
import { itemsAt, textsIn } from './unvalidated.js';

/** The node ports and addresses of a Service. Any other object has none. */
function allocationsOf(object: KubeObject): string[] {
  const { spec } = is(object, SERVICE) ? object : { spec: undefined };
  const ports = [
    valueAt(spec, ['healthCheckNodePort']),
    ...itemsAt(spec, 'ports').map(({ nodePort }) => nodePort),
  ];
  const addresses = textsIn([valueAt(spec, ['clusterIP']), valueAt(spec, ['clusterIPs'])]);
  return [...ports.filter(Boolean).map(String), ...addresses.filter((each) => each && each !== 'None')];
}

/** The other Services that have a node port or an address which the object asks for. */
export function holdersOf(object: KubeObject, among: readonly KubeObject[]): KubeObject[] {
  const asked = allocationsOf(object);
  return asked.length === 0
    ? []
    : among.filter(
        (each) => keyOf(each) !== keyOf(object) && allocationsOf(each).some((one) => asked.includes(one)),
      );
}

export function isAllocated(error: unknown): boolean {
  return hasCode(error, 422, 500) && error.isAllocated;
}

/** The object with any node ports and addresses left for the server to choose. */
export function withoutAllocations(service: KubeObject): KubeObject {
  if (allocationsOf(service).length === 0) return service;
  const spec = isFields(service.spec) ? service.spec : {};
  const ports = itemsAt(spec, 'ports').map((port) => omit(port, ['nodePort']));
  return { ...service, spec: { ...omit(spec, ['clusterIP', 'clusterIPs', 'healthCheckNodePort']), ports } };
}
