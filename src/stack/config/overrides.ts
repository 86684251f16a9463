import * as z from 'zod/mini';
import { isFields } from '../../base/data.js';
import { usageError } from '../../base/errors.js';
import { check } from '../../base/input/check.js';
import { asSpelled, parseDocuments, readDocument } from '../../base/input/documents.js';
import { readSource } from '../../base/input/source.js';
import { COMPONENTS } from '../components/registry.js';
import { cacheShape, scoringShape } from '../settings/scheduler.js';
import { withSetting } from './merge.js';
import { flatten, resolvePath } from './paths.js';
import { isOwnKey, refuseBlankValues, settingsIn } from './reading.js';

/** One setting from a flag or an environment variable, which `origin` names. */
export interface Override {
  readonly origin: string;
  /** The setting's dotted path, as in "updater.type". */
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

/**
 * Reads the settings at `path` from a file that a flag names, as --rte-config-file does. These flags come from tasd's
 * predecessor, deployer.
 */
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
    asSpelled(await readDocument(file)),
  );
  return Object.entries(settings).map(([key, value]) => ({ origin: file, path: `${path}.${key}`, value }));
}

/** `--set PATH=VALUE`. Where the setting is a list or a map, the value may be written in YAML. */
export function setOverride(text: string): Override {
  const [, path, given = ''] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (!path)
    throw usageError('--set needs a path, "=" and a value.', 'Write it like --set scheduler.replicas=2.');
  const origin = `--set ${path}`;
  const { type = '' } = resolvePath(path);
  if (given === 'null' && type) return { origin, path, value: null };
  const structured = /^(array|object|record)$/.test(type) && /^[[{]/.test(given);
  if (!structured) return { origin, path, value: type === 'array' ? [given] : given };
  const keys = path.split('.');
  const isStrict = (within: readonly string[]) => isOwnKey([...keys, ...within]);
  const [document] = parseDocuments({ name: origin, text: given }, { isStrict });
  const value = document && settingsIn(document, keys);
  refuseBlankValues(value, keys, () => origin);
  return { origin, path, value };
}

/** The paths that an override names. Its value may be a whole section, as in "rte={namespace: numa}". */
export function pathsSetBy({ path, value }: Override): string[] {
  return [path, ...Object.keys(flatten(withSetting({}, path, value)))];
}
