import jsonPatch, { type Operation } from 'fast-json-patch';
import { asJson, valueAt } from '../../base/data.js';
import { LateUsageError, messageOf } from '../../base/errors.js';
import { EXPANSION_LIMIT, expansionBudget } from '../../base/input/expansion.js';
import { suggest } from '../../base/text.js';
import { describe, keyOf, type KubeObject } from '../../kube/objects.js';
import { poolOf } from '../components/parts/pool.js';
import type { Customisation } from '../settings/component.js';
import { Merger } from './merge.js';

type Patch = Customisation['patches'][number];

/**
 * The kinds that only some platforms get. A patch for them may match nothing, so that one config serves all clusters.
 */
const PLATFORM_KINDS = /^(securitycontextconstraints|machineconfig|resourcequota)$/i;

type JsonPatchOperation = NonNullable<Patch['json']>[number];

/** Applies one component's patches, to copies of its objects. */
class Patcher {
  private readonly merger = new Merger();
  private readonly fits = expansionBudget();
  private readonly copies = new WeakSet<KubeObject>();

  apply(object: KubeObject, { merge, json = [] }: Patch, label: string): KubeObject {
    const [key, name] = [keyOf(object), describe(object)];
    try {
      let patched = this.copies.has(object) ? object : asJson(object);
      if (merge) this.merger.merge(patched, merge);
      for (const operation of json) patched = this.applyOperation(patched, operation);
      if (keyOf(patched) !== key) throw new Error('a patch may not change the kind, namespace or name');
      this.copies.add(patched);
      return patched;
    } catch (error) {
      throw new LateUsageError(
        `${label} does not apply to ${name}: ${messageOf(error).split('\n')[0] ?? ''}.`,
        'Compare it with the output of "tasd render".',
      );
    }
  }

  /**
   * Applies one JSON Patch operation. fast-json-patch would copy a value with no size limit, and through JSON, which
   * loses digits of large numbers. So `copy` and `move` are carried out as an `add`.
   */
  private applyOperation(object: KubeObject, operation: JsonPatchOperation): KubeObject {
    const { op, path, from } = operation;
    const segments = segmentsOf(path);
    if (op !== 'copy' && op !== 'move') {
      // Adding an item to a list, or changing an item's key, makes the merger's index of that list stale.
      this.merger.forget([-1, -2].map((end) => valueAt(object, segments.slice(0, end))));
      return jsonPatch.applyOperation(object, structuredClone(operation) as Operation, true).newDocument;
    }
    const value: unknown = from === undefined ? undefined : valueAt(object, segmentsOf(from));
    if (value === undefined) throw new Error(`there is nothing to ${op} at "${from ?? ''}"`);
    if (!this.fits(value, segments.length))
      throw new Error(`its copies expand past the limit of ${EXPANSION_LIMIT}`);
    if (op === 'move') this.applyOperation(object, { op: 'remove', path: from ?? '' });
    return this.applyOperation(object, { op: 'add', path, value });
  }
}

function segmentsOf(pointer: string): string[] {
  return pointer.split('/').slice(1).map(jsonPatch.unescapePathComponent);
}

/** The objects with the patches applied. An object that no patch targets is returned as it is, not as a copy. */
export function applyPatches(objects: readonly KubeObject[], patches: readonly Patch[], component: string) {
  const patcher = new Patcher();
  return patches.reduce((current, patch, index) => {
    const label = `${component}.patches[${index}]`;
    const { kind, name } = patch.target;
    // A patch also matches a pool's object by its name without the pool's suffix.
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
    return current.map((object) => (targets(object) ? patcher.apply(object, patch, label) : object));
  }, objects);
}
