import type { Pod } from '../../kube/types.js';

/** A write that a rollout needs in order to go on. A wait cannot write, so it asks the executor for the repair. */
export interface Repair {
  /**
   * `replace` deletes the pods, so that their workload makes new pods. `republish` makes them write their NRTs
   * again.
   */
  readonly action: 'replace' | 'republish';
  readonly pods: readonly Pod[];
}

/** Asks the executor for a repair. The answer is false if the user lacks the permission for it. */
export type AskForRepair = (repair: Repair) => Promise<boolean>;
