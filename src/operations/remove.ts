import { all, Failure, refuseIfAny, usageError } from '../base/errors.js';
import type { Finding } from '../base/finding.js';
import { poolOf } from '../components/parts/pool.js';
import { type Component, COMPONENT_NAMES, UPDATERS } from '../components/registry.js';
import { DEFAULT_CONFIG } from '../config/config.js';
import { splitConfig } from '../config/spec.js';
import { executePlan } from '../engine/execute/execute.js';
import { readStakes, type Removal } from '../engine/plan/change-set.js';
import { gate } from '../engine/plan/gate.js';
import { checkPermissions, isAdmin, listingMissing } from '../engine/plan/permissions.js';
import type { Plan } from '../engine/plan/plan.js';
import { layOut, preview } from '../engine/plan/preview.js';
import { readRemoval } from '../engine/plan/removal.js';
import type { Run } from '../engine/recorder.js';
import { claimantOf, COMPONENT_LABEL, describeOwner } from '../engine/state/ownership.js';
import { findProbes, PROBE_COMPONENT } from '../health/probe/pod.js';
import { forget, readProfileName } from '../history/installed.js';
import type { Recording } from '../history/recording.js';
import { readIndex } from '../history/store.js';
import { VOLUME_CLAIM } from '../kube/kinds.js';
import { keyOf, type KubeObject, refOf } from '../kube/objects.js';
import { buildOffline } from '../stack/build.js';
import { reboots } from '../stack/guards/deploy.js';
import { adviseKept } from '../stack/guards/kept.js';
import { removalNeeds } from '../stack/guards/permissions.js';
import { crdInUse, earlierInstall, otherSelectors } from '../stack/guards/remove.js';
import { planRemoval } from '../stack/plans.js';
import { EARLIER_INSTALLS, isInherited, PREDECESSOR, STACK_KINDS } from '../stack/predecessor.js';
import { strandedBy } from '../stack/schedulers/stranded.js';
import { configuredUpdaters, expandAll, isAll, selectComponents } from '../stack/selection.js';
import { TOPOLOGY_CRD } from '../stack/topology-crd.js';
import { findOrphans } from '../stack/updaters/orphans.js';
import { type ChangeReport, reportChanges } from './change-report.js';
import { withLock } from './locked.js';
import { narrowToPools, planPoolRemoval } from './remove-pools.js';
import type { Request } from './request.js';

export interface RemoveChoice {
  readonly words: readonly string[];
  /** Whether the user chose the updater's type. If not, `topology-updater` means whichever is installed. */
  readonly typed: boolean;
  readonly dryRun?: boolean;
  /** Only these pools. */
  readonly pools?: readonly string[];
  /** The nodes that the user means. The removal is refused if an updater runs on others. */
  readonly nodeSelector?: Readonly<Record<string, string>>;
}

/** `namesApi` is whether `api` was named, and did not merely come with `all`. */
type Chosen = Request & { readonly components: readonly Component[]; readonly namesApi: boolean } & Pick<
    RemoveChoice,
    'nodeSelector' | 'pools'
  >;

/** A component's objects under the default settings. */
function usualObjects(component: Component): KubeObject[] {
  return buildOffline(splitConfig(DEFAULT_CONFIG).spec, [component], () => undefined);
}

