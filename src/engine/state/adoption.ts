// Says which fields of someone else's object came from its installer. An adoption takes those, and leaves the rest.

import { pick } from 'es-toolkit';
import { type Fields, isFields, isList, overlay, valueAt } from '../../base/data.js';
import { parseJson } from '../../base/json.js';
import { KEEP_MARKS } from '../../base/keep-marks.js';
import { FIELD_MANAGER } from '../../kube/client/api.js';
import { isWorkload } from '../../kube/kinds.js';
import type { KubeObject, ManagedFields } from '../../kube/objects.js';
import { entriesOf, extract, fieldsOf, isOurs, namesItem, withoutFields } from './managed-fields.js';
import {
  isInstallersMark,
  isRecreatedWithMarks,
  isToolsFieldManager,
  LAST_APPLIED,
  ORPHANED,
  OWNER,
} from './ownership.js';

const INSTALLERS = /^(tasd|kubectl(-client-side-apply|-last-applied|-create)?|before-first-apply)$/;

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
  return namesItem(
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

/**
 * The fields that an adoption takes from whoever restored an object. The restorer owns all that was in the backup, even
 * a key that an operator wrote or the volume of a claim. So tasd takes only its marks, what the manifest has, and a
 * workload's pod template and strategy, in which a stale field would change what runs or block an update.
 */
function takenFromRestorer(live: KubeObject, manifest?: KubeObject): Fields {
  const fields = fieldsOf(entriesOf(live).filter((entry) => isRestorer(entry, live)));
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
export function installers(live: KubeObject, earlier: RegExp): ManagedFields[] {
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
      isRestorer(entry, live) ? { ...entry, fieldsV1: withoutFields(entry.fieldsV1 ?? {}, restored) } : entry,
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
    fieldsV1: fieldsOf(taken),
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
  return extract(live, fieldsOf(others.filter(({ subresource }) => subresource !== 'status')));
}
