import { refuseIfAny } from '../base/errors.js';
import { takesOtherNodes } from '../components/parts/pool.js';
import { UPDATERS } from '../components/registry.js';
import type { RunOptions } from '../config/spec.js';
import type { Removal } from '../engine/plan/change-set.js';
import { deploySteps, intentSteps, removalSteps, withoutWayBack } from '../engine/plan/deploy.js';
import { movedWorkloads } from '../engine/plan/moves.js';
import { type KeepRule, type Plan, planOf, type Step, stepId } from '../engine/plan/plan.js';
import { rollbackSteps, type Undo } from '../engine/plan/rollback.js';
import { applySteps, waitStep } from '../engine/plan/steps.js';
import type { Run } from '../engine/recorder.js';
import { inventoryObject } from '../engine/state/inventory.js';
import { awaitReady } from '../engine/wait/ready.js';
import type { WaitOptions } from '../engine/wait/rollout.js';
import { CRD, is } from '../kube/kinds.js';
import { isTerminating, keyOf, type KubeObject, withoutServerFields } from '../kube/objects.js';
import { reasonToKeep } from './guards/contents.js';
import { reasonToKeepInUse } from './guards/remove.js';
import { rebootSteps } from './machine-pools.js';
import { leaderSteps } from './schedulers/leader.js';
import type { Situation } from './situation.js';
import { TOPOLOGY_CRD } from './topology-crd.js';
import { orphanSteps } from './updaters/orphans.js';
import { policySteps } from './updaters/policy-file.js';
import { isUpdater } from './updaters/recognise.js';
import { rolloutRules } from './updaters/rollout.js';
import { containersIn, updaterSteps, withVacated } from './updaters/steps.js';
import { sweepSteps } from './updaters/topologies.js';
import { type Surroundings, transitionSteps, transitionTo } from './updaters/transition.js';

function waitOptions({ deploy, wait }: RunOptions): (live: KubeObject) => WaitOptions {
  return (live) => ({
    allowEmpty: deploy.allowEmpty || takesOtherNodes(live),
    maxUnready: wait.maxUnready,
    rules: { ...rolloutRules(live), undoneBy: deploy.atomic ? '--atomic' : undefined },
  });
}

/** Whether a run is undone if it fails. */
export function isAtomic({ changeSet }: Situation, { deploy }: RunOptions): boolean {
  return deploy.atomic || movedWorkloads(changeSet).length > 0;
}

export function planDeploy(given: Situation, options: RunOptions): Plan {
  const situation = withVacated(given);
  const { changeSet, rendered } = situation;
  const { atomic, canary } = options.deploy;
  const waits = options.wait.enabled || atomic || canary !== undefined;
  const steps = deploySteps(changeSet, reasonToKeep, waitOptions(options), waits);
  const reboots = waits
    ? rebootSteps(changeSet.changes, changeSet.prune.targets, rendered, 'await side effects')
    : [];
  const proofs = waits ? [...leaderSteps(changeSet), ...policySteps(situation)] : [];
  return planOf([updaterSteps(situation), steps, reboots, proofs], isAtomic(given, options));
}

/** The changes of all but the scheduler, then `waits`. It prunes only the updaters that make way. */
export function planWithoutScheduler(
  given: Situation,
  waits: readonly Step[],
  canaryOf = withoutWayBack,
): Plan {
  const situation = withVacated(given);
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

export function planRemoval(removal: Removal, { remove, wait, deleteData }: RunOptions): Plan {
  // The objects of any other CRD are someone's data.
  const isForced = (container: KubeObject) =>
    remove.force && is(container, CRD) && (deleteData === true || keyOf(container) === keyOf(TOPOLOGY_CRD));
  const keep: KeepRule = async (api, container, leaving) =>
    isForced(container) ? undefined : reasonToKeep(api, container, leaving);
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
  const [created, restores] = [undo.created.targets, undo.restores];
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
    moves.moves.map(({ updater }) => updater),
  );
  return planOf([rollbackSteps(undo, reasonToKeepInUse), transitionSteps(moves, created), sweeps, more]);
}
