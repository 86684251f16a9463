import { partition } from 'es-toolkit';
import { all, findingsOf, refuseIfAny } from '../base/errors.js';
import { known, valueOf, valueOr } from '../base/fact.js';
import type { Finding } from '../base/finding.js';
import { poolOf } from '../components/parts/pool.js';
import { UPDATERS } from '../components/registry.js';
import { type ChangeSet, readChangeSet } from '../engine/plan/change-set.js';
import { writes } from '../engine/plan/change.js';
import { gate, gateWrites } from '../engine/plan/gate.js';
import type { Waitable } from '../engine/plan/order.js';
import { checkPermissions, listingMissing } from '../engine/plan/permissions.js';
import type { Run } from '../engine/recorder.js';
import { addedFields } from '../engine/state/added-fields.js';
import { readProfileName } from '../history/installed.js';
import { ifAllowed, isForbidden } from '../kube/client/errors.js';
import { isTerminating } from '../kube/objects.js';
import { cacheIsOn } from '../settings/scheduler.js';
import { isFor, type Stack } from '../stack/build.js';
import { adviseDeploy, NO_UPDATER } from '../stack/guards/advice.js';
import { guardAssumptions, guardDeploy } from '../stack/guards/deploy.js';
import { adviseKept } from '../stack/guards/kept.js';
import { deployNeeds, KUBELET_NEEDS, readNeeds } from '../stack/guards/permissions.js';
import { readRendered } from '../stack/machine-pools.js';
import { EARLIER_INSTALLS, findLeftovers } from '../stack/predecessor.js';
import { isScheduler, listUnfingerprinted, stampTopology } from '../stack/schedulers/cache.js';
import { listSchedulers } from '../stack/schedulers/recognise.js';
import { strandedBy } from '../stack/schedulers/stranded.js';
import type { Situation } from '../stack/situation.js';
import { foreignOrphans } from '../stack/updaters/foreign-orphans.js';
import { findOrphans, judgeOrphans } from '../stack/updaters/orphans.js';
import { isUpdater, listUpdaters } from '../stack/updaters/recognise.js';
import type { StackRequest } from './request.js';
import { askingSites, type Ground, retiringIn } from './wanted.js';

/** `diff` only reads; a dry run is refused whenever the real run would be. */
export type Purpose = 'deploy' | 'dry run' | 'diff';

export interface Assessment {
  readonly situation: Situation;
  readonly refusals: readonly Finding[];
  readonly advice: readonly Finding[];
}

