import type { Inventory } from '../state/inventory.js';
import type { Policy } from './change.js';
import type { Comparison, Member } from './comparison.js';
import type { Gated, Target } from './gate.js';
import type { GateFacts } from './losses.js';

export interface Removal extends Gated {
  /** The inventories of the components that are removed completely. */
  readonly removedInventories: readonly Inventory[];
}

/** What a run will write and delete. */
export interface ChangeSet extends Pick<
  Comparison,
  'changes' | 'refused' | 'blocked' | 'surroundings' | 'inventories'
> {
  readonly policy: Policy;
  /** The components that the user did not name, but that the run applies too. Their extras are not pruned. */
  readonly implied: readonly string[];
  readonly prune: Removal;
  /** What `remove --orphan` gives up in place of deleting it. */
  readonly toOrphan?: readonly Target[];
  /** The facts on which the gate (gate.ts) decided what may be deleted. */
  readonly gateFacts: GateFacts;
  /** Unwanted members that someone has deleted already. They leave their inventories. */
  readonly absent: readonly Member[];
  /** Unwanted members that are outside the run's scope. They stay in their inventories, even if they are missing. */
  readonly outOfScope: readonly Member[];
}
