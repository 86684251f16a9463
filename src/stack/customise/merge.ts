import { type Fields, isFields, isList } from '../../base/data.js';
import { toJson } from '../../base/json.js';

/** The merge keys of the lists whose items Kubernetes identifies by a field other than `name`. */
const MERGE_KEYS = new Map([
  ['volumeMounts', ['mountPath']],
  ['volumeDevices', ['devicePath']],
  ['ports', ['containerPort', 'port']],
]);

function keysOf(field: string): string[] {
  return [...(MERGE_KEYS.get(field) ?? []), 'name'];
}

function mergeKey(item: Fields, field: string): string | undefined {
  return keysOf(field).find((key) => key in item);
}

function isKeyedList(value: unknown, field: string): value is Fields[] {
  return isList(value) && value.every((item) => isFields(item) && mergeKey(item, field));
}

/** A list whose items can be found by their keys, so that a patch costs no more for a long list. */
class KeyedList {
  private readonly index = new Map<string, Set<Fields>>();

  constructor(
    readonly items: Fields[],
    private readonly field: string,
  ) {
    for (const item of items) this.enter(item);
  }

  /** The list's items that one item of a patch matches, except for the items that the patch has `used` already. */
  targetsOf(change: Fields, used: ReadonlySet<Fields>): Fields[] {
    const alike = (key: string) => [...this.bucket(key, change)].filter((item) => !used.has(item));
    const key = mergeKey(change, this.field) ?? 'name';
    if (this.field !== 'ports' || key === 'name') return alike(key);
    const same = alike(key).filter(({ protocol = 'TCP' }) => protocol === (change.protocol ?? 'TCP'));
    // No two ports may share a name, so a known name with a new number moves that port.
    return same.length > 0 ? same : alike('name');
  }

  enter(item: Fields): void {
    for (const key of keysOf(this.field)) if (key in item) this.bucket(key, item).add(item);
  }

  leave(item: Fields): void {
    for (const key of keysOf(this.field)) this.bucket(key, item).delete(item);
  }

  private bucket(key: string, item: Fields): Set<Fields> {
    const id = toJson([key, item[key]]);
    const bucket = this.index.get(id) ?? new Set();
    this.index.set(id, bucket);
    return bucket;
  }
}

/** Merges patches into objects, in place. */
export class Merger {
  private readonly lists = new WeakMap<object, KeyedList>();

  /** Drops the index of each list in `changed`. Call it when something other than `merge` changes a list. */
  forget(changed: readonly unknown[]): void {
    for (const list of changed.filter(isList)) this.lists.delete(list);
  }

  /**
   * Merges `patch` into `base`. Maps are merged key by key, and null deletes a key. Lists are merged by the merge key
   * of their items, and a list without a merge key is replaced.
   */
  merge(base: unknown, patch: unknown, field = ''): unknown {
    const list = isKeyedList(patch, field) && patch.length > 0 && this.keyed(base ?? [], field);
    if (list) return this.mergeList(list, patch, field);
    if (!isFields(patch)) return structuredClone(patch);
    const map = isFields(base) ? base : {};
    for (const [key, value] of Object.entries(patch)) {
      if (key === '__proto__') throw new Error('__proto__ is not a valid key');
      if (value === null) Reflect.deleteProperty(map, key);
      else map[key] = this.merge(Object.hasOwn(map, key) ? map[key] : undefined, value, key);
    }
    return map;
  }

  private keyed(value: unknown, field: string): KeyedList | undefined {
    if (!isList(value)) return undefined;
    if (!this.lists.has(value) && isKeyedList(value, field))
      this.lists.set(value, new KeyedList(value, field));
    return this.lists.get(value);
  }

  private mergeList(list: KeyedList, patch: readonly Fields[], field: string): Fields[] {
    const used = new Set<Fields>();
    for (const change of patch) {
      const targets = list.targetsOf(change, used);
      if (targets.length === 0 && change.$patch !== 'delete') {
        const added = {};
        targets.push(added);
        list.items.push(added);
      }
      for (const item of targets) {
        used.add(item);
        list.leave(item);
        if (change.$patch === 'delete') list.items.splice(list.items.indexOf(item), 1);
        else list.enter(this.merge(item, change, field) as Fields);
      }
    }
    return list.items;
  }
}
