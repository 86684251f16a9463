import { isDeepStrictEqual } from 'node:util';
import { command } from '../../base/command.js';
import { asJson, groupBy } from '../../base/data.js';
import { all } from '../../base/errors.js';
import { fault, type Finding } from '../../base/finding.js';
import { portionOf } from '../../base/portion.js';
import { milliseconds } from '../../base/time.js';
import { Journal } from '../../engine/execute/journal.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { type Change, writes } from '../../engine/plan/change.js';
import type { Plan, Step } from '../../engine/plan/plan.js';
import { hasUnfinishedCanary, type Inventory } from '../../engine/state/inventory.js';
import { isCurrent, templateHasher, templateHashOf } from '../../engine/state/template-hash.js';
import { rollsByItself } from '../../engine/wait/readiness.js';
import type { Api } from '../../kube/client/api.js';
import { namesOf } from '../../kube/nodes.js';
import { isTerminating, keyOf, type KubeObject } from '../../kube/objects.js';
import { expectsPod } from '../../kube/placement.js';
import { isPodOf, listPods, nodeOf } from '../../kube/pods.js';
import type { Node, Pod, Workload } from '../../kube/types.js';
import { poolOf } from '../../stack/components/parts/pool.js';
import { isForScheduling } from '../../stack/components/registry.js';
import type { RunOptions } from '../../stack/config/spec.js';
import { isUpdater } from '../../stack/updaters/recognise.js';
import { planWithoutScheduler } from '../pipeline/plans.js';
import { type StackChange, transitionIn } from '../pipeline/stack-change.js';
import { NodesOnTrial, rankNodes } from './canary-nodes.js';
import { notRestored, readTrial, recordOfTrial, type Trial } from './canary-record.js';

type Upgrade = Change & { readonly manifest: Workload; readonly live: Workload };

/** A trial of a changed updater on a few nodes. It is recorded in the inventory first, so that a rerun can end it. */
export interface Canary {
  readonly nodes: readonly string[];
  readonly plan: Plan;
  /** The steps of an undo that give the canary's nodes the old version back, once the DaemonSets are restored. */
  readonly undo: readonly Step[];
  /** The writes of this canary, together with the writes of an earlier canary that was killed. */
  readonly journal: Journal;
}

/** What a canary is planned from: the pods of the updaters that change, and the record of a killed trial. */
export interface CanaryState {
  readonly pods: readonly Pod[];
  readonly trial: Trial;
}

/**
 * The new DaemonSet in a form that restarts no pod by itself. It has the OnDelete strategy, and the node selector,
 * affinity and tolerations of the live DaemonSet.
 */
function held(object: KubeObject, live: Workload): Workload {
  const workload = asJson(object) as Workload;
  const { nodeSelector, affinity, tolerations } = live.spec.template.spec;
  Object.assign(workload.spec.template.spec, { nodeSelector, affinity, tolerations });
  workload.spec.updateStrategy = { ...workload.spec.updateStrategy, type: 'OnDelete' };
  return asJson(workload);
}

/**
 * Whether the update changes the pod template. Reverting a manual edit does so too, although tasd's hash of the
 * template stays the same.
 */
function changesPods({ manifest, live, result }: Upgrade): boolean {
  if (templateHashOf(manifest) !== templateHashOf(live)) return true;
  return isUpdater(result) && !isDeepStrictEqual(result.spec.template, live.spec.template);
}

/**
 * Rewrites an updater's change for the canary, so that it restarts no pod by itself. `old` is the DaemonSet before the
 * canary. The template hash tells the canary's pods from the old pods, so it is made to differ.
 */
function hold(change: Upgrade, old: Workload): Upgrade {
  const sameHash = templateHashOf(change.manifest) === templateHashOf(old);
  const onTrial = (object: KubeObject) => held(sameHash ? templateHasher([])(object) : object, change.live);
  return {
    ...change,
    waitable: { ...change.waitable, object: onTrial(change.waitable.object) },
    manifest: onTrial(change.manifest),
    verb: change.verb === 'adopt' ? 'adopt' : 'update',
  };
}

const unfinishedIn = ({ inventories }: ChangeSet) =>
  inventories.flatMap(({ content }) => content.canary ?? []);

const runningIn = ({ changes }: ChangeSet) =>
  changes.filter((each): each is Upgrade => isUpdater(each.manifest) && each.verb !== 'create');

function upgradesIn(changeSet: ChangeSet): Upgrade[] {
  return runningIn(changeSet).filter((each) => unfinishedIn(changeSet).length > 0 || changesPods(each));
}

/** Whether the run deploys an updater whose canary is unfinished. If so, the run's version has not been tried yet. */
export function resumesCanary(changeSet: ChangeSet): boolean {
  const isHeld = runningIn(changeSet).some(({ live }) => !rollsByItself(live));
  return isHeld && changeSet.inventories.some(hasUnfinishedCanary);
}

