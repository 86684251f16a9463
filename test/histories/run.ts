import { isWorkload, type Item, type State } from './state.js';
import type { Command, Result } from './steps.js';

/** One request of tasd's that would change the cluster. */
export interface Write {
  readonly method: string;
  /** Its object, as the API server had it just before. */
  readonly live?: Item;
  /** The whole object that it sends. A deletion and a merge patch have none. */
  readonly sent?: Item;
  /** Whether a pod of the scheduler was ready just before. It is read only for the routing policy. */
  readonly schedulerWasReady?: boolean;
}

/** One run, and the cluster before and after it. */
export interface Run {
  readonly command: Command;
  readonly result: Result;
  readonly before: State;
  readonly after: State;
  readonly writes: readonly Write[];
  /** The nodes that had two updater pods at some moment of the run. */
  readonly doubled: readonly string[];
  /** The history's runs before this one, and the cluster as each of its accidents left it. */
  readonly past: { readonly runs: readonly Run[]; readonly states: readonly State[] };
}

/** The DaemonSets and Deployments that a run sent, in that order. */
export function workloadsSentBy({ writes }: Run): Item[] {
  return writes.flatMap(({ sent }) => sent ?? []).filter(isWorkload);
}
