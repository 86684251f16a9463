import { isDeepStrictEqual } from 'node:util';
import { createTwoFilesPatch } from 'diff';
import { type Fields, isFields, omit } from '../../base/data.js';
import { toYaml } from '../../base/yaml.js';
import { groupKind, keyOf, type KubeObject } from '../../kube/objects.js';
import { asWritten } from '../state/ownership.js';

const CONTEXT = { context: 3 };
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
  return toYaml({ ...omit(shown, ['stringData']), data: Object.fromEntries(masked) }, { sortKeys: true });
}

/** A unified diff of two states of an object, without what the server stamps on it and with Secret values masked. */
export function diffObject(
  subject: KubeObject,
  before: KubeObject | undefined,
  after: KubeObject | undefined,
): string {
  const path = keyOf(subject).replace('//', '/');
  const [old, now] = [display(before, after, 'before'), display(after, before, 'after')];
  const patch = createTwoFilesPatch(
    `live/${path}`,
    `planned/${path}`,
    old,
    now,
    undefined,
    undefined,
    CONTEXT,
  );
  return patch.slice(patch.indexOf('--- '));
}
