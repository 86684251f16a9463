import { differenceBy, omitBy, pickBy, uniq } from 'es-toolkit';
import { isDeepStrictEqual } from 'node:util';
import { command } from '../../base/command.js';
import { asJson, canonical } from '../../base/data.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import { isClaimedByTool, ORPHANED, ownerOf, restoredFor } from '../../engine/state/ownership.js';
import { isInstalled } from '../../engine/state/recovery.js';
import { templateHashOf } from '../../engine/state/template-hash.js';
import { isWorkload } from '../../kube/kinds.js';
import { describe, isTerminating, keyOf, type KubeObject } from '../../kube/objects.js';
import { isUpdaterName, UPDATERS } from '../../stack/components/registry.js';
import { isWithin } from '../../stack/config/paths.js';
import { poolOfSetting } from '../../stack/config/pools.js';
import { targetIn } from '../../stack/updaters/installed-pools.js';
import { recordOf } from '../../stack/updaters/pool-changes.js';
import { decodePools, isPoolRecord, type RecordedPool } from '../../stack/updaters/pool-record.js';
import type { Provenance } from '../pipeline/request.js';
import {
  keepsStoredPart,
  movedExtras,
  partAfter,
  partWithout,
  type RevisionInput,
} from '../pipeline/revision.js';
import { currentOf, type Part, type PartRef, type Revision } from '../revisions/format.js';
import { describeSetting, digestOf, hasStoredPool, isDefault } from '../revisions/parts.js';

// These guards keep a run from losing the installed config. That can happen if the user forgets to give the config, or
// if another run has just installed a new config.

const GIVE_A_CONFIG =
  'Pass the file with -f, --reuse-config to keep the installed settings, or --reset-config to go back to the defaults.';
const GIVE_THE_WHOLE_CONFIG = 'Pass the whole config with -f, or --reset-config to go back to the defaults.';
const LIFTED = { liftedBy: '--reset-config' };

/** A stored part that a run replaces or removes. */
interface ReplacedPart {
  readonly component: string;
  readonly ref: PartRef;
  /** The stored part. It is absent if it is missing or damaged. */
  readonly old?: Part;
  readonly now: Part;
}

/** Whether a run gives no config file, and says neither to keep the installed config nor to reset it. */
function givesNoConfig({ fromFile, basedOn, resets }: Provenance): boolean {
  return !fromFile && !basedOn && !resets;
}

function replacedParts(input: RevisionInput): ReplacedPart[] {
  const { current, scope, changeSet, declared, stored } = input;
  const isThere = (name: string) =>
    changeSet.inventories.some((each) => each.component === name && isInstalled(each));
  const [parts, moved] = [[...declared.values()], movedExtras(changeSet.changes)];
  const wholeRun = {
    settings: Object.fromEntries(parts.flatMap(({ settings }) => Object.entries(settings))),
    extras: parts.flatMap(({ extras }) => extras),
    objects: [],
  };
  // A pool that changes its updater moves to another component's part.
  const pools = pickBy(wholeRun.settings, (_value, path) => !!poolOfSetting(path));
  return Object.entries(current?.parts ?? {}).flatMap(([component, ref]): ReplacedPart[] => {
    const [had, own] = [stored.get(component), declared.get(component)];
    const old =
      had &&
      partWithout(
        had,
        moved.filter((each) => each.component === component),
      );
    if (scope.retiring.includes(component)) return [{ component, ref, old, now: wholeRun }];
    if (!own || !isThere(component) || keepsStoredPart(input, component)) return [];
    const now = partAfter(input, component, own);
    if (ref.digest === digestOf(now)) return [];
    return [{ component, ref, old, now: { ...now, settings: { ...pools, ...now.settings } } }];
  });
}

/** Describes each setting, pool and extra that a run resets by leaving it out. */
function omissionsOf({ paths }: Provenance, { component, old, now }: ReplacedPart): string[] {
  if (!old) return [`whatever ${component} had, whose record is damaged`];
  const isNamed = (path: string) => paths.some((each) => isWithin(path, each) || isWithin(each, path));
  // tasd 0.2.0 stored a copy of the pools in the scheduler's part. Dropping that copy resets nothing.
  const isCopy = (path: string) => !!poolOfSetting(path) && !isUpdaterName(component);
  // An earlier release may have stored a value that is the default in this release.
  const chosen = omitBy(old.settings, (value, path) => isDefault(path, value));
  const settings = Object.keys(chosen).filter(
    (path) => !(path in now.settings) && !isNamed(path) && !isCopy(path),
  );
  const kept = new Set(now.extras.map(describe));
  const extras = old.extras.map(describe).filter((each) => !kept.has(each));
  return [
    ...settings.map((path) => {
      const pool = poolOfSetting(path);
      const isDropped = pool && !hasStoredPool(now.settings, pool);
      return isDropped ? `the pool ${pool}` : describeSetting(path, old.settings[path]);
    }),
    ...(extras.length > 0 ? [`the extra ${nameSome(extras, 20)}`] : []),
  ];
}

