import type { Pod } from '../../kube/types.js';

/** What a rollout needs in order to go on. A wait cannot write, so it only asks for this. */
export interface Repair {
  /** `replace` deletes the pods, so that their DaemonSet makes new ones. `republish` has them write their output again. */
  readonly action: 'replace' | 'republish';
  readonly pods: readonly Pod[];
}

/** Asks the plan for a repair. The answer is false if the user lacks the right to it. */
export type AskForRepair = (repair: Repair) => Promise<boolean>;
