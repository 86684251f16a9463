import { portionOf } from '../../base/portion.js';
import { isTerminating } from '../../kube/objects.js';
import type { Workload } from '../../kube/types.js';
import { desiredPods, type Readiness, readiness, rollsByItself } from './readiness.js';
import type { Tally } from './rollout-watch.js';

/** How far a rollout has come at one moment. */
export interface RolloutProgress {
  readonly live: Workload;
  readonly tally: Tally;
  /** Whether the rollout is counted in nodes, as for a DaemonSet. Otherwise it is counted in pods. */
  readonly perNode: boolean;
  /**
   * Whether only some nodes count, or pods of an old template count too. The workload's status then cannot say
   * whether the rollout is complete.
   */
  readonly partial: boolean;
  readonly readiness: Readiness;
  readonly desired: number;
  readonly ready: number;
}

export function progressOf(
  live: Workload,
  tally: Tally,
  perNode: boolean,
  { only, anyVersion = false }: { only?: ReadonlySet<string>; anyVersion?: boolean } = {},
): RolloutProgress {
  const desired = only?.size ?? desiredPods(live);
  const ready = Math.min(tally.good.size, desired);
  return { live, tally, perNode, partial: !!only || anyVersion, readiness: readiness(live), desired, ready };
}

export function isComplete({ tally, perNode, partial, readiness, desired, ready }: RolloutProgress): boolean {
  const everywhere = !perNode || (ready === desired && tally.lacking.size === 0);
  return everywhere && (partial || readiness.state === 'ready');
}

/**
 * How many pods of a workload with the strategy OnDelete have an old template. Its controller does not replace them.
 */
export function podsLeftBehind({ live, partial, desired }: RolloutProgress): number {
  const { updatedNumberScheduled, updatedReplicas } = live.status ?? {};
  return partial || rollsByItself(live)
    ? 0
    : Math.max(0, desired - (updatedNumberScheduled ?? updatedReplicas ?? 0));
}

/** How many nodes --max-unready lets stay unready. It never covers all of them. */
export function allowedUnready({ perNode, desired }: RolloutProgress, maxUnready: string): number {
  return perNode ? Math.min(portionOf(maxUnready, desired, Math.floor), desired - 1) : 0;
}

/** Whether some old pod is on a node without trouble, and is only waiting to be replaced. */
function awaitsTurn({ outdated }: Tally, troubled: ReadonlyMap<string, unknown>): boolean {
  return [...outdated].some(([node, pod]) => !troubled.has(node) && !isTerminating(pod));
}

/**
 * How many pods are up to date. The controller's count is used, because a template that someone else has edited still
 * carries tasd's hash.
 */
function updatedPods({ live, partial, desired }: RolloutProgress): number {
  return partial ? desired : (live.status?.updatedNumberScheduled ?? 0);
}

/** Whether the rollout has reached every node, except for no more nodes than --max-unready allows. */
export function isWithinMaxUnready(
  progress: RolloutProgress,
  allowed: number,
  troubled: ReadonlyMap<string, unknown>,
): boolean {
  const unready = progress.desired - progress.ready;
  return (
    unready > 0 &&
    unready <= allowed &&
    !awaitsTurn(progress.tally, troubled) &&
    updatedPods(progress) >= progress.desired - allowed
  );
}
