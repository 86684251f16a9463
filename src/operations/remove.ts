import { all, Failure, type Problem, problemsOf } from '../base/problem.js';
import { TOPOLOGY_CRD } from '../components/api.js';
import { type Component, COMPONENTS, isUpdater, UPDATERS } from '../config/components.js';
import { type Config, DEFAULT_CONFIG } from '../config/config.js';
import { configFrom } from '../config/load.js';
import type { Removal, Run } from '../engine/model.js';
import { checkPermissions, isAdmin, type Need, need } from '../engine/plan/permissions.js';
import { executeRemoval, planRemoval, type RemovalPlan } from '../engine/plan/removal.js';
import { Inventory } from '../engine/state/inventory.js';
import { claimantOf, describeOwner } from '../engine/state/ownership.js';
import { DAEMON_SET, isWorkload, POD, TOPOLOGY } from '../kube/kinds.js';
import { describe, keyOf, type Ref, refOf } from '../kube/objects.js';
import { offlineFacts } from '../platform/facts.js';
import { buildStack, selectComponents } from '../stack/build.js';
import { reboots } from '../stack/guards/deploy.js';
import { crdInUse, schedulerStillNamed } from '../stack/guards/remove.js';
import { isInherited, PREDECESSOR, STACK_KINDS } from '../stack/predecessor.js';
import { stackRules } from '../stack/rules.js';
import { type ChangeReport, changeReport } from './change-report.js';
import { LOCK_NEEDS, withLock } from './locked.js';
import { previewRemoval } from './plan.js';
import type { StackOptions } from './request.js';
import { inCluster, recorderFor } from './session.js';

export interface RemoveOptions extends StackOptions {
  /** Only report what would be deleted. */
  readonly dryRun?: boolean;
}

interface RemoveRequest {
  readonly config: Config;
  readonly components: readonly Component[];
  /** Whether `api` was named, and did not merely come with `all`. */
  readonly namesApi: boolean;
}

function usualObjects(component: Component): Ref[] {
  const inputs = { config: DEFAULT_CONFIG, facts: offlineFacts(DEFAULT_CONFIG), warn: () => undefined };
  return buildStack([component], inputs, []).map(({ object }) => refOf(object));
}

function needsOf({ config, components }: RemoveRequest, plan: Removal | undefined): Need[] {
  const sweeps =
    !config.remove.keepTopology &&
    (plan?.ending.map(({ component }) => component) ?? components).some(isUpdater);
  const targets = plan?.targets.map(({ live }) => live);
  return [
    ...LOCK_NEEDS,
    ...COMPONENTS.map((component) => need('get', new Inventory(component).ref)),
    ...(plan?.ending ?? components.map((component) => new Inventory(component))).map(({ ref }) =>
      need('delete', ref),
    ),
    ...(targets ?? components.flatMap(usualObjects)).map((subject) => need('get delete', subject)),
    ...(targets ?? [])
      .filter(isWorkload)
      .map(({ metadata }) => need('list', { ...POD, namespace: metadata.namespace })),
    ...(sweeps ? [need('list delete', TOPOLOGY), need('list', DAEMON_SET)] : []),
  ];
}

/** An earlier install is a refusal if it is all there is, since success would say that it is gone. */
function earlierInstall({ recorder }: Run, { foreign, targets }: RemovalPlan): Problem[] {
  const workloads = foreign
    .map(({ live }) => live)
    .filter((live) => isWorkload(live) && isInherited(live) && !claimantOf(live));
  const problems = workloads.map((live) => ({
    reason: 'NotOwned',
    message: `${describe(live)} comes from an install that tasd did not make.`,
    hint: 'Pass --adopt to remove that install.',
  }));
  if (targets.length === 0) return problems;
  for (const { message, hint } of problems) recorder.warn(`${message} ${hint}`);
  return [];
}

