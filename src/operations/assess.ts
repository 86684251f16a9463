import { all, Failure, type Problem, problemsOf } from '../base/problem.js';
import { policySource } from '../components/rte.js';
import { type Component, isUpdater, UPDATERS } from '../config/components.js';
import { cacheIsOn } from '../config/consistency.js';
import type { Run, Waitable } from '../engine/model.js';
import { writes } from '../engine/plan/change.js';
import { type Plan, planDeploy } from '../engine/plan/change-set.js';
import { checkPermissions, isAdmin, type Need, need } from '../engine/plan/permissions.js';
import { Inventory } from '../engine/state/inventory.js';
import { awaitGone } from '../engine/wait/gone.js';
import type { Api } from '../kube/client/api.js';
import { hasCode, when } from '../kube/client/errors.js';
import { DAEMON_SET, isWorkload, NODE, POD, TOPOLOGY } from '../kube/kinds.js';
import { groupKind, isTerminating } from '../kube/objects.js';
import type { Workload } from '../kube/types.js';
import { type Facts, readFacts } from '../platform/facts.js';
import { buildStack, configuredUpdater } from '../stack/build.js';
import { scopeExtras } from '../stack/customise/extras.js';
import { type Advice, adviseDeploy } from '../stack/guards/advice.js';
import { departingUpdaters, guardDeploy } from '../stack/guards/deploy.js';
import { findLeftovers } from '../stack/predecessor.js';
import { isScheduler, stampTopology } from '../stack/schedulers/cache.js';
import { readPolicies } from '../stack/updaters/policies.js';
import { listSchedulers, listUpdaters, updaterIn } from '../stack/updaters/recognise.js';
import { withHandovers } from '../stack/updaters/transition.js';
import { LOCK_NEEDS } from './locked.js';
import type { StackRequest } from './request.js';

export interface Survey {
  readonly facts: Facts;
  readonly admin: boolean;
}

/** `diff` only reads; a dry run is refused whenever the real run would be. */
export type Purpose = 'deploy' | 'dry run' | 'diff';

export interface Assessment {
  readonly plan: Plan;
  /** Every reason to refuse the plan. */
  readonly problems: readonly Problem[];
  readonly advice: readonly Advice[];
  /** Updaters that must be gone before the plan is carried out. */
  readonly departing: readonly Workload[];
}

export async function survey(api: Api, { config, components }: StackRequest): Promise<Survey> {
  const [facts, admin] = await all([readFacts(api, config, components), isAdmin(api)]);
  return { facts, admin };
}

/** A caching scheduler needs an updater, so it brings one if the cluster has none. */
async function withNeeds(api: Api, { config, components }: StackRequest): Promise<readonly Component[]> {
  if (!cacheIsOn(config) || !components.includes('scheduler') || components.some(isUpdater))
    return components;
  const present = (await listUpdaters(api)).some((updater) => !isTerminating(updater));
  return present ? components : ['api', configuredUpdater(config), 'scheduler'];
}

async function wantedObjects(
  { api, recorder }: Run,
  request: StackRequest,
  components: readonly Component[],
  facts: Facts,
): Promise<Waitable[]> {
  const { config, extras } = request;
  api.discovery.expect(extras.map(({ object }) => object));
  const asksKubelets = components.includes('rte') && policySource(config, facts.distribution) === 'configz';
  const [policies, resources] = await all([
    asksKubelets ? readPolicies(api, recorder, config, facts.nodes ?? []) : undefined,
    all(extras.map(({ object }) => api.discovery.require(api, object))),
  ]);
  const scoped = scopeExtras(
    extras,
    config,
    (kind) => resources.find((resource) => groupKind(resource) === groupKind(kind))?.namespaced,
  );
  const waitables = buildStack(
    components,
    { config, facts: { ...facts, policies }, warn: recorder.warn },
    scoped,
  );
  if (!cacheIsOn(config)) return waitables;
  return all(
    waitables.map(async (waitable) =>
      isScheduler(waitable.object)
        ? { ...waitable, object: await stampTopology(api, waitable.object) }
        : waitable,
    ),
  );
}

