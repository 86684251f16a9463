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

/** Kinds that only some platforms get, so that one config can patch them and still serve all clusters. */
const PLATFORM_KINDS = /^(securitycontextconstraints|machineconfig|resourcequota)$/i;

type Step = NonNullable<Patch['json']>[number];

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
      for (const step of json) patched = this.applyStep(patched, step);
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

  /** The library would copy without a limit and through JSON, which loses digits. So a copy or a move is an add. */
  private applyStep(object: KubeObject, step: Step): KubeObject {
    const { op, path, from } = step;
    const segments = segmentsOf(path);
    if (op !== 'copy' && op !== 'move') {
      // A new item at the end, or a change to an item's key, outdates what the merger knows of that list.
      this.merger.forget([-1, -2].map((end) => valueAt(object, segments.slice(0, end))));
      return jsonPatch.applyOperation(object, structuredClone(step) as Operation, true).newDocument;
    }
    const value: unknown = from === undefined ? undefined : valueAt(object, segmentsOf(from));
    if (value === undefined) throw new Error(`there is nothing to ${op} at "${from ?? ''}"`);
    if (!this.fits(value, segments.length))
      throw new Error(`its copies expand past the limit of ${EXPANSION_LIMIT}`);
    if (op === 'move') this.applyStep(object, { op: 'remove', path: from ?? '' });
    return this.applyStep(object, { op: 'add', path, value });
  }
}

function segmentsOf(pointer: string): string[] {
  return pointer.split('/').slice(1).map(jsonPatch.unescapePathComponent);
}

/** The objects with the patches applied. Those that no patch targets are returned as they are. */
export function applyPatches(objects: readonly KubeObject[], patches: readonly Patch[], component: string) {
  const patcher = new Patcher();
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
    return current.map((object) => (targets(object) ? patcher.apply(object, patch, label) : object));
  }, objects);
}
