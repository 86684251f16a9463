import { isDeepStrictEqual } from 'node:util';
import { type Fields, isFields, isList, overlay, valueAt } from '../../base/data.js';
import { FIELD_MANAGER } from '../../kube/client/api.js';
import type { KubeObject, ManagedFields } from '../../kube/objects.js';
import { ORPHANED, OWNER, PART_OF } from './ownership.js';

/** Whether an entry of managedFields holds what tasd has applied. */
export function isOurs({ manager, operation, subresource }: ManagedFields): boolean {
  return manager === FIELD_MANAGER && operation === 'Apply' && !subresource;
}

/** An object's managedFields, without the entries for its status. */
export function entriesOf({ metadata }: KubeObject): ManagedFields[] {
  return (metadata.managedFields ?? []).filter(({ subresource }) => subresource !== 'status');
}

/** All fields of these entries, as one FieldsV1 set. */
export function fieldsOf(entries: readonly ManagedFields[]): Fields {
  return entries.reduce<Fields>((fields, entry) => overlay(fields, entry.fieldsV1 ?? {}), {});
}

/** Whether a FieldsV1 key, such as `k:{"name":"a"}` or `v:"a"`, names this item of a list. */
export function namesItem(key: string, item: unknown): boolean {
  const wanted: unknown = JSON.parse(key.slice(2));
  if (key.startsWith('v:') || !isFields(wanted)) return isDeepStrictEqual(wanted, item);
  return isFields(item) && Object.entries(wanted).every(([field, value]) => item[field] === value);
}

/** The part of `value` that a FieldsV1 set covers. */
function project(fields: Fields, value: unknown): unknown {
  if (Object.keys(fields).length === 0) return value;
  const keys = Object.keys(fields).filter((key) => key !== '.');
  if (isList(value)) {
    return value.flatMap((item) =>
      keys.filter((key) => namesItem(key, item)).map((key) => project(fields[key] as Fields, item)),
    );
  }
  if (!isFields(value)) return value;
  const present = keys.filter((key) => key.slice(2) in value);
  return Object.fromEntries(
    present.map((key) => [key.slice(2), project(fields[key] as Fields, value[key.slice(2)])]),
  );
}

/** The object with only the fields of a FieldsV1 set, and its kind and name. */
export function extract(live: KubeObject, fields: Fields): KubeObject {
  const { name, namespace } = live.metadata;
  const identity = {
    apiVersion: live.apiVersion,
    kind: live.kind,
    metadata: namespace ? { name, namespace } : { name },
  };
  return overlay(identity, project({ '.': {}, ...fields }, live) as Fields) as KubeObject;
}

/** What tasd last applied, less whatever others have taken over or removed since. */
export function appliedPart(live: KubeObject): KubeObject {
  return extract(live, fieldsOf(entriesOf(live).filter(isOurs)));
}

/** Whether someone besides tasd has set a field in a workload's pod template. */
export function sharesTemplate(workload: KubeObject): boolean {
  return entriesOf(workload).some(
    (entry) => !isOurs(entry) && valueAt(entry.fieldsV1, ['f:spec', 'f:template']),
  );
}

/**
 * The FieldsV1 set `fields`, without the fields that are in `theirs` and not in `ours`. A list item keeps the key
 * fields that identify it.
 */
function subtract(fields: Fields, theirs: unknown, ours: unknown, keys: readonly string[] = []): Fields {
  const rest = Object.entries(fields as Record<string, Fields>).flatMap(
    ([field, inner]): [string, Fields][] => {
      const [their, our] = [theirs, ours].map((set) => (isFields(set) ? set[field] : undefined));
      if (!their || keys.includes(field.slice(2))) return [[field, inner]];
      if (Object.keys(inner).length === 0) return our ? [[field, inner]] : [];
      const itemKeys = field.startsWith('k:') ? Object.keys(JSON.parse(field.slice(2)) as Fields) : [];
      const left = subtract(inner, their, our, itemKeys);
      return Object.keys(left).length > 0 ? [[field, left]] : [];
    },
  );
  return Object.fromEntries(rest);
}

