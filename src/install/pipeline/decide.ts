import { difference, partition } from 'es-toolkit';
import { findingsOf } from '../../base/errors.js';
import { type Fact, valueOf, valueOr } from '../../base/fact.js';
import { errorsIn, type Finding, warning } from '../../base/finding.js';
import { isTriedLater, judgeAdmission } from '../../engine/plan/admission.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { adviseUnconfirmed } from '../../engine/plan/finished-jobs.js';
import { adviseUnsearched } from '../../engine/plan/gate-facts.js';
import { gateWrites } from '../../engine/plan/gate.js';
import type { Plan } from '../../engine/plan/plan.js';
import { addedFields } from '../../engine/state/added-fields.js';
import { ownerOf } from '../../engine/state/ownership.js';
import { isInstalled } from '../../engine/state/recovery.js';
import { isForbidden } from '../../kube/client/errors.js';
import { isTerminating } from '../../kube/objects.js';
import { isUpdaterName } from '../../stack/components/registry.js';
import { keepsTopology } from '../../stack/config/spec.js';
import { isScheduler } from '../../stack/schedulers/cache.js';
import { adviseSkew } from '../../stack/schedulers/skew.js';
import { cacheIsOn } from '../../stack/settings/scheduler.js';
import { TOPOLOGY_CRD } from '../../stack/topology-crd.js';
import { POOL_RECORD } from '../../stack/updaters/pool-record.js';
import { advisePodSecurity, noUpdater } from '../guards/advice.js';
import { guardAssumptions, guardDeploy, reboots } from '../guards/deploy.js';
import { guardEmptyPools } from '../guards/empty-pools.js';
import { adviseKept } from '../guards/kept.js';
import { judgeNodes } from '../guards/nodes.js';
import { adviseVacatedNodes, changesPools } from '../guards/pools.js';
import { crdInUse, earlierInstall, otherSelectors, poolRecordUse } from '../guards/remove.js';
import { adviseReconcilers, guardHelmRecords } from '../guards/take-over.js';
import { currentOf, type Draft } from '../revisions/format.js';
import { adviseOutdatedProfile, guardNarrowing } from '../schedulers/narrowing.js';
import { guardIdleScheduler, guardRoutingExtras } from '../schedulers/routing-steps.js';
import { guardRouting, guardStranded } from '../schedulers/stranded.js';
import { type Canary, guardCanary, guardHandover, planCanary } from '../updaters/canary.js';
import { guardOwnerlessPods } from '../updaters/ownerless-pods.js';
import { keeping, stackChangeOf } from './change-set.js';
import type { ClusterState } from './cluster-state.js';
import { planDeploy, planRemoval, planUpdatersFirst, waitsForAll } from './plans.js';
import {
  adviseRoutingLeftOn,
  guardOmissions,
  guardOutdated,
  guardRecordedPools,
  guardTakenBack,
  guardUnrecorded,
} from './protection.js';
import type { ChangeRequest, Purpose, Removing, StageName, Stages } from './request.js';
import { draftRevision, type RevisionInput } from './revision.js';
import { recordedPools } from './scope.js';
import { type StackChange, wantedIn } from './stack-change.js';
import { poolsFoundIn } from './surroundings.js';
import { guardSwitch } from './updater-switch.js';

// Every refusal of a deploy, a rollback or a removal that depends on the cluster is decided here. Nothing here reads or writes.

/** The plan that a run carries out next. */
export interface Stage {
  readonly name: StageName;
  readonly plan: Plan;
  readonly canary?: Canary;
}

export interface Decision {
  readonly stackChange: StackChange;
  /** With any of these, the stage is not run. */
  readonly refusals: readonly Finding[];
  /** These fail the run, but let it do the rest. */
  readonly failures?: readonly Finding[];
  readonly advice: readonly Finding[];
  /** What the run records. Only its first stage drafts that. */
  readonly revision?: Draft;
  /** Absent if the run is refused. */
  readonly stage?: Stage;
}

type Verdict = Pick<Decision, 'refusals' | 'advice'>;

/** The rights that the user lacks, and the objects that could not be compared. */
function unmetNeeds({ missingPermissions, comparison }: ClusterState): Finding[] {
  const unexplained = comparison.refused.filter(
    ({ error }) => missingPermissions.length === 0 || !isForbidden(error),
  );
  return [...missingPermissions, ...unexplained.flatMap(({ error }) => findingsOf(error))];
}

