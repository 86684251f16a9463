import { all } from '../../base/errors.js';
import type { Api } from '../../kube/client/api.js';
import { runsPods } from '../../kube/kinds.js';
import { keyOf, type KubeObject } from '../../kube/objects.js';
import { type Content, type Inventory, type JournalEntry, readInventory } from '../state/inventory.js';
import { findOwned, type Target } from './change-set.js';
import { arrange } from './order.js';
import { type KeepRule, type Step, stepId } from './plan.js';
import { deleteSteps, displaceSteps, recordStep } from './steps.js';

/** What a rollback starts from. */
export interface Undo {
  /** What the run created, and is still tasd's. */
  readonly created: readonly Target[];
  /** What it changed or deleted, as it was before. */
  readonly restores: readonly { readonly component: string; readonly object: KubeObject }[];
  /** Each inventory as it is now, with the content that it goes back to. */
  readonly inventories: readonly { readonly inventory: Inventory; readonly content: Content }[];
}

/** `before` are the inventories as the run found them. */
export async function readUndo(
  api: Api,
  journal: readonly JournalEntry[],
  before: readonly Inventory[],
): Promise<Undo> {
  const creations = journal.filter((entry) => !entry.before);
  const made = new Set(creations.map(({ ref }) => keyOf(ref)));
  const read = async ({ component, content }: Inventory) => ({
    inventory: await readInventory(api, component),
    content: { ...content, members: content.members.filter((member) => !made.has(keyOf(member))) },
  });
  const [created, inventories] = await all([findOwned(api, creations), all(before.map(read))]);
  const restores = journal.flatMap(({ component, before: object }) => (object ? { component, object } : []));
  return { created, restores, inventories };
}

/** New workloads go first and old ones come back last, so the two never run together. */
export function rollbackSteps({ created, restores, inventories }: Undo, keep: KeepRule): Step[] {
  const writes = (workloads: boolean) =>
    restores
      .filter(({ object }) => runsPods(object) === workloads)
      .map(({ object }) => stepId('write', object));
  const displaced = created
    .filter(({ live }) => runsPods(live))
    .flatMap((target) => displaceSteps(target, 'apply', [...writes(false), ...writes(true)]));
  const restoring = arrange(restores, new Map()).map(({ component, object, needs: keys }): Step => {
    const needs = runsPods(object) ? writes(false) : keys.map((key) => `write ${key}`);
    return { type: 'restore', id: stepId('write', object), phase: 'apply', component, object, needs };
  });
  const results = inventories.map(({ inventory, content }) =>
    recordStep('record result', inventory, content, { leaving: created, ends: false }),
  );
  return [...displaced, ...restoring, ...deleteSteps(created, keep, false), ...results];
}
