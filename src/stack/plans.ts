import { refuseIfAny } from '../base/errors.js';
import { UPDATERS } from '../components/registry.js';
import type { RunOptions } from '../config/spec.js';
import type { ChangeSet, Removal, Target } from '../engine/plan/change-set.js';
import { deploySteps, intentSteps, removalSteps, withoutWayBack } from '../engine/plan/deploy.js';
import { stageOf } from '../engine/plan/order.js';
import { type KeepRule, type Plan, planOf, type Step, stepId } from '../engine/plan/plan.js';
import { rollbackSteps, type Undo } from '../engine/plan/rollback.js';
import { applySteps, waitStep } from '../engine/plan/steps.js';
import type { Run } from '../engine/recorder.js';
import { type Inventory, inventoryObject } from '../engine/state/inventory.js';
import { awaitReady } from '../engine/wait/ready.js';
import type { WaitOptions } from '../engine/wait/rollout.js';
import { CRD, DAEMON_SET, is } from '../kube/kinds.js';
import { isTerminating, keyOf, type KubeObject, withoutServerFields } from '../kube/objects.js';
import { reasonToKeep } from './guards/contents.js';
import { reasonToKeepInUse } from './guards/remove.js';
import { rebootSteps, type Rendered } from './machine-pools.js';
import { leaderSteps } from './schedulers/leader.js';
import { orphanSteps } from './updaters/orphans.js';
import { policySteps } from './updaters/policy-file.js';
import { isUpdater } from './updaters/recognise.js';
import { rolloutRules } from './updaters/rollout.js';
import { sweepSteps } from './updaters/topologies.js';
import { type Surroundings, type Transition, transitionSteps, transitionTo } from './updaters/transition.js';

/** A change set, with what else was read for planning it. */
export interface Situation extends Surroundings {
  readonly changeSet: ChangeSet;
  readonly rendered: Rendered;
}

/** An object that the server found malformed is no updater to reckon with. */
export function wantedIn({ changes, refused }: ChangeSet): KubeObject[] {
  return [...changes, ...refused.filter(({ waitable }) => !waitable.custom)].map(
    ({ waitable }) => waitable.object,
  );
}

export function transitionIn(situation: Situation): Transition {
  return transitionTo(wantedIn(situation.changeSet), situation.changeSet.prune.targets, situation);
}

function waitOptions({ deploy, wait }: RunOptions): (live: KubeObject) => WaitOptions {
  return (live) => ({
    allowEmpty: deploy.allowEmpty,
    maxUnready: wait.maxUnready,
    rules: { ...rolloutRules(live), undoneBy: deploy.atomic ? '--atomic' : undefined },
  });
}

const containersIn = (targets: readonly Target[]) =>
  targets.filter(({ live }) => stageOf(live) === 'container').map(({ live }) => stepId('delete', live));

/** The inventories that still list a DaemonSet which is gone and unwanted: a run was cut off before it had cleaned up. */
function unswept({ inventories, implied, changes, prune }: ChangeSet): Inventory[] {
  const known = new Set(
    [...changes.map(({ manifest }) => manifest), ...prune.targets.map(({ live }) => live)].map(keyOf),
  );
  return inventories.filter(
    ({ component, content }) =>
      !implied.includes(component) &&
      content.members.some((ref) => is(ref, DAEMON_SET) && !known.has(keyOf(ref))),
  );
}

/** Updaters that make way are deleted and cleaned up after before the others are written. */
function updaterSteps(situation: Situation): Step[] {
  const { prune } = situation.changeSet;
  const moves = transitionIn(situation);
  const writes = moves.moves.map(({ updater }) => stepId('write', updater));
  const displaced = new Set(writes.length > 0 ? moves.deletions.map(keyOf) : []);
  const leaving = prune.targets.filter(({ live }) => isUpdater(live));
  const early = leaving.length > 0 && leaving.every(({ live }) => displaced.has(keyOf(live)));
  const blocks = [...(early ? writes : []), ...containersIn(prune.targets)];
  return [
    ...transitionSteps(moves, prune.targets),
    ...orphanSteps(writes.length > 0 ? prune.targets : [], 'apply', writes),
    ...sweepSteps(
      { ...prune, ending: [...prune.ending, ...unswept(situation.changeSet)] },
      false,
      early ? 'apply' : 'clean up',
      blocks,
    ),
  ];
}

