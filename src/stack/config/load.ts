import { isPlainObject, pick } from 'es-toolkit';
import { dirname, resolve } from 'node:path';
import { asJson, type Fields, isFields, valueAt } from '../../base/data.js';
import { usageError } from '../../base/errors.js';
import { check } from '../../base/input/check.js';
import { type Document, documentOf, partOf } from '../../base/input/documents.js';
import type { Path } from '../../base/input/lines.js';
import { checkManifest } from '../../base/input/manifests.js';
import { COMPONENT_NAMES } from '../components/registry.js';
import { text } from '../settings/values.js';
import type { Config, ConfigInput } from './config.js';
import { checkConsistency } from './consistency.js';
import { HEADER, mergeLayer, unflatten, withSetting } from './merge.js';
import type { Override } from './overrides.js';
import { type FlatSettings, flatten, isWithin, resolvePath } from './paths.js';
import { readConfigFile, refuseBlankValues } from './reading.js';
import { API_VERSION, configSchema } from './schema.js';

/** Checks a whole config, and makes its paths absolute. */
function parse(document: Document, directory: string): Config {
  const version = valueAt(document.value, ['apiVersion']);
  if (typeof version === 'string' && /^tasd\/v(?!1$)\d+/.test(version)) {
    throw usageError(
      `${document.place(['apiVersion'])}: this tasd reads ${API_VERSION}, not ${version}.`,
      'Upgrade tasd.',
    );
  }
  const config = check(configSchema, document);
  const extras = (at: Path, items: unknown[]) =>
    items.map((item, index) => {
      if (typeof item !== 'string') return checkManifest(partOf(document, [...at, 'extra', index]));
      return item === '-' ? item : resolve(directory, item);
    });
  config.extra = extras([], config.extra);
  for (const component of COMPONENT_NAMES)
    config[component].extra = extras([component], config[component].extra);
  config.cluster.kubeconfig &&= resolve(directory, config.cluster.kubeconfig);
  return config;
}

/**
 * A config that is not merged yet. It knows the file or flag of each setting, so that an error can name it. A later
 * source overrides an earlier one. The `config` option accepts `Layers` in place of plain settings.
 */
export class Layers implements ConfigInput {
  readonly kind = 'Config';

  constructor(
    /** What each file sets, with `null` where it deletes. */
    readonly files: readonly Fields[],
    readonly overrides: readonly Override[],
    /** Whether any of it came from a tasd.yaml. */
    readonly fromFile: boolean,
    readonly warnings: readonly string[] = [],
  ) {}

  /** The dotted paths of the settings that the layers give, even where the value equals the default. */
  get paths(): string[] {
    return [
      ...this.files.flatMap((file) => Object.keys(flatten(file))),
      ...this.overrides.map(({ path }) => path),
    ];
  }

  /** The sections `cluster` and `wait` alone. They must be known before an installed config can be read. */
  get access(): Pick<Config, 'cluster' | 'wait'> {
    const sections = ['cluster', 'wait'];
    const files = this.files.map((file) => pick(file, sections));
    const overrides = this.overrides.filter(({ path }) =>
      sections.some((section) => isWithin(path, section)),
    );
    return mergeLayers(new Layers(files, overrides, false));
  }

  /** A copy with these overrides in place of its own. */
  withOverrides(...overrides: readonly Override[]): Layers {
    return new Layers(this.files, overrides, this.fromFile, this.warnings);
  }
}

/** Drops the nulls that delete a setting. A null under an unknown key stays, so that the schema reports the key. */
function withoutNulls(value: unknown, prefix = ''): unknown {
  if (!isFields(value)) return value;
  const kept = Object.entries(value).filter(
    ([key, item]) => item !== null || !resolvePath(prefix + key).type,
  );
  return Object.fromEntries(kept.map(([key, item]) => [key, withoutNulls(item, `${prefix}${key}.`)]));
}

/** Cuts the `checked` settings, which include the defaults, down to the keys that the user has `written`. */
function writtenPart(checked: unknown, written: unknown): unknown {
  if (!isFields(written)) return written === null ? null : checked;
  return Object.fromEntries(
    Object.entries(written).map(([key, item]) => [key, writtenPart(valueAt(checked, [key]), item)]),
  );
}

/** Each file is checked alone, so that an error names its line. Only the first needs `apiVersion` and `kind`. */
export async function readLayers(
  files: readonly string[],
  overrides: readonly Override[],
  open = readConfigFile,
): Promise<Layers> {
  const read: Fields[] = [];
  const warnings: string[] = [];
  for (const file of files) {
    const { document, warnings: more } = await open(file);
    warnings.push(...more);
    const value = withoutNulls(document.value);
    const whole = read.length > 0 && isFields(value) ? { ...HEADER, ...value } : value;
    read.push(writtenPart(parse({ ...document, value: whole }, dirname(file)), document.value) as Fields);
  }
  return new Layers(read, overrides, files.length > 0, warnings);
}

/**
 * Wraps plain settings as layers. They count as a file if they have `apiVersion`, as the result of `readConfig` does.
 */
export function layersOf(input: ConfigInput = {}): Layers {
  return input instanceof Layers ? input : new Layers([asJson(input)], [], input.apiVersion !== undefined);
}

/** Merges the layers over `base` and the defaults. It does not check that the settings can work together. */
export function mergeLayers({ files, overrides }: Layers, base?: FlatSettings): Config {
  // `base` is an installed config. It never names a cluster, so a null under `cluster` has nothing to delete.
  refuseBlankValues(base ? { cluster: files[0]?.cluster } : files[0], [], () => 'config');
  const ofFiles = files.reduce((config, file) => mergeLayer(config, file), unflatten(base ?? {}));
  const merged = overrides.reduce((config, { path, value }) => withSetting(config, path, value), ofFiles);
  const place = (path: Path) => {
    const dotted = `${path.join('.')}.`;
    const concerns = (each: Override) => dotted.startsWith(`${each.path}.`) || each.path.startsWith(dotted);
    return overrides.findLast(concerns)?.origin ?? 'config';
  };
  const hasPools = Object.keys(merged.pools ?? {}).length > 0;
  return parse(documentOf(hasPools ? { protect: true, ...merged } : merged, place), '.');
}

/** Whether a value is plain settings or `Layers`. A promise that was not awaited must not pass for an empty config. */
export function isConfigInput(value: unknown): boolean {
  return isPlainObject(value) || value instanceof Layers;
}

/** The effective config for settings given as data. */
export function configFrom(input: ConfigInput = {}): Config {
  if (!isConfigInput(input))
    throw usageError('The config is no plain object.', 'Give an object with the settings of tasd.yaml.');
  return checkConsistency(mergeLayers(layersOf(input)));
}

/** Reads a tasd.yaml, and any more that override it. */
export async function readConfig(file: string, ...overlays: string[]): Promise<Config> {
  const files = [file, ...overlays];
  if (!files.every((each) => text.safeParse(each).success))
    throw usageError('readConfig needs a path for each file.', "Write it like readConfig('tasd.yaml').");
  return configFrom(await readLayers(files, []));
}
