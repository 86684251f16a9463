import { pick } from 'es-toolkit';
import { isDeepStrictEqual } from 'node:util';
import { type Fields, isFields, isList, overlay, valueAt } from '../../base/data.js';
import { parseJson } from '../../base/json.js';
import { KEEP_MARKS } from '../../base/keep-marks.js';
import { FIELD_MANAGER } from '../../kube/client/api.js';
import { isWorkload } from '../../kube/kinds.js';
import type { KubeObject, ManagedFields } from '../../kube/objects.js';
import {
  isInstallersMark,
  isRecreatedWithMarks,
  isToolsFieldManager,
  LAST_APPLIED,
  ORPHANED,
  OWNER,
  ownerOf,
  PART_OF,
} from './ownership.js';

const INSTALLERS = /^(tasd|kubectl(-client-side-apply|-last-applied|-create)?|before-first-apply)$/;

function isOurs({ manager, operation, subresource }: ManagedFields): boolean {
  return manager === FIELD_MANAGER && operation === 'Apply' && !subresource;
}

function entriesOf({ metadata }: KubeObject): ManagedFields[] {
  return (metadata.managedFields ?? []).filter(({ subresource }) => subresource !== 'status');
}

function union(entries: readonly ManagedFields[]): Fields {
  return entries.reduce<Fields>((fields, entry) => overlay(fields, entry.fieldsV1 ?? {}), {});
}

/** Whether a FieldsV1 key, such as `k:{"name":"a"}` or `v:"a"`, names this item of a list. */
function names(key: string, item: unknown): boolean {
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
      keys.filter((key) => names(key, item)).map((key) => project(fields[key] as Fields, item)),
    );
  }
  if (!isFields(value)) return value;
  const present = keys.filter((key) => key.slice(2) in value);
  return Object.fromEntries(
    present.map((key) => [key.slice(2), project(fields[key] as Fields, value[key.slice(2)])]),
  );
}

function extract(live: KubeObject, fields: Fields): KubeObject {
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
  return extract(live, union(entriesOf(live).filter(isOurs)));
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
  if (!now) return extract(before, union(then));
  const ours = entriesOf(now).filter(isOurs);
  // Before an adoption tasd owned no field, so the fields of all earlier managers are restored.
  const owned = then.some(isOurs) ? then.filter(isOurs) : then;
  const theirs = union(entriesOf(now).filter((entry) => !isOurs(entry)));
  return extract(before, subtract(union([...owned, ...ours]), theirs, union(ours)));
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
  const held = union(entries.filter(isOurs));
  const kept = intersect(held, union(entriesOf(before).filter(isOurs)));
  const identity = ({ manager, operation, subresource }: ManagedFields) =>
    [manager, operation, subresource].join();
  const returned = entriesOf(before)
    .filter((entry) => !isOurs(entry))
    .flatMap((entry) => {
      const has = union(entries.filter((each) => identity(each) === identity(entry)));
      const fieldsV1 = overlay(has, intersect(entry.fieldsV1 ?? {}, held));
      return isDeepStrictEqual(fieldsV1, has) ? [] : { ...entry, fieldsV1 };
    });
  if (returned.length === 0) return undefined;
  const rest = entries
    .filter((entry) => !returned.some((each) => identity(each) === identity(entry)))
    .map((entry) => (isOurs(entry) ? { ...entry, fieldsV1: kept } : entry));
  return [...rest, ...returned];
}

const MARK_PLACES = ['labels', 'annotations'];

/** The keys of the labels and annotations that an entry owns. */
function marksOwnedBy({ fieldsV1 }: ManagedFields): string[] {
  return MARK_PLACES.flatMap((place) =>
    Object.keys(valueAt(fieldsV1, ['f:metadata', `f:${place}`]) ?? {}).map((key) => key.slice(2)),
  );
}

/**
 * Whether a manifest with these labels and annotations is an installer's whole manifest. The render of a namespace that
 * the user named has none of an installer's labels, so it is known by all that it has in their place.
 */
