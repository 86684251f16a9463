import { partition } from 'es-toolkit';
import { all, findingsOf, refuseIfAny } from '../base/errors.js';
import { known, valueOf, valueOr } from '../base/fact.js';
import type { Finding } from '../base/finding.js';
import { type Component, UPDATERS } from '../components/registry.js';
import type { Spec } from '../config/spec.js';
import { writes } from '../engine/plan/change.js';
import { type ChangeSet, readChangeSet } from '../engine/plan/change-set.js';
import type { Waitable } from '../engine/plan/order.js';
import { checkPermissions, isAdmin, listingMissing } from '../engine/plan/permissions.js';
import { layOut } from '../engine/plan/preview.js';
import type { Run } from '../engine/recorder.js';
import { readInventory } from '../engine/state/inventory.js';
import type { Api } from '../kube/client/api.js';
import { ifAllowed, isForbidden, when } from '../kube/client/errors.js';
import { isTerminating } from '../kube/objects.js';
import { type Facts, readFacts } from '../platform/facts.js';
import type { WorkloadSettings } from '../settings/component.js';
import { cacheIsOn } from '../settings/scheduler.js';
import { buildStack, type Stack } from '../stack/build.js';
import { assignExtras, scopeExtras } from '../stack/customise/extras.js';
import { adviseDeploy, NO_UPDATER } from '../stack/guards/advice.js';
import { guardAssumptions, guardDeploy } from '../stack/guards/deploy.js';
import { deployNeeds, readNeeds } from '../stack/guards/permissions.js';
import { readRendered } from '../stack/machine-pools.js';
import type { Situation } from '../stack/plans.js';
import { EARLIER_INSTALLS, findLeftovers } from '../stack/predecessor.js';
import { isScheduler, listUnfingerprinted, stampTopology } from '../stack/schedulers/cache.js';
import { listSchedulers } from '../stack/schedulers/recognise.js';
import { lacksUpdater, withDependencies } from '../stack/selection.js';
import { findOrphans, judgeOrphans } from '../stack/updaters/orphans.js';
import { readPolicies } from '../stack/updaters/policies.js';
import { isUpdater, listUpdaters } from '../stack/updaters/recognise.js';
import type { StackRequest } from './request.js';

/** What a run reads once, before it looks at its own objects. */
export interface Ground {
  readonly facts: Facts;
  readonly admin: boolean;
  /** Those that are named, and their dependencies. */
  readonly components: readonly Component[];
}

/** `diff` only reads; a dry run is refused whenever the real run would be. */
export type Purpose = 'deploy' | 'dry run' | 'diff';

export interface Assessment {
  readonly situation: Situation;
  readonly refusals: readonly Finding[];
  readonly advice: readonly Finding[];
}

export async function readGround(api: Api, { spec, named }: StackRequest): Promise<Ground> {
  const withScheduler = named.some(({ name }) => name === 'scheduler');
  const [facts, admin, updaters] = await all([
    readFacts(api, spec, withScheduler ? spec.scheduler.namespace : undefined),
    isAdmin(api),
    lacksUpdater(named, spec) ? listUpdaters(api) : [],
  ]);
  return { facts, admin, components: withDependencies(named, spec, updaters.every(isTerminating)) };
}

async function readStack(run: Run, spec: Spec, { components, facts }: Ground): Promise<Stack> {
  const { api, recorder } = run;
  const extras = assignExtras(spec, components, recorder.warn);
  api.discovery.expect(extras.map(({ object }) => object));
  const asking = components.find((each) =>
    each.asksKubelets?.({ settings: spec[each.name], shared: spec, facts }),
  );
  // Without the right to list nodes there is nobody to ask, and the run is refused for that.
  const asks = asking && facts.nodes.known;
  const [policies, served] = await all([
    asks ? readPolicies(run, spec[asking.name] as WorkloadSettings, facts.nodes.value) : [],
    all(extras.map(({ object }) => api.discovery.require(api, object))),
  ]);
  const scoped = scopeExtras(extras, spec, served);
  const stack = buildStack(spec, components, { ...facts, policies: known(policies) }, scoped, recorder.warn);
  const stamp = async (waitable: Waitable) =>
    isScheduler(waitable.object)
      ? { ...waitable, object: await stampTopology(api, waitable.object) }
      : waitable;
  return cacheIsOn(spec.scheduler) ? { ...stack, waitables: await all(stack.waitables.map(stamp)) } : stack;
}

