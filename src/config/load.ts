import { dirname, resolve } from 'node:path';
import * as z from 'zod/mini';
import { type Fields, isFields, isList } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { COMPONENT_NAMES, COMPONENTS } from '../components/registry.js';
import { check } from '../input/check.js';
import {
  type Document,
  documentOf,
  parseDocuments,
  partOf,
  readDocument,
  valueAt,
} from '../input/documents.js';
import type { Path } from '../input/lines.js';
import { checkManifest } from '../input/manifests.js';
import { readSource } from '../input/source.js';
import { cacheShape, scoringShape } from '../settings/scheduler.js';
import { type Config, type ConfigInput, DEFAULT_CONFIG } from './config.js';
import { checkConsistency } from './consistency.js';
import { API_VERSION, configSchema } from './schema.js';

/** One setting from a flag or an environment variable, which `origin` names. */
export interface Override {
  readonly origin: string;
  /** Dotted, as in "updater.type". */
  readonly path: string;
  readonly value: unknown;
}

export function environmentOverrides(env: Readonly<Record<string, string | undefined>>): Override[] {
  const images = COMPONENTS.flatMap(({ name, image }) =>
    image && env[image.variable]
      ? { origin: image.variable, path: `${name}.image`, value: env[image.variable] }
      : [],
  );
  const digests =
    env.TAS_IMAGES_USE_SHA === undefined
      ? []
      : [{ origin: 'TAS_IMAGES_USE_SHA', path: 'images.digests', value: true }];
  return [...images, ...digests];
}

/** The settings in a file that one of the predecessor's flags names. */
export async function fileOverrides(path: string, file: string): Promise<Override[]> {
  if (path === 'rte.config') {
    const source = await readSource(file);
    const [stray] = parseDocuments(source).filter(({ value }) => !isFields(value));
    if (stray)
      throw usageError(
        `${stray.place([])}: this is not a map of settings.`,
        'Check that it is the right file.',
      );
    return [{ origin: file, path, value: source.text }];
  }
  const settings = check(
    z.strictObject(path === 'scheduler.scoring' ? scoringShape : cacheShape),
    await readDocument(file),
  );
  return Object.entries(settings).map(([key, value]) => ({ origin: file, path: `${path}.${key}`, value }));
}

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

function assign(target: Fields, [key = '', ...rest]: string[], value: unknown): void {
  const old = target[key];
  if (isFields(old) && rest.length > 0) assign(old, rest, value);
  // Replacing the file's extras would prune them.
  else target[key] = key === 'extra' && isList(old) && isList(value) ? [...old, ...value] : value;
}

/** The effective config: the defaults, then the file, then each override in turn. */
export async function loadConfig(file: string | undefined, overrides: readonly Override[]): Promise<Config> {
  const merged = structuredClone(
    file === undefined ? DEFAULT_CONFIG : parse(await readDocument(file), dirname(file)),
  );
  for (const { path, value } of overrides) assign(merged, path.split('.'), value);
  const place = (path: Path) =>
    overrides.findLast((override) => `${path.join('.')}.`.startsWith(`${override.path}.`))?.origin ??
    'config';
  return checkConsistency(parse(documentOf(merged, place), '.'));
}

/** The effective config for settings given as data. */
export function configFrom(input: ConfigInput = {}): Config {
  const document = documentOf({ apiVersion: API_VERSION, kind: 'Config', ...input }, () => 'config');
  return checkConsistency(parse(document, '.'));
}

/** Reads a tasd.yaml. */
export function readConfig(file: string): Promise<Config> {
  return loadConfig(file, []);
}