function isWholeManifest(marks: readonly string[]): boolean {
  const ofNamedNamespace = ['kubernetes.io/metadata.name', ...Object.keys(KEEP_MARKS)];
  return marks.some(isInstallersMark) || ofNamedNamespace.every((key) => marks.includes(key));
}

/**
 * Whether an entry comes from a client-side apply of an installer's whole manifest. Such an entry owns only the fields
 * that the apply changed, so the stored manifest must tell. A manifest with one of tasd's annotations is an edited copy
 * of the live object, and what it added is the user's.
 */
function isWholeClientSideApply(entry: ManagedFields, live: KubeObject): boolean {
  if (entry.manager !== 'kubectl-client-side-apply' && !marksOwnedBy(entry).includes(LAST_APPLIED))
    return false;
  const manifest = parseJson(live.metadata.annotations?.[LAST_APPLIED] ?? '');
  const marks = MARK_PLACES.flatMap((place) => Object.keys(valueAt(manifest, ['metadata', place]) ?? {}));
  return isWholeManifest(marks) && !marks.includes(OWNER) && !marks.includes(ORPHANED);
}

/** Whether an entry is that of whoever restored the object from a backup. */
function isRestorer(entry: ManagedFields, live: KubeObject): boolean {
  return isRecreatedWithMarks(live) && marksOwnedBy(entry).includes(OWNER);
}

/** Whether a FieldsV1 key names this item of a manifest, which may leave a key field to the server's default. */
function namesDeclared(key: string, item: unknown): boolean {
  return names(
    key,
    key.startsWith('k:') && isFields(item) ? { ...(JSON.parse(key.slice(2)) as Fields), ...item } : item,
  );
}

/** The fields of a FieldsV1 set that `value` has. */
function declaredIn(fields: Fields, value: unknown): Fields {
  const declared = Object.entries(fields as Record<string, Fields>).flatMap(
    ([key, inner]): [string, Fields][] => {
      if (key === '.') return [[key, inner]];
      const own = isList(value)
        ? value.find((item) => namesDeclared(key, item))
        : valueAt(value, [key.slice(2)]);
      if (own === undefined) return [];
      const below = declaredIn(inner, own);
      return Object.keys(below).length > 0 || Object.keys(inner).length === 0 ? [[key, below]] : [];
    },
  );
  return Object.fromEntries(declared);
}

/** The FieldsV1 set `fields`, without the fields in `taken`. */
function without(fields: Fields, taken: unknown): Fields {
  const rest = Object.entries(fields as Record<string, Fields>).flatMap(
    ([key, inner]): [string, Fields][] => {
      const other = valueAt(taken, [key]);
      const left = other ? without(inner, other) : inner;
      return !other || Object.keys(left).length > 0 ? [[key, left]] : [];
    },
  );
  return Object.fromEntries(rest);
}

/**
 * The fields that an adoption takes from whoever restored an object. The restorer owns all that was in the backup, even
 * a key that an operator wrote or the volume of a claim. So tasd takes only its marks, what the manifest has, and a
 * workload's pod template and strategy, in which a stale field would change what runs or block an update.
 */
function takenFromRestorer(live: KubeObject, manifest?: KubeObject): Fields {
  const fields = union(entriesOf(live).filter((entry) => isRestorer(entry, live)));
  const spec = (valueAt(fields, ['f:spec']) ?? {}) as Fields;
  const rollout = isWorkload(live) && pick(spec, ['f:template', 'f:strategy', 'f:updateStrategy']);
  const annotations = { [`f:${OWNER}`]: {}, [`f:${LAST_APPLIED}`]: {} };
  const always = {
    'f:metadata': { 'f:annotations': annotations },
    ...(rollout ? { 'f:spec': rollout } : {}),
  };
  return overlay(declaredIn(fields, manifest), always);
}

/**
 * The managedFields entries of the tool that installed an object, as opposed to controllers and later edits by hand.
 */
