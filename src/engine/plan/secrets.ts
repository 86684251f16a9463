import { isFields } from '../../base/data.js';
import { groupKind, type KubeObject } from '../../kube/objects.js';

/**
 * A Secret with its `stringData` moved into `data`, as the server stores it. Applied as `stringData`,
 * its keys would have no owner: a dropped one would stay, and a change by hand would raise no conflict.
 */
export function asStored(object: KubeObject): KubeObject {
  const { stringData, ...rest } = object;
  const data = object.data ?? {};
  if (groupKind(object) !== 'Secret' || !isFields(stringData) || !isFields(data)) return object;
  const entries = Object.entries(stringData);
  // Any other type is a mistake, which the server names.
  if (!entries.every(([, value]) => typeof value === 'string')) return object;
  const encoded = entries.map(
    ([key, value]) => [key, Buffer.from(String(value)).toString('base64')] as const,
  );
  return { ...rest, data: { ...data, ...Object.fromEntries(encoded) } };
}