/** Finds what is to go, lays it out in the report, and throws if the removal is refused. */
async function approveRemoval(
  run: Run,
  { options, components, namesApi, nodeSelector, pools }: Chosen,
  admin: boolean,
): Promise<{ plan: Plan; recording?: Recording }> {
  const { api, recorder } = run;
  const { adopt, force, keepTopology, allowReboot } = options.remove;
  const names = components.map(({ name }) => name);
  const usual = components.flatMap(usualObjects);
  const missing = async (found?: Pick<Removal, 'targets' | 'ending'>) => {
    const ending = found?.ending.map(({ component }) => component) ?? names;
    const objects = found?.targets.map(({ live }) => live) ?? usual;
    return admin ? [] : checkPermissions(api, removalNeeds(options, ending, objects));
  };
  // The predecessor's NFD has names of its own, so only looking for them tells that it is still there.
  const usualRefs = (name: string) => [
    ...usual.filter(({ metadata }) => metadata.labels?.[COMPONENT_LABEL] === name).map(refOf),
    ...(adopt || name === 'nfd' ? (PREDECESSOR[name] ?? []) : []),
  ];
  // A kept volume may be all that is left of a component, even of its inventory.
  const kinds = [...STACK_KINDS, VOLUME_CLAIM];
  const intent = { components: names, known: COMPONENT_NAMES, usual: usualRefs, kinds };
  // A history that cannot be read could not be brought up to date either, so it stops the removal here.
  const [read] = await all([
    readRemoval(run, { ...intent, adopts: adopt ? isInherited : undefined }),
    readIndex(api),
  ]).catch(listingMissing(missing));
  const leaving = read.targets.map(({ live }) => live);
  const [orphans, probes, stakes] = await all([
    findOrphans(api, read.ending, leaving),
    findProbes(api),
    readStakes(
      api,
      leaving,
      { deleteData: options.deleteData, earlier: EARLIER_INSTALLS },
      read.foreign.map(({ live }) => live).filter(claimantOf),
    ),
  ]);
  const candidates = [
    ...probes.map((live) => ({ component: PROBE_COMPONENT, live })),
    ...orphans,
    ...read.targets,
  ];
  const found = { ...read, ...gate(candidates, stakes) };
  const warn = (findings: readonly Finding[]) => {
    for (const { message, hint } of findings) recorder.warn(`${message} ${hint}`);
  };
  if (pools) {
    const removal = narrowToPools(found, pools);
    for (const pool of pools)
      if (!removal.targets.some(({ live }) => poolOf(live) === pool))
        recorder.warn(`No pool "${pool}" is installed.`);
    layOut(recorder, [], removal.targets);
    refuseIfAny([
      ...(await missing(removal)),
      ...(allowReboot ? [] : reboots(removal.targets.map(({ live }) => live))),
    ]);
    warn(adviseKept(removal));
    return planPoolRemoval(run, removal, pools, options);
  }
  layOut(recorder, [], [...found.targets, ...found.kept]);
  const inherited = new Set(names.flatMap((name) => PREDECESSOR[name] ?? []).map(keyOf));
  for (const object of usual) inherited.delete(keyOf(object));
  for (const { component, ref } of found.absent)
    if (!inherited.has(keyOf(ref))) recorder.record(component, ref, 'absent');
  for (const { component, live } of found.foreign)
    recorder.record(component, live, 'kept', { reason: `it belongs to ${describeOwner(live)}` });

  refuseIfAny(await missing(found));
  const [inUse, stranded] = await all([
    force || keepTopology ? undefined : crdInUse(run, found),
    options.allowStranded ? [] : strandedBy(api, [], found.targets, () => readProfileName(api)),
  ]);
  const earlier = earlierInstall(found);
  refuseIfAny([
    ...stranded,
    ...(inUse && namesApi ? [inUse] : []),
    ...(nodeSelector ? otherSelectors(found, nodeSelector) : []),
    // If an earlier install is all there is, success would say that it is gone.
    ...(found.targets.length === 0 ? earlier : []),
    ...(allowReboot ? [] : reboots(found.targets.map(({ live }) => live))),
  ]);
  warn([...earlier, ...adviseKept(found)]);

  const crd = found.targets.find(({ live }) => keyOf(live) === keyOf(TOPOLOGY_CRD));
  if (!crd || !(inUse ?? keepTopology)) return { plan: planRemoval(found, options) };
  recorder.record('api', crd.live, 'kept', {
    reason: inUse ? 'it is in use' : '--keep-topology keeps its objects',
  });
  if (inUse) recorder.fail(new Failure(inUse));
  const notApi = ({ component }: { component: string }) => component !== 'api';
  return {
    plan: planRemoval(
      { targets: found.targets.filter(notApi), kept: found.kept, ending: found.ending.filter(notApi) },
      options,
    ),
  };
}

/** Deletes what tasd owns of these components. It needs none of the settings that the deploy had. */
export function runRemove(
  request: Request,
  { words, typed, dryRun, nodeSelector, pools }: RemoveChoice,
): Promise<ChangeReport> {
  const updaters = { all: UPDATERS, 'topology-updater': typed ? configuredUpdaters(request.spec) : UPDATERS };
  const components = selectComponents(
    pools && isAll(words) ? UPDATERS.map(({ name }) => name) : expandAll(words, request.spec),
    updaters,
  );
  const other = pools && components.find(({ updater }) => !updater);
  if (other)
    throw usageError(`${other.name} has no pools.`, 'Remove it in a run of its own, without --pool.');
  const namesApi = words.some((word) => word.toLowerCase() === 'api');
  const planned = (run: Run, admin: boolean) =>
    approveRemoval(run, { ...request, components, namesApi, nodeSelector, pools }, admin);
  return reportChanges(request, async (session) => {
    if (dryRun) await preview(session, (await planned(session, await isAdmin(session.api))).plan);
    else
      await withLock(session, 'remove', {
        read: () => isAdmin(session.api),
        explain: (admin) => planned(session, admin),
        body: async (locked) => {
          const { plan, recording } = await planned(locked, locked.read);
          await executePlan(locked, plan);
          if (locked.api.signal.aborted) return;
          await recording?.finish(locked.api, locked.recorder.ok ? 'deployed' : 'failed', false);
          await forget(locked.api, pools ? [] : components.map(({ name }) => name));
        },
      });
    return undefined;
  });
}