function installers(live: KubeObject, earlier: RegExp): ManagedFields[] {
  const entries = (live.metadata.managedFields ?? []).filter(
    (entry) => !entry.subresource && !isRestorer(entry, live),
  );
  const orphaned = parseJson(live.metadata.annotations?.[ORPHANED] ?? '');
  const known = [
    ...entries.filter(
      ({ manager = '' }) => INSTALLERS.test(manager) || earlier.test(manager) || isToolsFieldManager(manager),
    ),
    ...(isFields(orphaned) ? [{ fieldsV1: orphaned }] : []),
  ];
  // The manager that applied the whole manifest owns its labels. An entry of an installing tool that owns no such
  // label may have added only a key, which is someone's data.
  const whole = known.filter(
    (entry) => isWholeManifest(marksOwnedBy(entry)) || isWholeClientSideApply(entry, live),
  );
  if (whole.length > 0 || isRecreatedWithMarks(live))
    return known.filter((entry) => entry.manager === FIELD_MANAGER || whole.includes(entry));
  return known.length > 0
    ? known
    : entries.toSorted((a, b) => (a.time ?? '').localeCompare(b.time ?? '')).slice(0, 1);
}

/** Splits an object's managedFields into what an adoption gives to tasd, and what it leaves to the others. */
function splitForAdoption(live: KubeObject, earlier: RegExp, manifest?: KubeObject) {
  const taken = installers(live, earlier);
  const others = (live.metadata.managedFields ?? []).filter((entry) => !taken.includes(entry));
  if (!isRecreatedWithMarks(live)) return { taken, others };
  const restored = takenFromRestorer(live, manifest);
  return {
    taken: [...taken, { fieldsV1: restored }],
    others: others.map((entry) =>
      isRestorer(entry, live) ? { ...entry, fieldsV1: without(entry.fieldsV1 ?? {}, restored) } : entry,
    ),
  };
}

/**
 * The object's managedFields with its installer's fields transferred to tasd, so that the next apply removes the
 * fields that tasd does not want. Undefined if there is nothing to transfer. `earlier` matches the field managers of
 * further installers, and `manifest` is what tasd is about to apply.
 */
export function transferredFields(
  live: KubeObject,
  earlier: RegExp,
  manifest?: KubeObject,
): ManagedFields[] | undefined {
  const { taken, others } = splitForAdoption(live, earlier, manifest);
  const isClaim = ({ manager = '' }: ManagedFields) => isToolsFieldManager(manager);
  if (taken.every(isOurs) && !others.some(isClaim)) return undefined;
  const ours = {
    manager: FIELD_MANAGER,
    operation: 'Apply',
    apiVersion: live.apiVersion,
    fieldsType: 'FieldsV1',
    fieldsV1: union(taken),
  };
  // A remaining entry of Helm, Flux or Argo CD is renamed. Under the tool's name it would still count as a claim.
  return [
    ours,
    ...others.map((entry) =>
      isClaim(entry) ? { ...entry, manager: `formerly-${entry.manager ?? ''}` } : entry,
    ),
  ];
}

/** The fields of an object that its installer does not own. An adoption leaves them to their managers. */
export function partOfOthers(live: KubeObject, earlier: RegExp): KubeObject {
  const { others } = splitForAdoption(live, earlier);
  return extract(live, union(others.filter(({ subresource }) => subresource !== 'status')));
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
  const fields = JSON.stringify(union(entries.filter(isOurs)));
  // The server ignores an empty managedFields list, so tasd's entry stays, and owns only this annotation.
  const own = { 'f:metadata': { 'f:annotations': { [`f:${ORPHANED}`]: {} } } };
  return {
    labels: { [PART_OF]: null },
    annotations: { [OWNER]: null, [ORPHANED]: fields.length > LARGEST_FIELD_SET ? '{}' : fields },
    managedFields: entries.map((entry) => (isOurs(entry) ? { ...entry, fieldsV1: own } : entry)),
  };
}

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
