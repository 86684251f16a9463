// A config is parsed in two ways. tasd's own settings get their types from the schema. The extras and patches in a
// config are Kubernetes objects, and are parsed as kubectl would parse them.
import { constants } from 'node:buffer';
import { isFields, isList, valueAt } from '../../base/data.js';
import { usageError } from '../../base/errors.js';
import { type Document, documentOf, partOf, readDocument } from '../../base/input/documents.js';
import type { Path } from '../../base/input/lines.js';
import { checkManifest, repeatWarning } from '../../base/input/manifests.js';
import { GIVE_A_VALUE } from '../settings/values.js';
import { resolvePath } from './paths.js';

/**
 * The largest config file that tasd reads. `config get` prints all extras inline, and their total size has no limit.
 * Its output must be readable again, and can be as long as the longest string.
 */
const CONFIG_LIMIT = constants.MAX_STRING_LENGTH;
/** Matches the dotted paths at which a config holds Kubernetes objects, or parts of them. */
const OBJECT_PATH = /^((pools\.[^.]+|(?!pools\.)[^.]+)\.)?(extra|patches\.(merge|json\.value))(\.|$)/;

/** The settings that choose a run's cluster or confine the run. If one were lost, the run would reach further. */
const SCOPE_PATH = /^(cluster\.(kubeconfig|context|as|asGroups)|components|deploy\.canary)$/;

/** Whether the value under these keys is in tasd's own format. Positions in lists do not count as keys. */
export function isOwnKey(keys: readonly string[]): boolean {
  return !OBJECT_PATH.test(keys.join('.'));
}

/**
 * The settings in a document that belongs under `keys` in a config. The values of tasd's own settings stay as they
 * were typed, for the schema to convert.
 */
export function settingsIn(document: Document, keys: readonly string[] = []): unknown {
  const walk = (spelled: unknown, path: Path, within: readonly string[]): unknown => {
    if (isList(spelled) && (isOwnKey(within) || within.at(-1) === 'extra'))
      return spelled.map((item, index) =>
        typeof item === 'string' ? item : walk(item, [...path, index], within),
      );
    if (within.at(-1) === 'extra' && typeof path.at(-1) === 'number' && !isOwnKey(within))
      return checkManifest(partOf(document, path));
    if (!isOwnKey(within)) return valueAt(document.value, path);
    if (!isFields(spelled)) return spelled;
    return Object.fromEntries(
      Object.entries(spelled).map(([key, item]) => [key, walk(item, [...path, key], [...within, key])]),
    );
  };
  return walk(document.spelled(), [], keys);
}

/** Reads a tasd.yaml, and returns it with warnings about repeated keys. */
export async function readConfigFile(path: string): Promise<{ document: Document; warnings: string[] }> {
  const warnings: string[] = [];
  const onRepeat = (message: string) => warnings.push(repeatWarning(message));
  const document = await readDocument(path, CONFIG_LIMIT, { isStrict: isOwnKey, onRepeat });
  return { document: documentOf(settingsIn(document), (at) => document.place(at)), warnings };
}

/**
 * Refuses a null in a map such as `pools` or `labels`, or for a setting that confines the run. In YAML, a key with
 * nothing after it is null, and null deletes a setting. Call this where there is nothing to delete, so that the null
 * must be a mistake.
 */
export function refuseBlankValues(
  value: unknown,
  keys: readonly string[],
  place: (keys: Path) => string,
): void {
  const dotted = keys.join('.');
  const isMap = keys.length > 0 && resolvePath(dotted).type === 'record';
  for (const [key, item] of Object.entries(isFields(value) ? value : {})) {
    const path = [...keys, key].join('.');
    if (item === null && SCOPE_PATH.test(path))
      throw usageError(`${place([...keys, key])}: ${path} has no value.`, GIVE_A_VALUE);
    if (item !== null || !isMap) {
      refuseBlankValues(item, [...keys, key], place);
      continue;
    }
    const [what, hint] =
      dotted === 'pools'
        ? ['the pool', `For a pool with no settings of its own, write "${key}: {}".`]
        : ['the key', `For an empty value, write ${key}: "".`];
    throw usageError(`${place([...keys, key])}: ${path} is null, which would delete ${what}.`, hint);
  }
}
