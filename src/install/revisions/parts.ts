import { isNil, pickBy, sortBy, uniq } from 'es-toolkit';
import { isDeepStrictEqual } from 'node:util';
import { asJson, canonical, type Fields } from '../../base/data.js';
import { toJson } from '../../base/json.js';
import { asStored } from '../../engine/plan/secrets.js';
import { shortHash } from '../../engine/state/template-hash.js';
import { describe, keyOf, type KubeObject } from '../../kube/objects.js';
import type { StackWithExtras } from '../../stack/build.js';
import { poolOf } from '../../stack/components/parts/pool.js';
import { type Component, COMPONENTS } from '../../stack/components/registry.js';
import { DEFAULT_CONFIG } from '../../stack/config/config.js';
import { type FlatSettings, flatten } from '../../stack/config/paths.js';
import { poolOfSetting, poolsOf } from '../../stack/config/pools.js';
import type { Spec } from '../../stack/config/spec.js';
import { isPoolRecord } from '../../stack/updaters/pool-record.js';
import type { Part } from './format.js';
import { masked, maskedKeys, withValuesOf } from './masking.js';

/** The settings that say how tasd treats the install as a whole. Components may have different values for them. */
export const INSTALL_SETTINGS = /^(protect|history\.keep)$/;
/** The settings that take any text, and so may hold a credential. */
export const FREE_TEXT = /\.(config|patches|annotations)$/;
const MOST_CHANGES = 12;
const DEFAULTS = flatten(DEFAULT_CONFIG);

export function isDefault(path: string, value: unknown): boolean {
  return isDeepStrictEqual(value, DEFAULTS[path]);
}

/** Whether a setting goes into a component's objects. */
export function concerns(path: string, { name, reads }: Component): boolean {
  return path !== 'updater.type' && [name, ...reads].some((section) => path.startsWith(`${section}.`));
}

/**
 * Whether stored settings have this pool. Every stored pool has an `updater` key, which is null if the pool follows
 * `updater.type`.
 */
export function hasStoredPool(settings: FlatSettings | undefined, pool: string): boolean {
  return settings?.[`pools.${pool}.updater`] !== undefined;
}

/** Whether this object was built from the extra. The extra may have left its namespace out. */
export function becameObject(extra: KubeObject, object: KubeObject): boolean {
  const { namespace } = object.metadata;
  const open = !extra.metadata.namespace || !namespace;
  return keyOf(open ? { ...extra, metadata: { ...extra.metadata, namespace } } : extra) === keyOf(object);
}

/**
 * The part that a run records for a component. A component that is `implied`, which means deployed only as a
 * dependency, does not record the `INSTALL_SETTINGS`. The record of the pools is left out, since it is derived from the
 * updaters' parts.
 */
export function partOfRun(
  component: Component,
  spec: Spec,
  stack: StackWithExtras,
  implied: boolean,
  only?: readonly string[],
): Part {
  const served = poolsOf(spec, component.name).filter((pool) => only?.includes(pool) ?? true);
  // Every updater's part also records the pools with `updater: none`.
  const pools = component.updater ? [...served, ...poolsOf(spec, 'none')] : [];
  const isOwn = (path: string) =>
    pools.includes(poolOfSetting(path) ?? '') ||
    concerns(path, component) ||
    (!implied && INSTALL_SETTINGS.test(path));
  const settings = {
    ...Object.fromEntries(pools.map((pool) => [`pools.${pool}.updater`, null])),
    ...pickBy(flatten(spec), (value, path) => isOwn(path) && !isDefault(path, value)),
  };
  const objects = stack.waitables
    .filter((each) => each.component === component.name && !isPoolRecord(each.object))
    .map(({ object, shared, custom, autoscaled }) => ({
      component: component.name,
      object: asStored(object),
      shared,
      custom,
      autoscaled,
    }));
  const applied = (extra: KubeObject) => objects.find(({ object }) => becameObject(extra, object))?.object;
  const extras = stack.extras
    .filter((each) => each.component === component.name)
    .map(({ object }) => (maskedKeys(object).length > 0 ? withValuesOf(applied(object), object) : object));
  return asJson({ settings, extras, objects });
}

export function digestOf(part: Part): string {
  const open = masked(part);
  // Pools that are deployed one by one come in any order, which must not change the digest.
  const pooled = open.objects.some(({ object }) => poolOf(object));
  return shortHash(
    pooled ? { ...open, objects: sortBy(open.objects, [({ object }) => keyOf(object)]) } : open,
  );
}

/** Describes a setting as "path=value". It gives only the path if the value is long, or may hold a credential. */
export function describeSetting(path: string, value: unknown): string {
  const text = typeof value === 'string' ? value : toJson(value);
  return text.length > 60 || FREE_TEXT.test(path) ? path : `${path}=${text}`;
}