/** A read that was forbidden, and without which the guards would pass on what they have not seen. */
function blindSpot(
  { spec, options, removing }: ChangeRequest,
  state: ClusterState,
  changeSet: ChangeSet,
  purpose: Purpose,
): Fact<unknown> | undefined {
  const components = [...changeSet.inventories, ...changeSet.prune.targets].map(({ component }) => component);
  const movesUpdaters = components.some(isUpdaterName) && !(removing && keepsTopology(options));
  const caches = cacheIsOn(spec.scheduler) && wantedIn(changeSet).some(isScheduler);
  return [
    ...(movesUpdaters ? [state.facts.nodes] : []),
    ...(movesUpdaters || caches ? [state.updaters] : []),
    ...(purpose === 'apply' || purpose === 'dry run' ? [state.history, state.stored] : []),
    ...[state.crdUse, state.schedulers, state.unfingerprinted, state.poolConfigs, state.helmRecords],
    ...(state.canary ? [state.canary] : []),
  ].find(({ known }) => !known);
}

function revisionInputOf(
  request: ChangeRequest,
  state: ClusterState,
  changeSet: ChangeSet,
): RevisionInput | undefined {
  const { history, stored, inventories, updaters, scope, declared } = state;
  if (!history.known || !stored.known) return undefined;
  const running = valueOr(updaters, []).flatMap((live) => ownerOf(live) ?? []);
  const installed = [...inventories]
    .filter(([name, inventory]) => !inventory || isInstalled(inventory) || running.includes(name))
    .map(([name]) => name);
  return {
    request,
    scope,
    changeSet,
    current: currentOf(history.value.revisions),
    distribution: state.distribution,
    stored: stored.value,
    declared,
    installed,
  };
}

/** A removal of whole components has no revision, and neither has a run that only finds someone else's CRD. */
function revisionOf(input: RevisionInput): Draft | undefined {
  const { request, scope, current, installed, changeSet } = input;
  const installs = installed.length > 0 || changeSet.changes.some(({ verb }) => verb !== 'borrow');
  return (request.removing ? scope.pools && current : installs) ? draftRevision(input) : undefined;
}

/** Guards the installed config. A diff only says what a deploy would reset. */
function checkConfig(
  request: ChangeRequest,
  state: ClusterState,
  input: RevisionInput | undefined,
  purpose: Purpose,
): Verdict {
  const { provenance, restoring, options } = request;
  if (purpose === 'validate') return { refusals: [], advice: [] };
  if (!input) {
    const cause = state.stored.known ? '' : (state.stored.cause?.message ?? '');
    return {
      refusals: [],
      advice: [warning('Uncompared', 'The installed config was not compared with this one.', cause)],
    };
  }
  const outdated = purpose === 'diff' ? [] : guardOutdated(provenance, valueOf(state.history).revisions);
  if (outdated.length > 0) return { refusals: outdated, advice: [] };
  if (restoring) return { refusals: [], advice: guardRecordedPools(input, poolsFoundIn(state)) };
  const asked =
    purpose === 'diff'
      ? { ...input, request: { ...request, provenance: { ...provenance, resets: true } } }
      : input;
  const findings = [
    ...guardOmissions(asked),
    ...guardRecordedPools(asked, poolsFoundIn(state)),
    ...guardTakenBack(asked),
    ...adviseRoutingLeftOn(input),
    ...guardSwitch(input),
    ...guardUnrecorded(asked, options.deploy.replaceUpdater ? state.scope.retiring : []),
  ];
  return { refusals: errorsIn(findings), advice: findings.filter(({ severity }) => severity !== 'error') };
}

function hasScheduler({ inventories }: ClusterState): boolean {
  const inventory = inventories.get('scheduler');
  return !!inventory && isInstalled(inventory);
}

function lacksAnyUpdater({ components, updaters }: ClusterState): boolean {
  const schedulesOnly =
    components.some(({ name }) => name === 'scheduler') && !components.some(({ updater }) => updater);
  return schedulesOnly && updaters.known && updaters.value.every(isTerminating);
}

