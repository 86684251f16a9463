import { formatPatch, structuredPatch, type StructuredPatchHunk } from 'diff';
import { pick } from 'es-toolkit';
import { setImmediate } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { type Fields, isFields } from '../../base/data.js';
import { toYaml } from '../../base/yaml.js';
import { groupKind, keyOf, type KubeObject } from '../../kube/objects.js';
import { asWritten } from '../state/ownership.js';
import { withCopiesMasked } from './secrets.js';

const CONTEXT = 3;
/**
 * Limits the search for the shortest diff. Its time grows with the square of the diff's length, and it cannot be
 * interrupted.
 */
const SEARCH = { context: CONTEXT, maxEditLength: 2000, timeout: 1000 };
const COUNTERS = ['deployment.kubernetes.io/revision', 'deprecated.daemonset.template.generation'];

function secretValues(secret: KubeObject | undefined): Fields {
  return isFields(secret?.data) ? secret.data : {};
}

function display(object: KubeObject | undefined, other: KubeObject | undefined, side: string): string {
  if (!object) return '';
  const shown = asWritten(object, COUNTERS);
  if (groupKind(object) !== 'Secret') return toYaml(shown, { sortKeys: true });
  const theirs = secretValues(other);
  const masked = Object.entries(secretValues(object)).map(([key, value]): [string, string] => [
    key,
    !other || isDeepStrictEqual(theirs[key], value) ? '***' : `*** (${side})`,
  ]);
  return toYaml(
    {
      ...pick(withCopiesMasked(shown, '***', other), ['apiVersion', 'kind', 'metadata', 'type', 'immutable']),
      data: Object.fromEntries(masked),
    },
    { sortKeys: true },
  );
}

/** One hunk that replaces everything from the first difference to the last. */
function rewrite(oldText: string, newText: string): StructuredPatchHunk {
  const [old, now] = [oldText.split('\n').slice(0, -1), newText.split('\n').slice(0, -1)];
  const shorter = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === now[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const [start, unshown] = [Math.max(0, head - CONTEXT), Math.max(0, tail - CONTEXT)];
  return {
    oldStart: start + 1,
    oldLines: old.length - unshown - start,
    newStart: start + 1,
    newLines: now.length - unshown - start,
    lines: [
      ...old.slice(start, head).map((line) => ` ${line}`),
      ...old.slice(head, old.length - tail).map((line) => `-${line}`),
      ...now.slice(head, now.length - tail).map((line) => `+${line}`),
      ...old.slice(old.length - tail, old.length - unshown).map((line) => ` ${line}`),
    ],
  };
}

/** A unified diff of two states of an object, without what the server stamps on it and with Secret values masked. */
export function diffObject(
  subject: KubeObject,
  before: KubeObject | undefined,
  after: KubeObject | undefined,
): string {
  const path = keyOf(subject).replace('//', '/');
  const [old, now] = [display(before, after, 'before'), display(after, before, 'after')];
  const [oldFileName, newFileName] = [`live/${path}`, `planned/${path}`];
  const hunks = structuredPatch('', '', old, now, undefined, undefined, SEARCH)?.hunks ?? [rewrite(old, now)];
  const patch = formatPatch({ oldFileName, newFileName, oldHeader: undefined, newHeader: undefined, hunks });
  return patch.slice(patch.indexOf('--- '));
}

const inTurn = pLimit(1);

/**
 * Runs `diffObject` for one object at a time, and yields in between, so that the deadline and Ctrl-C can take effect.
 */
export function diffInTurn(signal: AbortSignal, ...states: Parameters<typeof diffObject>): Promise<string> {
  return inTurn(async () => {
    await setImmediate();
    signal.throwIfAborted();
    return diffObject(...states);
  });
}