/** Describes how a component's part differs from its earlier part. */
export function describeChanges(name: string, before: Part | undefined, after: Part): string[] {
  const [old, now] = [before && masked(before), masked(after)];
  const paths = Object.keys({ ...old?.settings, ...now.settings }).filter(
    (path) => !isDeepStrictEqual(old?.settings[path], now.settings[path]),
  );
  const hasPool = (part: Part | undefined, pool: string) => hasStoredPool(part?.settings, pool);
  const settings = paths.map((path) => {
    const pool = poolOfSetting(path);
    if (pool && hasPool(old, pool) !== hasPool(now, pool))
      return `pool ${pool} ${hasPool(now, pool) ? 'added to' : 'dropped from'} ${name}`;
    return isNil(now.settings[path]) ? `${path} reset` : describeSetting(path, now.settings[path]);
  });
  if (!old) return [`${name} added`, ...settings];
  const [had, has] = [old, now].map(
    ({ extras }) => new Map(extras.map((each) => [describe(each), canonical(each)])),
  );
  const extras = [...new Set([...(had?.keys() ?? []), ...(has?.keys() ?? [])])]
    .filter((each) => had?.get(each) !== has?.get(each))
    .map((each) => `${each} ${!had?.has(each) ? 'added' : has?.has(each) ? 'changed' : 'dropped'}`);
  return [...settings, ...extras];
}

export function shortenChanges(changes: readonly string[]): string[] {
  const distinct = [...new Set(changes)];
  const rest = distinct.length - MOST_CHANGES;
  return rest > 0 ? [...distinct.slice(0, MOST_CHANGES), `and ${rest} more`] : distinct;
}

/** The config that is recovered from stored parts. */
export interface DeclaredConfig {
  readonly settings: FlatSettings;
  /**
   * A message, by path, for each shared setting that has different values in different components. `settings` has the
   * first component's value.
   */
  readonly disagreements: ReadonlyMap<string, string>;
}

/**
 * The settings that select these updaters. The first updater gives `updater.type`. A pool that followed `updater.type`
 * when another updater was deployed gets that updater by name.
 */
function updaterChoices(
  parts: ReadonlyMap<string, Part>,
  updaters: readonly Component[],
  pooled: boolean,
): FlatSettings {
  const following = ({ name }: Component) =>
    Object.keys(pickBy(parts.get(name)?.settings ?? {}, (value) => value === null));
  const [first, ...others] = updaters.filter((each) => !pooled || following(each).length > 0);
  const type = first?.name.toUpperCase() ?? DEFAULT_CONFIG.updater.type;
  return {
    ...(type !== DEFAULT_CONFIG.updater.type && { 'updater.type': type }),
    ...Object.fromEntries(
      others.flatMap((each) => following(each).map((path) => [path, each.name.toUpperCase()])),
    ),
  };
}

/**
 * Recovers the config from stored parts. A shared setting takes its value from the `compared` components. If none of
 * them uses the setting, it takes the value from the other components.
 */
export function declaredBy(
  parts: ReadonlyMap<string, Part>,
  compared: readonly string[] = [...parts.keys()],
): DeclaredConfig {
  const installed = COMPONENTS.filter(({ name }) => parts.has(name));
  const updaters = installed.filter((each) => each.updater);
  const valueIn = ({ name }: Component, path: string) => parts.get(name)?.settings[path];
  const settings: Fields = {};
  const disagreements = new Map<string, string>();
  for (const path of new Set([...parts.values()].flatMap((part) => Object.keys(part.settings)))) {
    const users = installed.filter((each) =>
      INSTALL_SETTINGS.test(path) || poolOfSetting(path)
        ? valueIn(each, path) !== undefined
        : concerns(path, each),
    );
    const deciding = users.some(({ name }) => compared.includes(name))
      ? users.filter(({ name }) => compared.includes(name))
      : users;
    const values = deciding.map((each) => valueIn(each, path));
    if (values[0] !== undefined) settings[path] = values[0];
    if (INSTALL_SETTINGS.test(path) || values.every((value) => isDeepStrictEqual(value, values[0]))) continue;
    const each = deciding.map(
      ({ name }, index) =>
        `${name} has ${values[index] === undefined ? 'the default' : toJson(values[index])}`,
    );
    disagreements.set(path, `The components disagree on ${path}: ${each.join(', ')}.`);
  }
  for (const [name, { extras }] of parts) if (extras.length > 0) settings[`${name}.extra`] = extras;

  const [updater, other] = updaters;
  const pooled = Object.keys(settings).some(poolOfSetting);
  // With pools, a second updater needs no entry in `components`, since each pool names its updater.
  const second = pooled ? undefined : other;
  if (updater && !second) Object.assign(settings, updaterChoices(parts, updaters, pooled));
  for (const { name, optIn } of installed) if (optIn) settings[`${name}.enabled`] = true;
  const usual =
    updater && !second && COMPONENTS.every((each) => each.updater ?? each.optIn ?? parts.has(each.name));
  if (!usual)
    settings.components = uniq(
      installed.map((each) => (each.updater && !second ? 'topology-updater' : each.name)),
    );
  return { settings, disagreements };
}

/** The part without these pools. */
export function withoutPools({ settings, extras, objects }: Part, pools: readonly string[]): Part {
  return {
    settings: pickBy(settings, (_value, path) => !pools.includes(poolOfSetting(path) ?? '')),
    extras,
    objects: objects.filter(({ object }) => !pools.includes(poolOf(object) ?? '')),
  };
}
