import jsonPatch, { type Operation } from 'fast-json-patch';
import { type Fields, isFields, isList, omit } from '../../base/data.js';
import { messageOf, UsageError } from '../../base/errors.js';
import { suggest } from '../../base/text.js';
import { describe, keyOf, type KubeObject } from '../../kube/objects.js';
import type { Customisation } from '../../settings/component.js';

type Patch = Customisation['patches'][number];

/** Bad input, although only the objects for the real cluster can show it. */
export class PatchError extends UsageError {
  constructor(message: string, hint: string) {
    super({ reason: 'InvalidInput', message, hint });
  }
}

/** Kinds that only some platforms get, so that one config can patch them and still serve all clusters. */
const PLATFORM_KINDS = /^(securitycontextconstraints|machineconfig|resourcequota)$/i;

function isNamedList(value: unknown): value is Fields[] {
  return isList(value) && value.length > 0 && value.every((item) => isFields(item) && 'name' in item);
}

/** Maps merge, null deletes, lists of named items merge by name, and any other list is replaced. */
function merge(base: unknown, patch: unknown): unknown {
  if (isNamedList(base) && isNamedList(patch)) {
    const added = patch.filter(({ name }) => !base.some((item) => item.name === name));
    return [...base, ...added].flatMap((item) => {
      const change = patch.find(({ name }) => name === item.name) ?? {};
      return change.$patch === 'delete' ? [] : [merge(item, change)];
    });
  }
  if (!isFields(patch)) return patch;
  const old = isFields(base) ? base : {};
  const changed = Object.entries(patch).map(([key, value]): [string, unknown] => [
    key,
    merge(old[key], value),
  ]);
  return omit(
    { ...old, ...Object.fromEntries(changed) },
    Object.keys(patch).filter((key) => patch[key] === null),
  );
}

function applyOne(object: KubeObject, patch: Patch, label: string): KubeObject {
  try {
    const patched = patch.json
      ? jsonPatch.applyPatch(object, patch.json as Operation[], true, false).newDocument
      : (merge(object, patch.merge) as KubeObject);
    if (keyOf(patched) !== keyOf(object))
      throw new Error('a patch may not change the kind, namespace or name');
    return patched;
  } catch (error) {
    throw new PatchError(
      `${label} does not apply to ${describe(object)}: ${messageOf(error).split('\n')[0] ?? ''}.`,
      'Compare it with the output of "tasd render".',
    );
  }
}

/** The objects with the patches applied. Those that no patch targets are returned as they are. */
export function applyPatches(objects: readonly KubeObject[], patches: readonly Patch[], component: string) {
  return patches.reduce((current, patch, index) => {
    const label = `${component}.patches[${index}]`;
    const { kind, name } = patch.target;
    const targets = (object: KubeObject) =>
      object.kind.toLowerCase() === kind.toLowerCase() &&
      (name ?? object.metadata.name) === object.metadata.name;
    if (!current.some(targets) && !PLATFORM_KINDS.test(kind)) {
      const wanted = `${kind} ${name ?? ''}`.trim();
      const present = current.map((object) =>
        name ? `${object.kind} ${object.metadata.name}` : object.kind,
      );
      throw new PatchError(
        `${label} targets ${wanted}, which ${component} does not have.`,
        suggest(wanted, present),
      );
    }
    return current.map((object) => (targets(object) ? applyOne(object, patch, label) : object));
  }, objects);
}