/** Guards the cluster against a deploy or a rollback. A diff only says what would be lost. */
function checkDeploy(
  { spec, options, restoring }: ChangeRequest,
  state: ClusterState,
  stackChange: StackChange,
  purpose: Purpose,
): Verdict {
  const { changeSet } = stackChange;
  const [guesses, harmless] = partition(
    guardAssumptions(changeSet, state.desired.assumptions),
    ({ severity }) => severity === 'error',
  );
  const losses = [
    ...gateWrites(changeSet.changes, changeSet.gateFacts, changeSet.prune.kept),
    ...guardStranded(changeSet, state.lostProfile),
    ...guardNarrowing(stackChange, state.narrowing),
    ...guardRouting(changeSet, state.lostProfile),
    ...guardIdleScheduler(changeSet),
    ...(state.scope.retiring.includes('routing') && !restoring ? guardRoutingExtras(changeSet) : []),
    ...guardHelmRecords(valueOf(state.helmRecords)),
  ];
  const ofNodes = judgeNodes(stackChange, spec, state.kubelets.configs);
  const emptyPools = options.deploy.allowEmpty
    ? []
    : guardEmptyPools(stackChange, spec, {
        waits: waitsForAll(options),
        restores: !!restoring,
        recorded: poolsFoundIn(state),
      });
  // Nodes come and go, so they must neither fail a diff nor block the way back to a revision.
  const unsuited = purpose === 'diff' ? [] : errorsIn([...(restoring ? [] : ofNodes), ...emptyPools]);
  const fingerprints = { schedulers: valueOf(state.schedulers), silent: valueOf(state.unfingerprinted) };
  const [overlaps, ofStack] = partition(
    guardDeploy(stackChange, spec, options, fingerprints),
    ({ reason }) =>
      reason === 'PoolOverlap' && (purpose === 'diff' || !!restoring) && !changesPools(changeSet),
  );
  // A run tries some pods only after its first writes, and reports then what it found.
  const [refusedPods, untriedPods] = partition(
    state.admissions
      .filter((each) => purpose !== 'apply' || !isTriedLater(each))
      .flatMap((each) => judgeAdmission(each) ?? []),
    ({ severity }) => severity === 'error',
  );
  return {
    refusals: [
      ...guesses,
      ...refusedPods,
      ...(purpose === 'diff' ? [] : losses),
      ...unsuited,
      ...guardOwnerlessPods(stackChange, state.ownerlessPods),
      ...ofStack,
      ...(state.canary ? guardCanary(stackChange, valueOf(state.canary)) : []),
    ],
    advice: [
      ...harmless,
      ...untriedPods,
      ...(waitsForAll(options) ? adviseUnconfirmed(changeSet.changes) : []),
      ...adviseUnsearched(changeSet.gateFacts),
      ...(lacksAnyUpdater(state) ? [noUpdater()] : []),
      ...(purpose === 'diff' ? losses : []),
      ...wantedIn(changeSet)
        .filter(isScheduler)
        .flatMap((each) => adviseSkew(each, state.facts.serverMinor)),
      ...adviseKept(changeSet.prune),
      ...adviseReconcilers(changeSet),
      ...addedFields(changeSet.changes.flatMap(({ result, live }) => result ?? live ?? [])),
      ...advisePodSecurity(changeSet),
      ...difference([...ofNodes, ...emptyPools], unsuited),
      ...overlaps,
      ...adviseOutdatedProfile(stackChange, hasScheduler(state)),
    ],
  };
}

/** A preview shows the whole plan at once. */
function nextStage(
  { spec, options }: ChangeRequest,
  state: ClusterState,
  stackChange: StackChange,
  { purpose, done }: Stages,
): Stage {
  if (purpose === 'apply') {
    const canary = state.canary && planCanary(stackChange, valueOf(state.canary), options);
    if (canary) return { name: 'canary', plan: canary.plan, canary };
    const caches = cacheIsOn(spec.scheduler) && wantedIn(stackChange.changeSet).some(isScheduler);
    if (caches && !done.includes('updaters'))
      return { name: 'updaters', plan: planUpdatersFirst(stackChange, options) };
  }
  return { name: 'whole', plan: planDeploy(stackChange, options, done.includes('canary')) };
}