/**
 * Refuses `remove --orphan` during an unfinished canary. It would leave the DaemonSet in its canary form for good, and
 * delete the backup that can undo the canary.
 */
export function guardHandover({ inventories }: ChangeSet): Finding[] {
  const hint = `Finish it by repeating that deploy, or undo it with "${command`tasd rollback`}". Then run this command again.`;
  return inventories
    .filter(hasUnfinishedCanary)
    .map(({ component }) => fault('UnfinishedCanary', `A canary of ${component} is unfinished.`, hint));
}

export async function readCanaryState(api: Api, changeSet: ChangeSet): Promise<CanaryState> {
  const [pods, trial] = await all([
    all(upgradesIn(changeSet).map(({ live }) => listPods(api, live))),
    readTrial(api, changeSet.inventories),
  ]);
  return { pods: pods.flat(), trial };
}

/** Refuses a change that cannot go to a few nodes first. */
export function guardCanary(stackChange: StackChange, { pods }: CanaryState): Finding[] {
  const hint = stackChange.changeSet.inventories.some(hasUnfinishedCanary)
    ? `An earlier canary is unfinished. Undo it with "${command`tasd rollback`}", then run this without --canary.`
    : 'Run it without --canary.';
  const impossible = (why: string) => [fault('CanaryImpossible', `This change ${why}.`, hint)];
  const { deletions, moves } = transitionIn(stackChange);
  if (
    !deletions.every(isTerminating) ||
    runningIn(stackChange.changeSet).some(({ verb }) => verb === 'recreate')
  )
    return impossible('deletes a DaemonSet with all of its pods, so it cannot go to a few nodes first');
  return pods.length > 0 && moves.some(({ after }) => after.length > 0)
    ? impossible('moves nodes from one updater to another, which a canary cannot try')
    : [];
}

/** Plans the canary stage. Returns undefined if no running updater changes. */
export function planCanary(
  stackChange: StackChange,
  { pods, trial: { entries, lost } }: CanaryState,
  options: RunOptions,
): Canary | undefined {
  if (pods.length === 0) return undefined;
  const [{ changeSet }, { deploy }] = [stackChange, options];
  const [unfinished, upgrades] = [unfinishedIn(changeSet), upgradesIn(changeSet)];
  const staysUnder = (node: Node) => upgrades.some(({ manifest }) => expectsPod(manifest, node));
  const staying = new Set(namesOf(stackChange.nodes.filter(staysUnder)));
  const [resumed, portion] = [unfinished.flatMap((each) => each.nodes), deploy.canary ?? '1'];
  const nodes = [...groupBy(pods, (pod) => poolOf(pod) ?? '').values()].flatMap((ofPool) => {
    const ranked = rankNodes(ofPool, resumed, staying);
    const begun = ranked.filter((node) => resumed.includes(node)).length;
    return ranked.slice(0, Math.max(1, begun, portionOf(portion, ranked.length, Math.ceil)));
  });
  const trials = upgrades.map((upgrade) => {
    const own = pods.filter((pod) => isPodOf(pod, upgrade.live)).map(nodeOf);
    const chosen = nodes.filter((node) => own.includes(node));
    return { upgrade, onNodes: new NodesOnTrial(upgrade.waitable.component, upgrade.manifest, chosen) };
  });

  const journal = new Journal();
  journal.resume(entries);
  const beforeTrial = ({ live }: Upgrade) =>
    journal.entries
      .map(({ before }) => before)
      .filter(isUpdater)
      .find((each) => keyOf(each) === keyOf(live)) ?? live;
  const changes = changeSet.changes.map((change) => {
    const upgrade = upgrades.find((each) => each === change);
    return upgrade ? hold(upgrade, beforeTrial(upgrade)) : change;
  });
  for (const { waitable, manifest, live } of changes.filter(writes))
    if (!isForScheduling(waitable.component)) journal.note(waitable.component, manifest, live);
  const home = upgrades[0]?.waitable.component ?? '';
  const { record, backup } = recordOfTrial(home, nodes, { entries: journal.entries, lost });
  const recordIn = ({ component }: Inventory) => (component === home ? record : undefined);
  const trial = trials.flatMap(({ onNodes }) => onNodes.trialSteps(milliseconds(deploy.canarySoak)));
  const plan = planWithoutScheduler(
    { ...stackChange, changeSet: { ...changeSet, changes } },
    options,
    [backup, ...trial],
    recordIn,
  );
  // The undo replaces only the canary's pods. A pod of any other version was there before the canary, and stays.
  const reverting = trials.flatMap(({ upgrade, onNodes }) => {
    const onTrial = [upgrade.live, hold(upgrade, beforeTrial(upgrade)).manifest];
    const isTried = (pod: Pod, restored: Workload) =>
      onTrial.some((each) => isCurrent(pod, each, true)) && !isCurrent(pod, restored, true);
    return onNodes.undoSteps(isTried);
  });
  return { nodes, plan, undo: [...reverting, ...lost.map(notRestored)], journal };
}
