import jsonPatch, { type Operation } from 'fast-json-patch';
import { LateUsageError, messageOf } from '../../base/errors.js';
import { suggest } from '../../base/text.js';
import { poolOf } from '../../components/parts/pool.js';
import { describe, keyOf, type KubeObject } from '../../kube/objects.js';
import type { Customisation } from '../../settings/component.js';
import { merge } from './merge.js';

type Patch = Customisation['patches'][number];

/** Kinds that only some platforms get, so that one config can patch them and still serve all clusters. */
const PLATFORM_KINDS = /^(securitycontextconstraints|machineconfig|resourcequota)$/i;

function applyOne(object: KubeObject, patch: Patch, label: string): KubeObject {
  try {
    const patched = patch.json
      ? jsonPatch.applyPatch(object, patch.json as Operation[], true, false).newDocument
      : (merge(object, patch.merge) as KubeObject);
    if (keyOf(patched) !== keyOf(object))
      throw new Error('a patch may not change the kind, namespace or name');
    return patched;
  } catch (error) {
    throw new LateUsageError(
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
    // A pool's object also goes by the name that it has without pools.
    const names = (object: KubeObject) =>
      !name || [name, `${name}-${poolOf(object) ?? ''}`].includes(object.metadata.name);
    const targets = (object: KubeObject) => object.kind.toLowerCase() === kind.toLowerCase() && names(object);
    if (!current.some(targets) && !PLATFORM_KINDS.test(kind)) {
      const wanted = `${kind} ${name ?? ''}`.trim();
      const present = current.map((object) =>
        name ? `${object.kind} ${object.metadata.name}` : object.kind,
      );
      throw new LateUsageError(
        `${label} targets ${wanted}, which ${component} does not have.`,
        suggest(wanted, present),
      );
    }
    return current.map((object) => (targets(object) ? applyOne(object, patch, label) : object));
  }, objects);
}
