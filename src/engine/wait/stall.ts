import { Failure } from '../../base/errors.js';
import { fault } from '../../base/finding.js';
import { portionOf } from '../../base/portion.js';
import { describe, isTerminating } from '../../kube/objects.js';
import type { Workload } from '../../kube/types.js';
import { summarise, type Trouble } from './diagnosis.js';
import { desiredPods, rollsByItself } from './readiness.js';
import type { AskForRepair } from './repair.js';
import type { Tally } from './rollout-watch.js';

/**
 * Handles a rolling update that has stopped because stuck nodes use up its maxUnavailable. That happens even if
 * --max-unready tolerates those nodes. If they are all just NotReady, this asks to replace the old pods on the other
 * nodes, at most maxUnavailable at a time. If not, or if the repair is not allowed, it throws.
 */
export async function overcomeStall(
  ask: AskForRepair | undefined,
  live: Workload,
  tally: Tally,
  stuck: ReadonlyMap<string, Trouble>,
  hint = 'Repair those nodes, or raise its maxUnavailable.',
): Promise<void> {
  const { maxUnavailable = 1 } = live.spec.updateStrategy?.rollingUpdate ?? {};
  const budget = Math.max(1, portionOf(String(maxUnavailable), desiredPods(live), Math.ceil));
  const waiting = [...tally.outdated].filter(([node, pod]) => !stuck.has(node) && !isTerminating(pod));
  if (waiting.length === 0 || stuck.size < budget || !rollsByItself(live)) return;
  const underWay = desiredPods(live) - tally.good.size - stuck.size - waiting.length;
  const pods = waiting.slice(0, Math.max(0, budget - underWay)).map(([, pod]) => pod);
  const merelyDown = [...stuck.values()].every(({ reason }) => reason === 'NodeNotReady');
  if (merelyDown && (await ask?.({ action: 'replace', pods }))) return;
  const message = `The rolling update of ${describe(live)} cannot go on, since stuck nodes use up its maxUnavailable of ${budget}.`;
  const causes = summarise(live, stuck, true).map((cause) =>
    cause.reason === 'NodeNotReady' ? { ...cause, hint } : cause,
  );
  throw new Failure(fault('RolloutStalled', message, hint), ...causes);
}