/** Plans a removal, lays out its objects in the report, and throws if it is refused. */
async function approvedRemoval(run: Run, request: RemoveRequest, admin: boolean): Promise<Removal> {
  const { api, recorder } = run;
  const { config, components, namesApi } = request;
  const { adopt, force, keepTopology, allowReboot } = config.remove;
  const missing = async (plan?: Removal) => (admin ? [] : checkPermissions(api, needsOf(request, plan)));
  const usual = (component: string) =>
    COMPONENTS.filter((known) => known === component).flatMap((known) => [
      ...usualObjects(known),
      ...(adopt || known === 'nfd' ? PREDECESSOR[known] : []),
    ]);
  const plan = await planRemoval(run, {
    components,
    known: COMPONENTS,
    usual,
    kinds: STACK_KINDS,
    adopt,
  }).catch(async (error: unknown) => {
    const problems = problemsOf(error).some(({ reason }) => reason === 'Forbidden') ? await missing() : [];
    throw problems.length > 0 ? new Failure(...problems) : error;
  });
  for (const { component, live } of plan.targets) recorder.expect(component, live);
  const predecessors = new Set(Object.values(PREDECESSOR).flat().map(keyOf));
  const own = new Set(components.flatMap(usualObjects).map(keyOf));
  for (const { component, ref } of plan.absent)
    if (own.has(keyOf(ref)) || !predecessors.has(keyOf(ref))) recorder.record(component, ref, 'absent');
  for (const { component, live } of plan.foreign)
    recorder.record(component, live, 'kept', { reason: `it belongs to ${describeOwner(live)}` });

  const denied = await missing(plan);
  if (denied.length > 0) throw new Failure(...denied);
  const [inUse, stillNamed] = await all([
    force || keepTopology ? undefined : crdInUse(run, plan),
    schedulerStillNamed(run, plan),
  ]);
  const problems = [
    ...(inUse && namesApi ? [inUse] : []),
    ...earlierInstall(run, plan),
    ...(allowReboot ? [] : reboots(plan.targets.map(({ live }) => live))),
  ];
  if (problems.length > 0) throw new Failure(...problems);
  if (stillNamed) recorder.warn(stillNamed);

  const definition = plan.targets.find(({ live }) => keyOf(live) === keyOf(TOPOLOGY_CRD));
  if (!definition || !(inUse ?? keepTopology)) return plan;
  recorder.record('api', definition.live, 'kept', {
    reason: inUse ? 'it is in use' : '--keep-topology keeps its objects',
  });
  if (inUse) recorder.fail(new Failure(inUse));
  return {
    targets: plan.targets.filter(({ component }) => component !== 'api'),
    ending: plan.ending.filter(({ component }) => component !== 'api'),
  };
}

/** Deletes what tasd owns of these components. It needs none of the settings that the deploy had. */
export async function remove(options: RemoveOptions = {}): Promise<ChangeReport> {
  const recorder = recorderFor(options);
  const config = configFrom(options.config);
  // Unless a type is given, topology-updater means whichever is installed.
  const words = (options.components ?? []).flatMap((word) =>
    word.toLowerCase() === 'topology-updater' && !options.config?.updater?.type ? UPDATERS : [word],
  );
  const request = {
    config,
    components: selectComponents(words, config, 'remove'),
    namesApi: words.some((word) => word.toLowerCase() === 'api'),
  };
  const { force, keepTopology } = config.remove;
  const rules = stackRules(config, { keepTopology, preview: options.dryRun });
  const context = await inCluster(options, config, recorder, async (session) => {
    const unlocked = { ...session, rules };
    if (options.dryRun)
      return previewRemoval(
        unlocked,
        await approvedRemoval(unlocked, request, await isAdmin(session.api)),
        force,
      );
    return withLock(session, 'remove', {
      survey: () => isAdmin(session.api),
      explain: (admin) => approvedRemoval(unlocked, request, admin),
      body: async ({ api, surveyed }) => {
        const run = { api, recorder, rules };
        await executeRemoval(run, await approvedRemoval(run, request, surveyed), {
          wait: config.wait.enabled,
          force,
        });
      },
    });
  });
  return changeReport(recorder, context);
}