/**
 * The manifest that turns `now` back into `before`. It has the old value of each field that tasd owned then or owns
 * now, except for the fields that others have set since. Without `now`, the object is gone, and the manifest has
 * every field that any manager owned.
 */
export function restoringManifest(before: KubeObject, now?: KubeObject): KubeObject {
  const then = entriesOf(before);
  if (!now) return extract(before, fieldsOf(then));
  const ours = entriesOf(now).filter(isOurs);
  // Before an adoption tasd owned no field, so the fields of all earlier managers are restored.
  const owned = then.some(isOurs) ? then.filter(isOurs) : then;
  const theirs = fieldsOf(entriesOf(now).filter((entry) => !isOurs(entry)));
  return extract(before, subtract(fieldsOf([...owned, ...ours]), theirs, fieldsOf(ours)));
}

/** The FieldsV1 set `fields`, without the fields in `taken`. */
export function withoutFields(fields: Fields, taken: unknown): Fields {
  const rest = Object.entries(fields as Record<string, Fields>).flatMap(
    ([key, inner]): [string, Fields][] => {
      const other = valueAt(taken, [key]);
      const left = other ? withoutFields(inner, other) : inner;
      return !other || Object.keys(left).length > 0 ? [[key, left]] : [];
    },
  );
  return Object.fromEntries(rest);
}

/** The fields that are in both sets. */
function intersect(a: Fields, b: Fields): Fields {
  const isMember = (set: Fields) => Object.keys(set).length === 0 || '.' in set;
  const both = Object.entries(a as Record<string, Fields>).flatMap(([field, inner]): [string, Fields][] => {
    const other = b[field];
    if (!isFields(other)) return [];
    const common = intersect(inner, other);
    return Object.keys(common).length > 0 || (isMember(inner) && isMember(other)) ? [[field, common]] : [];
  });
  return Object.fromEntries(both);
}

/**
 * The managedFields of a `restored` object, with each field that tasd took given back to the manager that had it
 * `before`. Undefined if tasd took no field.
 */
export function returnedFields(before: KubeObject, restored: KubeObject): ManagedFields[] | undefined {
  const entries = restored.metadata.managedFields ?? [];
  const held = fieldsOf(entries.filter(isOurs));
  const kept = intersect(held, fieldsOf(entriesOf(before).filter(isOurs)));
  const identity = ({ manager, operation, subresource }: ManagedFields) =>
    [manager, operation, subresource].join();
  const returned = entriesOf(before)
    .filter((entry) => !isOurs(entry))
    .flatMap((entry) => {
      const has = fieldsOf(entries.filter((each) => identity(each) === identity(entry)));
      const fieldsV1 = overlay(has, intersect(entry.fieldsV1 ?? {}, held));
      return isDeepStrictEqual(fieldsV1, has) ? [] : { ...entry, fieldsV1 };
    });
  if (returned.length === 0) return undefined;
  const rest = entries
    .filter((entry) => !returned.some((each) => identity(each) === identity(entry)))
    .map((entry) => (isOurs(entry) ? { ...entry, fieldsV1: kept } : entry));
  return [...rest, ...returned];
}

/**
 * The largest field set that is stored in an annotation. Kubernetes limits an object's annotations to 256 KiB in all.
 */
const LARGEST_FIELD_SET = 64 * 1024;

/**
 * The merge patch of the metadata with which `remove --orphan` gives an object up. tasd's fields stay but have no
 * manager, so that the next tool meets no conflict. An annotation lists those fields, so that a later adoption can
 * remove the stale ones.
 */
export function orphaning(live: KubeObject) {
  const entries = live.metadata.managedFields ?? [];
  const fields = JSON.stringify(fieldsOf(entries.filter(isOurs)));
  // The server ignores an empty managedFields list, so tasd's entry stays, and owns only this annotation.
  const own = { 'f:metadata': { 'f:annotations': { [`f:${ORPHANED}`]: {} } } };
  return {
    labels: { [PART_OF]: null },
    annotations: { [OWNER]: null, [ORPHANED]: fields.length > LARGEST_FIELD_SET ? '{}' : fields },
    managedFields: entries.map((entry) => (isOurs(entry) ? { ...entry, fieldsV1: own } : entry)),
  };
}