/** Compares the wanted objects with the cluster, and gathers all that speaks against a deploy. It writes nothing. */
export async function assess(
  run: Run,
  request: StackRequest,
  ground: Ground,
  stack: Stack,
  purpose: Purpose,
): Promise<Assessment> {
  const { api } = run;
  const { components, facts, admin } = ground;
  const { spec, options, named, pools } = request;
  const stamp = async (waitable: Waitable) =>
    cacheIsOn(spec.scheduler) && isScheduler(waitable.object)
      ? { ...waitable, object: await stampTopology(api, waitable.object) }
      : waitable;
  const waitables = await all(stack.waitables.map(stamp));
  const objects = waitables.map(({ object }) => object);
  const names = components.map(({ name }) => name);
  const hasUpdater = objects.some(isUpdater);
  const retiring = retiringIn(request, ground, stack);
  const adopted = options.deploy.adopt ? [...names, ...retiring] : [];

  const missing = async (changeSet?: ChangeSet) => {
    if (admin) return [];
    const reads = [
      ...readNeeds(names, objects, spec),
      ...(askingSites(request, ground).length > 0 ? KUBELET_NEEDS : []),
    ];
    if (purpose === 'diff') return checkPermissions(api, reads);
    // What could not be compared may have to be written, so that one list names all that is missing.
    const unread =
      changeSet?.refused.filter(({ error }) => isForbidden(error)) ??
      waitables.map((waitable) => ({ waitable }));
    const written = [...(changeSet?.changes ?? []).filter(writes), ...unread].map(
      ({ waitable }) => waitable.object,
    );
    const needs = [...reads, ...deployNeeds(options, names, objects, changeSet)];
    return checkPermissions(api, needs, written, objects);
  };
  const compareAll = async () =>
    readChangeSet(run, {
      components: names,
      implied: names.filter((name) => !named.some((each) => each.name === name)),
      waitables,
      retiring,
      prunes:
        pools &&
        (({ component, live }) =>
          !UPDATERS.some(({ name }) => name === component) || pools.includes(poolOf(live) ?? '')),
      leftovers: (await all(adopted.map((name) => findLeftovers(api, name)))).flat(),
      policy: { ...options.deploy, deleteData: options.deleteData, earlier: EARLIER_INSTALLS },
      preview: purpose !== 'deploy',
    });
  const hasScheduler = names.includes('scheduler');
  const caches = hasScheduler && cacheIsOn(spec.scheduler);
  const others = ground.otherUpdaters.filter(({ component }) => !retiring.includes(component));
  const [compared, updaters, schedulers, silent] = await all([
    compareAll(),
    hasUpdater || hasScheduler ? ifAllowed(listUpdaters(api)) : known([]),
    spec.updater.fingerprints ? [] : listSchedulers(api),
    caches ? listUnfingerprinted(api) : [],
  ]).catch(listingMissing(missing));
  const inventories = updaters.known && hasUpdater ? [...compared.inventories, ...others] : [];
  const found = (await findOrphans(api, inventories, valueOr(updaters, []))).filter(({ live }) =>
    isFor(pools, live),
  );
  const orphans = judgeOrphans(found, compared, valueOr(facts.nodes, []));
  const changeSet = {
    ...compared,
    prune: { ...compared.prune, targets: [...gate(orphans.targets).targets, ...compared.prune.targets] },
  };

  const [denied, strays] = await all([
    missing(changeSet),
    foreignOrphans(
      api,
      changeSet,
      valueOr(facts.nodes, []),
      found.map(({ live }) => live),
    ),
  ]);
  const refused = changeSet.refused.filter(({ error }) => denied.length === 0 || !isForbidden(error));
  const refusals = [...denied, ...refused.flatMap(({ error }) => findingsOf(error))];
  // The guards would pass on what could not be read.
  const blind = hasUpdater && !(updaters.known && facts.nodes.known);
  if (blind) refuseIfAny(refusals);
  const nodes = hasUpdater ? valueOf(facts.nodes) : [];
  const [rendered, stranded] = await all([
    readRendered(api, changeSet.changes),
    options.allowStranded || refused.length > 0
      ? []
      : strandedBy(api, changeSet.changes, changeSet.prune.targets, () => readProfileName(api)),
  ]);
  const situation = { changeSet, nodes, updaters: hasUpdater || caches ? valueOf(updaters) : [], rendered };
  const alone = hasScheduler && !hasUpdater && updaters.known && updaters.value.every(isTerminating);
  const [guesses, harmless] = partition(
    guardAssumptions(changeSet, stack.assumptions),
    (each) => each.severity === 'error',
  );
  const losses = [...gateWrites(changeSet.changes, changeSet.stakes), ...stranded];
  return {
    situation,
    refusals: [
      ...refusals,
      ...guesses,
      ...(purpose === 'diff' ? [] : losses),
      ...orphans.refusals,
      ...strays,
      ...guardDeploy(situation, spec, options, { schedulers, silent }),
    ],
    advice: [
      ...harmless,
      ...(alone ? [NO_UPDATER] : []),
      ...(purpose === 'diff' ? losses : []),
      ...adviseKept(changeSet.prune),
      ...addedFields(changeSet.changes.flatMap(({ result, live }) => result ?? live ?? [])),
      ...adviseDeploy(situation, spec, options.deploy.allowEmpty),
    ],
  };
}
