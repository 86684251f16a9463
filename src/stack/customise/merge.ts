import { omit } from 'es-toolkit';
import { type Fields, isFields, isList } from '../../base/data.js';

/** The lists whose items Kubernetes tells apart by something other than their name. */
const MERGE_KEYS = new Map([
  ['volumeMounts', ['mountPath']],
  ['volumeDevices', ['devicePath']],
  ['ports', ['containerPort', 'port']],
]);

function mergeKey(item: Fields, field: string): string | undefined {
  return [...(MERGE_KEYS.get(field) ?? []), 'name'].find((key) => key in item);
}

function isKeyedList(value: unknown, field: string): value is Fields[] {
  return isList(value) && value.every((item) => isFields(item) && mergeKey(item, field));
}

/** The items of a list that one item of a patch means. */
function targetsOf(change: Fields, items: readonly Fields[], field: string): Fields[] {
  const key = mergeKey(change, field) ?? 'name';
  const matching = items.filter((item) => item[key] === change[key]);
  if (field !== 'ports' || key === 'name') return matching;
  const same = matching.filter(({ protocol = 'TCP' }) => protocol === (change.protocol ?? 'TCP'));
  // No two ports may share a name, so a known name with a new number moves that port.
  return same.length > 0 ? same : items.filter(({ name }) => name !== undefined && name === change.name);
}

function mergeLists(base: readonly Fields[], patch: readonly Fields[], field: string): unknown[] {
  const changes = new Map<Fields, Fields>();
  const added: Fields[] = [];
  for (const change of patch) {
    const targets = targetsOf(
      change,
      base.filter((item) => !changes.has(item)),
      field,
    );
    for (const item of targets) changes.set(item, change);
    if (targets.length === 0) added.push(change);
  }
  const pairs = [
    ...base.map((item) => [item, changes.get(item) ?? {}] as const),
    ...added.map((item) => [{}, item] as const),
  ];
  return pairs
    .filter(([, change]) => change.$patch !== 'delete')
    .map(([item, change]) => merge(item, change));
}

/** Maps merge, null deletes, lists merge by their items' key, and a list without one is replaced. */
export function merge(base: unknown, patch: unknown, field = ''): unknown {
  const items = base ?? [];
  if (isKeyedList(patch, field) && patch.length > 0 && isKeyedList(items, field))
    return mergeLists(items, patch, field);
  if (!isFields(patch)) return patch;
  const old = isFields(base) ? base : {};
  const changed = Object.entries(patch).map(([key, value]): [string, unknown] => [
    key,
    merge(old[key], value, key),
  ]);
  return omit(
    { ...old, ...Object.fromEntries(changed) },
    Object.keys(patch).filter((key) => patch[key] === null),
  );
}