export function planDeploy(situation: Situation, options: RunOptions): Plan {
  const { changeSet, rendered } = situation;
  const { atomic, canary } = options.deploy;
  const waits = options.wait.enabled || atomic || canary !== undefined;
  const steps = deploySteps(changeSet, reasonToKeep, waitOptions(options), waits);
  const reboots = waits
    ? rebootSteps(changeSet.changes, changeSet.prune.targets, rendered, 'await side effects')
    : [];
  const proofs = waits ? [...leaderSteps(changeSet), ...policySteps(situation)] : [];
  return planOf([updaterSteps(situation), steps, reboots, proofs], atomic);
}

/** The changes of all but the scheduler, then `waits`. It prunes only the updaters that make way. */
export function planWithoutScheduler(
  situation: Situation,
  waits: readonly Step[],
  canaryOf = withoutWayBack,
): Plan {
  const { changeSet: whole, rendered } = situation;
  const changeSet = {
    ...whole,
    changes: whole.changes.filter(({ waitable }) => waitable.component !== 'scheduler'),
    inventories: whole.inventories.filter(({ component }) => component !== 'scheduler'),
  };
  return planOf([
    updaterSteps({ ...situation, changeSet }).filter(({ phase }) => phase === 'apply'),
    intentSteps(changeSet, 'record intent', canaryOf),
    applySteps(changeSet),
    rebootSteps(changeSet.changes, [], rendered, 'await side effects'),
    waits,
  ]);
}

/** A caching scheduler never sees a NodeResourceTopology that is newer than itself, so all updaters come first. */
export function planUpdatersFirst(situation: Situation, options: RunOptions): Plan {
  const { changes, prune } = situation.changeSet;
  const own = changes.map(({ waitable: { component, object } }) => ({ component, live: object }));
  const gone = new Set(prune.targets.map(({ live }) => keyOf(live)));
  const others = situation.updaters
    .filter((live) => !isTerminating(live) && !gone.has(keyOf(live)))
    .map((live) => ({ live }));
  const until = (run: Run, live: KubeObject) => awaitReady(run, live, waitOptions(options)(live));
  const updaters = [...own, ...others].filter(({ live }) => isUpdater(live));
  return planWithoutScheduler(
    situation,
    updaters.map((updater) => waitStep('ready', 'await ready', updater, until)),
  );
}

export function planRemoval(removal: Removal, { remove, wait }: RunOptions): Plan {
  const keep: KeepRule = async (api, container, leaving) =>
    remove.force && is(container, CRD) ? undefined : reasonToKeep(api, container, leaving);
  const sweeps = UPDATERS.map(({ name }) => stepId('sweep', inventoryObject(name)));
  return planOf([
    orphanSteps(removal.targets, 'delete workloads', sweeps),
    sweepSteps(removal, remove.keepTopology, 'clean up', containersIn(removal.targets)),
    removalSteps(removal, keep, wait.enabled),
    wait.enabled ? rebootSteps([], removal.targets, new Map(), 'await gone') : [],
  ]);
}

/** Throws if bringing the old updaters back would put two on a node. `more` are a canary's steps. */
export function planRollback(undo: Undo, surroundings: Surroundings, more: readonly Step[]): Plan {
  const { created, restores } = undo;
  const moves = transitionTo(
    restores.map(({ object }) => withoutServerFields(object)),
    created,
    surroundings,
  );
  refuseIfAny(moves.refusals);
  const sweeps = sweepSteps(
    { targets: created, ending: [] },
    false,
    'apply',
    moves.moves.map(({ updater }) => stepId('write', updater)),
  );
  return planOf([rollbackSteps(undo, reasonToKeepInUse), transitionSteps(moves, created), sweeps, more]);
}