/** What the run needs. Without a plan, as when its reads were forbidden, that is everything it might. */
function needsOf(
  { config }: StackRequest,
  components: readonly string[],
  waitables: readonly Waitable[],
  plan: Plan | undefined,
  purpose: Purpose,
): Need[] {
  const inventories = components.map((component) => new Inventory(component).ref);
  const objects = waitables.map(({ object }) => object);
  const hasUpdater = objects.some(updaterIn);
  const reads = [
    ...[...inventories, ...objects].map((subject) => need('get', subject)),
    ...(hasUpdater ? [need('list', NODE), need('list', DAEMON_SET)] : []),
  ];
  if (purpose === 'diff') return reads;

  const { atomic, canary } = config.deploy;
  const unknown = plan
    ? plan.refused.filter(({ error }) => hasCode(error, 403)).map(({ waitable }) => waitable.object)
    : objects;
  const verbs = {
    create: atomic ? 'create patch delete' : 'create patch',
    update: 'patch',
    adopt: 'patch',
    recreate: 'create patch delete',
    none: 'get',
    borrow: 'get',
  };
  const waits = config.wait.enabled || atomic || canary !== undefined;
  const pods = objects
    .filter(isWorkload)
    .map(({ metadata }) => need(canary ? 'list delete' : 'list', { ...POD, namespace: metadata.namespace }));
  return [
    ...reads,
    ...LOCK_NEEDS,
    ...inventories.map((ref) => need('create patch', ref)),
    ...unknown.map((object) => need('create patch', object)),
    ...(plan?.steps ?? []).map(({ verb, manifest }) => need(verbs[verb], manifest)),
    ...(plan?.prune.targets ?? []).map(({ live }) => need('delete', live)),
    ...(plan?.prune.targets.some(({ live }) => updaterIn(live)) ? [need('list delete', TOPOLOGY)] : []),
    ...(waits ? [...pods, ...(hasUpdater ? [need('list', TOPOLOGY)] : [])] : []),
  ];
}

/** Plans a deploy and gathers everything that speaks against it. It writes nothing. */
export async function assess(
  run: Run,
  request: StackRequest,
  { facts, admin }: Survey,
  purpose: Purpose,
): Promise<Assessment> {
  const { api } = run;
  const { config } = request;
  const components = await withNeeds(api, request);
  const waitables = await wantedObjects(run, request, components, facts);
  const retiring =
    config.deploy.replaceUpdater && components.some(isUpdater)
      ? UPDATERS.filter((updater) => !components.includes(updater))
      : [];
  const missing = async (plan?: Plan) => {
    if (admin) return [];
    const steps = purpose === 'diff' ? [] : (plan?.steps ?? []);
    const written = steps.filter(writes).map(({ waitable }) => waitable.object);
    return checkPermissions(
      api,
      needsOf(request, components, waitables, plan, purpose),
      written,
      waitables.map(({ object }) => object),
    );
  };
  const makePlan = async () => {
    const leftovers = config.deploy.adopt ? await findLeftovers(api, [...components, ...retiring]) : [];
    return planDeploy(run, {
      components,
      implied: components.filter((component) => !request.named.includes(component)),
      waitables,
      retiring,
      leftovers,
      policy: config.deploy,
      preview: purpose !== 'deploy',
    });
  };
  const concernsUpdaters = components.some(isUpdater) || cacheIsOn(config);
  const [plan, updaters, schedulers] = await all([
    makePlan(),
    concernsUpdaters ? listUpdaters(api).catch(when(admin ? [] : [403], [])) : [],
    config.updater.fingerprints ? [] : listSchedulers(api),
  ]).catch(async (error: unknown) => {
    const problems = problemsOf(error).some(({ reason }) => reason === 'Forbidden') ? await missing() : [];
    throw problems.length > 0 ? new Failure(...problems) : error;
  });

  const denied = await missing(plan);
  const refusals = plan.refused
    .filter(({ error }) => denied.length === 0 || !hasCode(error, 403))
    .flatMap(({ error }) => problemsOf(error));
  const nodes = facts.nodes ?? [];
  const surroundings = { nodes, updaters, schedulers };
  const ordered = withHandovers(plan, surroundings);
  return {
    plan: ordered,
    problems: [...denied, ...refusals, ...guardDeploy(ordered, config, surroundings)],
    departing: departingUpdaters(plan, surroundings),
    advice: adviseDeploy(plan, config, nodes),
  };
}

/** Assesses a deploy, lays out its objects in the report, and throws if it is refused. */
export async function approvedPlan(
  run: Run,
  request: StackRequest,
  surveyed: Survey,
  purpose: Purpose,
): Promise<Plan> {
  const { recorder } = run;
  const { plan, problems, advice, departing } = await assess(run, request, surveyed, purpose);
  for (const { waitable } of plan.steps) recorder.expect(waitable.component, waitable.object);
  for (const { waitable } of plan.refused) recorder.record(waitable.component, waitable.object, 'failed');
  for (const { component, live } of plan.prune.targets) recorder.expect(component, live);
  if (problems.length > 0) throw new Failure(...problems);
  // With --wait, the rollout itself reports a DaemonSet that has no nodes.
  const told = purpose === 'deploy' && request.config.wait.enabled;
  for (const { topic, message, hint } of advice)
    if (topic !== 'placement' || !told) recorder.warn(`${message} ${hint}`);
  if (purpose === 'deploy') await awaitGone(run, departing);
  return plan;
}
