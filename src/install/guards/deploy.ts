import { canonical } from '../../base/data.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { nameNodes } from '../../base/text.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { writes } from '../../engine/plan/change.js';
import { describeOwner } from '../../engine/state/ownership.js';
import { CRD, is, MACHINE_CONFIG } from '../../kube/kinds.js';
import { namesOf } from '../../kube/nodes.js';
import { describe, isTerminating, keyOf } from '../../kube/objects.js';
import { serves } from '../../kube/placement.js';
import type { Crd } from '../../kube/types.js';
import type { Spec } from '../../stack/config/spec.js';
import type { Assumption } from '../../stack/platform/facts.js';
import { FINGERPRINT_HINT, isScheduler } from '../../stack/schedulers/cache.js';
import type { Scheduler } from '../../stack/schedulers/recognise.js';
import { cacheIsOn } from '../../stack/settings/scheduler.js';
import { incompatibility } from '../../stack/topology-crd.js';
import { flagOf, isUpdater } from '../../stack/updaters/recognise.js';
import { type StackChange, wantedIn } from '../pipeline/stack-change.js';
import { changesSpec } from '../updaters/machine-config-pools.js';

/** Refuses someone else's CRD that the stack cannot work with. */
export function guardBorrowedCrds({ changes }: ChangeSet): Finding[] {
  return changes.flatMap(({ verb, live }) => {
    const cause = verb === 'borrow' && live && is(live, CRD) && incompatibility(live as Crd);
    if (!cause) return [];
    const message = `${describe(live)} belongs to ${describeOwner(live)} and is incompatible: ${cause}.`;
    const hint = 'Have its owner upgrade it. tasd never changes a CRD that is not its own.';
    return fault('IncompatibleCRD', message, hint, { subject: 'CRD' });
  });
}

/** Refuses to write or delete a MachineConfig, since that reboots nodes. */
export function guardReboots({ changes, prune }: ChangeSet): Finding[] {
  const objects = [
    ...changes.filter(changesSpec).map(({ manifest }) => manifest),
    ...prune.targets.map(({ live }) => live),
  ];
  const hint = 'Pass --allow-reboot when that is acceptable.';
  return objects
    .filter((object) => is(object, MACHINE_CONFIG) && !isTerminating(object))
    .map(
      (object) =>
        `Adding, changing or removing ${describe(object)} drains and reboots every node of its pool.`,
    )
    .map((message) => fault('RebootNotAllowed', message, hint, { liftedBy: '--allow-reboot' }));
}

function missingFingerprints(
  { changeSet, updaters }: StackChange,
  spec: Spec,
  schedulers: readonly Scheduler[],
): Finding[] {
  const wanted = wantedIn(changeSet);
  const planned = wanted.some(isScheduler);
  const caching = planned ? cacheIsOn(spec.scheduler) : schedulers.some(({ settings }) => settings.caching);
  const touched = new Set([...wanted, ...changeSet.prune.targets.map(({ live }) => live)].map(keyOf));
  const bystanders = updaters.filter((updater) => planned && !touched.has(keyOf(updater)));
  const silent = [...wanted.filter(isUpdater), ...bystanders].find(
    (each) => flagOf(each, 'pods-fingerprint') === 'false',
  );
  if (!caching || !silent) return [];
  const message = `${describe(silent)} publishes no pod fingerprints, without which the scheduler's cache never reloads a node.`;
  const hint = 'Deploy the updater with --updater-pfp-enable, or the scheduler with --sched-resync-period 0.';
  return [fault('NoFingerprints', message, hint, { liftedBy: '--updater-pfp-enable' })];
}

/**
 * Refuses a caching scheduler if some NRTs have no pod fingerprint. `nodesWithout` names their nodes. A node whose
 * updater the run deploys is skipped, since `missingFingerprints` checks that updater's flags.
 */
function unfingerprinted({ changeSet, nodes }: StackChange, nodesWithout: readonly string[]): Finding[] {
  const wanted = wantedIn(changeSet).filter(isUpdater);
  const rewritten = new Set(namesOf(nodes.filter((node) => wanted.some((updater) => serves(updater, node)))));
  const left = nodesWithout.filter((node) => !rewritten.has(node));
  const message = `The NodeResourceTopology of ${nameNodes(left)} has no pod fingerprint, without which the scheduler's cache never reloads a node.`;
  return left.length > 0
    ? [fault('NoFingerprints', message, FINGERPRINT_HINT, { nodes: left, liftedBy: '--sched-resync-period' })]
    : [];
}

/**
 * Checks the objects that depend on a guess, which tasd makes when it may not read a fact. Creating an object on a
 * guess gives a warning. Changing or pruning an existing object on a guess is refused.
 */
export function guardAssumptions(
  { changes, prune }: ChangeSet,
  assumptions: readonly Assumption[],
): Finding[] {
  const pairs = [
    ...changes.filter(writes).map(({ live, manifest }) => ({ live, wanted: manifest })),
    ...prune.targets.map(({ live }) => ({ live, wanted: undefined })),
  ];
  return assumptions.flatMap(({ cause, affects, hint: other = '' }) =>
    pairs.flatMap(({ live, wanted }) => {
      const subject = live ?? wanted;
      if (!subject || canonical(live && affects(live)) === canonical(wanted && affects(wanted))) return [];
      const hint = `Have that right granted. ${other}`.trim();
      return live
        ? fault('UnknownFact', `${describe(subject)} would be changed on a guess. ${cause.message}`, hint, {
            subject: 'permissions',
          })
        : warning('UnknownFact', `${describe(subject)} is made on a guess. ${cause.message}`, hint);
    }),
  );
}

/**
 * Refuses a caching scheduler that would get no pod fingerprints. `nodesWithout` names the nodes whose NRTs have no
 * fingerprint.
 */
export function guardFingerprints(
  stackChange: StackChange,
  spec: Spec,
  schedulers: readonly Scheduler[],
  nodesWithout: readonly string[],
): Finding[] {
  const ofUpdaters = missingFingerprints(stackChange, spec, schedulers);
  return ofUpdaters.length > 0 ? ofUpdaters : unfingerprinted(stackChange, nodesWithout);
}