/** Compares the wanted objects with the cluster, and gathers all that speaks against a deploy. It writes nothing. */
export async function assess(
  run: Run,
  { spec, options, named }: StackRequest,
  ground: Ground,
  purpose: Purpose,
): Promise<Assessment> {
  const { api } = run;
  const { components, facts, admin } = ground;
  const { waitables, assumptions } = await readStack(run, spec, ground);
  const objects = waitables.map(({ object }) => object);
  const names = components.map(({ name }) => name);
  const hasUpdater = objects.some(isUpdater);
  const swaps = options.deploy.replaceUpdater && hasUpdater;
  const retiring = UPDATERS.map(({ name }) => name).filter((name) => swaps && !names.includes(name));
  const adopted = options.deploy.adopt ? [...names, ...retiring] : [];

  const missing = async (changeSet?: ChangeSet) => {
    if (admin) return [];
    const reads = readNeeds(names, objects, hasUpdater);
    if (purpose === 'diff') return checkPermissions(api, reads);
    const written = (changeSet?.changes ?? []).filter(writes).map(({ waitable }) => waitable.object);
    const needs = [...reads, ...deployNeeds(options, names, objects, changeSet)];
    return checkPermissions(api, needs, written, objects);
  };
  const compareAll = async () =>
    readChangeSet(run, {
      components: names,
      implied: names.filter((name) => !named.some((each) => each.name === name)),
      waitables,
      retiring,
      leftovers: (await all(adopted.map((name) => findLeftovers(api, name)))).flat(),
      policy: { ...options.deploy, earlier: EARLIER_INSTALLS },
      preview: purpose !== 'deploy',
    });
  const hasScheduler = names.includes('scheduler');
  const caches = hasScheduler && cacheIsOn(spec.scheduler);
  const absent = UPDATERS.filter(
    ({ name }) => hasUpdater && !names.includes(name) && !retiring.includes(name),
  );
  const [compared, updaters, schedulers, silent, others] = await all([
    compareAll(),
    hasUpdater || hasScheduler ? ifAllowed(listUpdaters(api)) : known([]),
    spec.updater.fingerprints ? [] : listSchedulers(api),
    caches ? listUnfingerprinted(api) : [],
    all(absent.map(({ name }) => readInventory(api, name, true).catch(when([403], [])))),
  ]).catch(listingMissing(missing));
  const inventories = updaters.known && hasUpdater ? [...compared.inventories, ...others.flat()] : [];
  const found = await findOrphans(api, inventories, valueOr(updaters, []));
  const orphans = judgeOrphans(found, compared, valueOr(facts.nodes, []));
  const changeSet = {
    ...compared,
    prune: { ...compared.prune, targets: [...orphans.targets, ...compared.prune.targets] },
  };

  const denied = await missing(changeSet);
  const refused = changeSet.refused.filter(({ error }) => denied.length === 0 || !isForbidden(error));
  const refusals = [...denied, ...refused.flatMap(({ error }) => findingsOf(error))];
  // The guards would pass on what could not be read.
  const blind = hasUpdater && !(updaters.known && facts.nodes.known);
  if (blind) refuseIfAny(refusals);
  const nodes = hasUpdater ? valueOf(facts.nodes) : [];
  const rendered = await readRendered(api, changeSet.changes);
  const situation = { changeSet, nodes, updaters: hasUpdater || caches ? valueOf(updaters) : [], rendered };
  const alone = hasScheduler && !hasUpdater && updaters.known && updaters.value.every(isTerminating);
  const [guesses, harmless] = partition(
    guardAssumptions(changeSet, assumptions),
    (each) => each.severity === 'error',
  );
  return {
    situation,
    refusals: [
      ...refusals,
      ...guesses,
      ...orphans.refusals,
      ...guardDeploy(situation, spec, options, { schedulers, silent }),
    ],
    advice: [
      ...harmless,
      ...(alone ? [NO_UPDATER] : []),
      ...adviseDeploy(situation, spec, options.deploy.allowEmpty),
    ],
  };
}

/** Assesses a deploy, lays out its objects in the report, and throws if it is refused. */
export async function approve(
  run: Run,
  request: StackRequest,
  ground: Ground,
  purpose: Purpose,
): Promise<Situation> {
  const { recorder } = run;
  const { situation, refusals, advice } = await assess(run, request, ground, purpose);
  const { changes, refused, prune } = situation.changeSet;
  layOut(recorder, changes, prune.targets);
  for (const { waitable } of refused) recorder.record(waitable.component, waitable.object, 'failed');
  refuseIfAny(refusals);
  // With --wait, the rollout itself reports a DaemonSet that has no nodes.
  const told = purpose === 'deploy' && request.options.wait.enabled;
  for (const { subject, message, hint } of advice)
    if (subject !== 'placement' || !told) recorder.warn(`${message} ${hint}`);
  return situation;
}
