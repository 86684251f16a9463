// Says who has written each key of a ConfigMap or a Secret.

import { type Fields, valueAt } from '../../base/data.js';
import type { KubeObject } from '../../kube/objects.js';
import { installers } from './adoption.js';
import { entriesOf, isOurs } from './managed-fields.js';
import { ownerOf } from './ownership.js';

/** Where a ConfigMap or a Secret has its keys. */
export const KEY_FIELDS = ['data', 'binaryData'];

/** The value of one key of a ConfigMap or a Secret. */
export function valueOfKey(object: KubeObject | undefined, key: string): unknown {
  return KEY_FIELDS.map((field) => valueAt(object, [field, key])).find((value) => value !== undefined);
}

function hasKey(fields: Fields | undefined, key: string): boolean {
  return KEY_FIELDS.some((field) => valueAt(fields, [`f:${field}`, `f:${key}`]));
}

/** The field managers that own one key of a ConfigMap or Secret. */
export function writersOfKey(live: KubeObject, key: string): string[] {
  return entriesOf(live).flatMap(({ manager = '', fieldsV1 }) => (hasKey(fieldsV1, key) ? manager : []));
}

/**
 * The keys of a ConfigMap or Secret that tasd did not write. If the object is not tasd's and `earlier` is given, they
 * are the keys that its installer did not write.
 */
export function keysOfOthers(live: KubeObject, earlier?: RegExp): string[] {
  const own = earlier && !ownerOf(live) ? installers(live, earlier) : entriesOf(live).filter(isOurs);
  // The entry without a manager holds the fields that `remove --orphan` gave up. It does not count for a key that
  // someone has written since.
  const isOwn = (key: string) =>
    own.some(
      ({ manager, fieldsV1 }) => hasKey(fieldsV1, key) && (!!manager || writersOfKey(live, key).length === 0),
    );
  return KEY_FIELDS.flatMap((field) => Object.keys(live[field] ?? {})).filter((key) => !isOwn(key));
}
