import type { Problem } from '../../base/problem.js';
import { nameNodes } from '../../base/text.js';
import { incompatibility } from '../../components/api.js';
import type { Config } from '../../config/config.js';
import { cacheIsOn } from '../../config/consistency.js';
import { type Step, writes } from '../../engine/plan/change.js';
import type { Plan } from '../../engine/plan/change-set.js';
import { claimantOf, describeOwner, ownerOf } from '../../engine/state/ownership.js';
import { CRD, is, MACHINE_CONFIG } from '../../kube/kinds.js';
import { describe, isTerminating, keyOf, type KubeObject } from '../../kube/objects.js';
import { serves } from '../../kube/placement.js';
import type { Crd, Node, Workload } from '../../kube/types.js';
import { isInherited } from '../predecessor.js';
import { isScheduler } from '../schedulers/cache.js';
import { flagOf, type Surroundings, updaterIn } from '../updaters/recognise.js';
import { crossedHandovers } from '../updaters/transition.js';

export function plannedUpdaters({ steps, refused }: Plan): Workload[] {
  return [...steps, ...refused]
    .map(({ waitable }) => waitable.object)
    .filter((object): object is Workload => updaterIn(object) !== undefined);
}

/** The updaters that the run neither changes nor removes. */
function bystanders(plan: Plan, updaters: readonly Workload[]): Workload[] {
  const touched = new Set(
    [...plannedUpdaters(plan), ...plan.prune.targets.map(({ live }) => live)].map(keyOf),
  );
  return updaters.filter((updater) => !touched.has(keyOf(updater)));
}

function remedy(other: Workload): Pick<Problem, 'reason' | 'hint'> {
  const apart = 'give them different nodes with --node-selector.';
  if (ownerOf(other))
    return { reason: 'UpdaterInstalled', hint: `Pass --replace-updater to swap them, or ${apart}` };
  if (other.metadata.uid && isInherited(other) && !claimantOf(other)) {
    return {
      reason: 'UpdaterInstalled',
      hint: 'It comes from an earlier install. Pass --adopt to replace it, with --replace-updater if it is the other kind.',
    };
  }
  return { reason: 'SecondUpdater', hint: `Two updaters overwrite each other. Keep one, or ${apart}` };
}

function sharedNodes(nodes: readonly Node[], ...updaters: Workload[]): string[] {
  return nodes
    .filter((node) => updaters.every((updater) => serves(updater, node)))
    .map(({ metadata }) => metadata.name);
}

/** The updaters on their way out whose pods may still run where the plan's would start. */
export function departingUpdaters(plan: Plan, { nodes, updaters }: Surroundings): Workload[] {
  return bystanders(plan, updaters)
    .filter(isTerminating)
    .filter((other) =>
      plannedUpdaters(plan).some((updater) => sharedNodes(nodes, updater, other).length > 0),
    );
}

function secondUpdaters(plan: Plan, { nodes, updaters }: Surroundings): Problem[] {
  const planned = plannedUpdaters(plan);
  const others = bystanders(plan, updaters).filter((updater) => !isTerminating(updater));
  return planned.flatMap((updater, index) =>
    [...planned.slice(index + 1), ...others].flatMap((other) => {
      const shared = sharedNodes(nodes, updater, other);
      if (shared.length === 0) return [];
      const whose = other.metadata.uid ? `, which belongs to ${describeOwner(other)}` : '';
      const message = `${describe(updater)} would be a second topology updater on ${nameNodes(shared)}, beside ${describe(other)}${whose}.`;
      return [{ ...remedy(other), message, nodes: shared }];
    }),
  );
}

/** A mistyped selector must not take a running updater off every node. */
function emptiedUpdaters({ steps, prune }: Plan, { nodes }: Surroundings): Problem[] {
  const runs = (object: KubeObject | undefined) =>
    object !== undefined &&
    updaterIn(object) !== undefined &&
    nodes.some((node) => serves(object as Workload, node));
  const replaces =
    prune.targets.some(({ live }) => runs(live)) && !steps.some(({ manifest }) => runs(manifest));
  return steps
    .filter(({ manifest, live }) => updaterIn(manifest) && !runs(manifest) && (replaces || runs(live)))
    .map(({ manifest }) => ({
      reason: 'NoMatchingNodes',
      message: `${describe(manifest)} matches no node after this change, which would stop every pod of the running updater.`,
      hint: 'Check --node-selector and --toleration, or pass --allow-empty if that is meant.',
    }));
}

function incompatibleCrds({ steps }: Plan): Problem[] {
  return steps.flatMap(({ verb, live }) => {
    const cause = verb === 'borrow' && live && is(live, CRD) ? incompatibility(live as Crd) : undefined;
    if (!live || !cause) return [];
    const message = `${describe(live)} belongs to ${describeOwner(live)} and is incompatible: ${cause}.`;
    return [
      {
        reason: 'IncompatibleCRD',
        message,
        hint: 'Have its owner upgrade it. tasd never changes a CRD that is not its own.',
      },
    ];
  });
}

/** One problem for each MachineConfig among the objects that a run would write or delete. */
export function reboots(objects: readonly KubeObject[]): Problem[] {
  return objects
    .filter((object) => is(object, MACHINE_CONFIG) && !isTerminating(object))
    .map((object) => ({
      reason: 'RebootNotAllowed',
      message: `Adding, changing or removing ${describe(object)} drains and reboots every node of its pool.`,
      hint: 'Pass --allow-reboot when that is acceptable.',
    }));
}

function changesSpec(step: Step): boolean {
  return (
    writes(step) &&
    (!step.result ||
      JSON.stringify(step.result.spec) !== JSON.stringify(step.live?.spec) ||
      step.verb !== 'update')
  );
}

function missingFingerprints(plan: Plan, config: Config, { updaters, schedulers }: Surroundings): Problem[] {
  const planned = plan.steps.some(({ manifest }) => isScheduler(manifest));
  const caching = planned ? cacheIsOn(config) : schedulers.some(({ settings }) => settings.caching);
  const silent = [...plannedUpdaters(plan), ...(planned ? bystanders(plan, updaters) : [])].find(
    (updater) => flagOf(updater, 'pods-fingerprint') === 'false',
  );
  if (!caching || !silent) return [];
  const message = `${describe(silent)} publishes no pod fingerprints, without which the scheduler's cache never reloads a node.`;
  return [
    {
      reason: 'NoFingerprints',
      message,
      hint: 'Deploy the updater with --updater-pfp-enable, or the scheduler with --sched-resync-period 0.',
    },
  ];
}

/** The stack's reasons to refuse a plan. */
export function guardDeploy(plan: Plan, config: Config, surroundings: Surroundings): Problem[] {
  const changed = [
    ...plan.steps.filter(changesSpec).map(({ manifest }) => manifest),
    ...plan.prune.targets.map(({ live }) => live),
  ];
  return [
    ...incompatibleCrds(plan),
    ...secondUpdaters(plan, surroundings),
    ...crossedHandovers(plan),
    ...(config.deploy.allowEmpty ? [] : emptiedUpdaters(plan, surroundings)),
    ...missingFingerprints(plan, config, surroundings),
    ...(config.deploy.allowReboot ? [] : reboots(changed)),
  ];
}