function decideDeploy(
  request: ChangeRequest,
  state: ClusterState,
  stackChange: StackChange,
  progress: Stages,
): Decision {
  const isFirst = progress.done.length === 0;
  const input = revisionInputOf(request, state, stackChange.changeSet);
  const config = isFirst
    ? checkConfig(request, state, input, progress.purpose)
    : { refusals: [], advice: [] };
  const cluster = checkDeploy(request, state, stackChange, progress.purpose);
  const refusals = [...config.refusals, ...unmetNeeds(state), ...cluster.refusals];
  const verdict = { stackChange, refusals, advice: [...config.advice, ...cluster.advice] };
  if (refusals.length > 0) return verdict;
  return {
    ...verdict,
    revision: isFirst ? input && revisionOf(input) : undefined,
    stage: nextStage(request, state, stackChange, progress),
  };
}

/** Each chosen pool that no record knows. */
function unknownPools({ scope, comparison, stored }: ClusterState): Finding[] {
  const recorded = comparison.inventories.flatMap((each) =>
    recordedPools(each, valueOf(stored).get(each.component)),
  );
  return (scope.pools ?? [])
    .filter((pool) => !recorded.includes(pool))
    .map((pool) =>
      [...valueOf(stored).values()].some((part) => part?.settings[`pools.${pool}.updater`] === 'none')
        ? warning(
            'NoSuchPool',
            `The pool ${pool} has no updater to remove.`,
            'To drop it, deploy a config without it.',
          )
        : warning('NoSuchPool', `No pool "${pool}" is installed.`, ''),
    );
}

function decideRemoval(
  request: ChangeRequest,
  { namesApi, nodeSelector }: Removing,
  state: ClusterState,
  found: StackChange,
): Decision {
  const { options, pools } = request;
  const { prune } = found.changeSet;
  const crdUse = valueOf(state.crdUse);
  const inUse = crdUse ? [crdInUse(crdUse)] : [];
  const earlier = (pools ?? options.orphan) ? [] : earlierInstall(state.comparison.foreign);
  const refusals = [
    ...unmetNeeds(state),
    ...guardStranded(found.changeSet, state.lostProfile),
    ...guardRouting(found.changeSet, state.lostProfile),
    ...(options.orphan ? guardHandover(found.changeSet) : []),
    ...(namesApi ? inUse : []),
    ...(nodeSelector && !pools ? otherSelectors(prune, nodeSelector) : []),
    // If an earlier install is all there is, success would say that it is gone.
    ...(prune.targets.length === 0 ? earlier : []),
    ...(options.remove.allowReboot ? [] : reboots(prune.targets.map(({ live }) => live))),
  ];
  if (refusals.length > 0) return { stackChange: found, refusals, advice: [] };
  const keptByFlag = options.remove.keepTopology ? '--keep-topology keeps its objects' : undefined;
  const withCrd = keeping(found.changeSet, TOPOLOGY_CRD, crdUse ? 'it is in use' : keptByFlag);
  const stackChange = { ...found, changeSet: keeping(withCrd, POOL_RECORD, poolRecordUse(found)) };
  const input = revisionInputOf(request, state, stackChange.changeSet);
  return {
    stackChange,
    refusals,
    failures: inUse,
    advice: [
      ...unknownPools(state),
      ...earlier,
      ...adviseKept(prune),
      ...adviseUnsearched(found.changeSet.gateFacts),
      ...adviseVacatedNodes(found.changeSet, found.updaters),
    ],
    revision: input && revisionOf(input),
    stage: { name: 'whole', plan: planRemoval(stackChange, options) },
  };
}

/** What a run changes, what speaks against that, and the plan of its next stage. */
export function decide(request: ChangeRequest, state: ClusterState, progress: Stages): Decision {
  const stackChange = stackChangeOf(request, state);
  const unread = blindSpot(request, state, stackChange.changeSet, progress.purpose);
  if (unread && !unread.known) {
    // The list of missing rights names them all, and the failed read only the first.
    const unmet = unmetNeeds(state);
    return { stackChange, refusals: unmet.length > 0 ? unmet : findingsOf(unread.cause), advice: [] };
  }
  return request.removing
    ? decideRemoval(request, request.removing, state, stackChange)
    : decideDeploy(request, state, stackChange, progress);
}