/**
 * Whether a stored config is protected from a run that gives no config file. A config from a file is protected unless
 * it sets `protect: false`. A config from flags is protected only if it sets `protect: true`. A damaged part counts as
 * protected, since it may have set that.
 */
function isProtected(request: RevisionInput['request'], replaced: ReplacedPart): boolean {
  const { provenance, spec, named } = request;
  const { component, ref, old } = replaced;
  if (!old) return true;
  const { protect } = old.settings;
  // A user who deploys only routing does not mean to reset the scheduler, which is deployed as a dependency.
  const cameAlong = component === 'scheduler' && !named.some(({ name }) => name === component);
  if (protect === undefined)
    return (ref.fromFile || cameAlong) && omissionsOf(provenance, replaced).length > 0;
  // A run that repeats `--set protect=true` has not forgotten the flags that made the config.
  return protect === true && (ref.fromFile || spec.protect !== true);
}

/**
 * Refuses a run that gives no config file and would reset a protected config. Any other run only gets a warning that
 * lists what it resets.
 */
export function guardOmissions(input: RevisionInput): Finding[] {
  const [{ request, current }, { provenance }] = [input, input.request];
  if (!current) return [];
  const replaced = replacedParts(input);
  const guarded = replaced.filter((each) => givesNoConfig(provenance) && isProtected(request, each));
  // --reuse-config leaves no setting out. `guardSwitch` reports the settings that do not apply to a new type of updater.
  const isSwitched = ({ component }: ReplacedPart) =>
    !!provenance.basedOn && isUpdaterName(component) && input.scope.retiring.includes(component);
  const omitted = uniq(
    replaced
      .filter((each) => (each.old ?? guarded.includes(each)) && !isSwitched(each))
      .flatMap((each) => omissionsOf(provenance, each)),
  ).join('; ');
  if (guarded.length > 0) {
    const names = guarded.map(({ component }) => component).join(', ');
    const message = `The config of ${names} is protected, and this run gives no config file.${omitted && ` It would reset ${omitted}.`}`;
    return [fault('Protected', message, GIVE_A_CONFIG, LIFTED)];
  }
  const message = `This config leaves out, and so resets, what revision ${current.revision} set: ${omitted}.`;
  const regain = ` To regain it later, run "${command`tasd rollback ${current.revision}`}".`;
  const hint = `To keep it, add --reuse-config.${current.outcome === 'deployed' ? regain : ''}`;
  return omitted ? [warning('Omitted', message, hint)] : [];
}

function hasUpdaterConfig({ current }: RevisionInput): boolean {
  return Object.keys(current?.parts ?? {}).some(isUpdaterName);
}

/**
 * The pools that are on record after a run. The `found` pools stay if the run neither writes the record of the pools
 * nor deploys an updater.
 */
function poolsAfter(
  { changeSet, scope }: RevisionInput,
  found: readonly RecordedPool[],
): readonly RecordedPool[] {
  const written = changeSet.changes.find(({ manifest }) => isPoolRecord(manifest))?.manifest;
  if (written) return decodePools(written) ?? [];
  return [...scope.named, ...scope.implied].some(isUpdaterName) ? [] : found;
}

/**
 * Whether the user already knows what becomes of a pool's target: either the run's flags set the target, or
 * `guardOmissions` reports the change.
 */
function isAccountedFor(input: RevisionInput, name: string, stays: boolean): boolean {
  const { paths, basedOn } = input.request.provenance;
  const setsTargetOf = (pool: string) =>
    paths.some(
      (path) => path.endsWith('kubelet.topologyManagerPolicy') && (poolOfSetting(path) ?? '') === pool,
    );
  const isStored = name
    ? UPDATERS.some((updater) => hasStoredPool(input.stored.get(updater.name)?.settings, name))
    : hasUpdaterConfig(input);
  return setsTargetOf(name) || (isStored && (!stays || !basedOn || setsTargetOf('')));
}

/** The `found` pools whose target a run drops or changes, if the user would not otherwise hear of it. */
function retargetedPools(input: RevisionInput, found: readonly RecordedPool[]): RecordedPool[] {
  const { spec, provenance, restoring } = input.request;
  if (provenance.fromFile || !recordOf(found, spec)) return [];
  const after = poolsAfter(input, found);
  const targetOf = ({ name, kubelet }: RecordedPool) => canonical([name, kubelet && targetIn(kubelet)]);
  const staying = new Set(after.map(({ name }) => name));
  return differenceBy(found, after, targetOf).filter(
    ({ name }) => !!restoring || !isAccountedFor(input, name, staying.has(name)),
  );
}

/**
 * Reports a run without a config file that would drop or change the target of a recorded pool. Removing an updater
 * deletes its stored config but leaves its pools on record, so such a run cannot keep their targets. This is a warning,
 * with one exception: --reuse-config is refused if no updater has a stored config to start from.
 */
export function guardRecordedPools(input: RevisionInput, found: readonly RecordedPool[]): Finding[] {
  const { provenance, restoring } = input.request;
  const lost = retargetedPools(input, found);
  if (lost.length === 0) return [];
  const pools = nameSome(lost.map(({ name }) => (name ? `the pool ${name}` : "the updater's nodes")));
  const message = `This run would drop or change the target of ${pools}.`;
  return provenance.basedOn && !provenance.resets && !restoring && !hasUpdaterConfig(input)
    ? [fault('Protected', message, GIVE_THE_WHOLE_CONFIG, LIFTED)]
    : [warning('Omitted', message, 'To keep that, deploy with the config that has it.')];
}

/**
 * Refuses a run without a config that would delete objects of a component whose config no revision records. The
 * updaters in `replaced`, which --replace-updater removes, are exempt.
 */
export function guardUnrecorded(
  { request, current, changeSet }: RevisionInput,
  replaced: readonly string[],
): Finding[] {
  const members = new Set(
    changeSet.inventories.flatMap(({ content }) => (content.removing ? [] : content.members)).map(keyOf),
  );
  const isUnknown = (component: string) =>
    request.provenance.basedOn
      ? current?.unrecorded.includes(component)
      : givesNoConfig(request.provenance) && !current?.parts[component];
  const lost = changeSet.prune.targets
    .filter(({ component }) => isUnknown(component) && !replaced.includes(component))
    .filter(({ live }) => members.has(keyOf(live)) && !isTerminating(live));
  if (lost.length === 0) return [];
  const names = uniq(lost.map(({ component }) => component)).join(', ');
  const message = `No revision records the config of ${names}, and this run does not give it. It would delete ${nameSome(lost.map(({ live }) => describe(live)))}.`;
  return [fault('Protected', message, GIVE_THE_WHOLE_CONFIG, LIFTED)];
}

/**
 * Refuses a run without a config that takes the stack back from another tool or from a backup, if it would change a
 * workload or delete an object. That stack's config may be in no revision, so the run is compared with the running
 * workloads instead.
 */
export function guardTakenBack({ request, changeSet }: RevisionInput): Finding[] {
  const isHandedOver = (live: KubeObject) =>
    !!(live.metadata.annotations?.[ORPHANED] ?? restoredFor(live)) || isClaimedByTool(live);
  const differs = (live: KubeObject, wanted: KubeObject) =>
    isWorkload(live) &&
    isWorkload(wanted) &&
    (templateHashOf(live) !== templateHashOf(wanted) ||
      (wanted.spec.replicas ?? live.spec.replicas) !== live.spec.replicas);
  const reset = [
    ...changeSet.changes.flatMap(({ verb, live, manifest }) =>
      verb === 'adopt' && live && differs(live, manifest) ? live : [],
    ),
    ...changeSet.prune.targets.map(({ live }) => live).filter((live) => !ownerOf(live)),
  ].filter(isHandedOver);
  if (!givesNoConfig(request.provenance) || reset.length === 0) return [];
  const message = `This run takes the stack back without a config file. It would change or delete ${nameSome(reset.map(describe))}.`;
  return [fault('Protected', message, GIVE_THE_WHOLE_CONFIG, LIFTED)];
}

/**
 * Warns that routing stays installed although the config does not enable it. That happens if routing was deployed by
 * name and the config does not mention it, or if the run leaves the scheduler out.
 */
export function adviseRoutingLeftOn({ request, current, declared, scope }: RevisionInput): Finding[] {
  const { spec, provenance, restoring } = request;
  const isOff =
    !spec.routing.enabled && (provenance.fromFile || provenance.paths.includes('routing.enabled'));
  const isInRun = declared.has('routing') || scope.retiring.includes('routing');
  if (!isOff || !current?.parts.routing || isInRun || restoring) return [];
  const message = 'The config does not enable routing, but routing is installed and goes on routing pods.';
  return [warning('Omitted', message, `To end it, run "${command`tasd remove routing`}".`)];
}

/**
 * Whether the revisions that a request is based on are unchanged since they were read. Their parts are compared too,
 * since a removal changes the parts without adding a revision.
 */
export function isUpToDate({ basedOn }: Provenance, revisions: readonly Revision[]): boolean {
  if (!basedOn) return true;
  const isUnchanged = (read: Revision) =>
    revisions.some(
      ({ revision, parts }) =>
        revision === read.revision && isDeepStrictEqual(asJson(parts), asJson(read.parts)),
    );
  return currentOf(revisions)?.revision === basedOn[0]?.revision && basedOn.every(isUnchanged);
}

export function guardOutdated(provenance: Provenance, revisions: readonly Revision[]): Finding[] {
  const message = `This run starts from revision ${provenance.basedOn?.[0]?.revision ?? 0}, but another has changed the cluster since.`;
  return isUpToDate(provenance, revisions)
    ? []
    : [fault('HistoryChanged', message, 'Run the command again.')];
}
