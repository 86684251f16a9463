import { compact, omit, uniq } from 'es-toolkit';
import pLimit from 'p-limit';
import { usageError } from '../base/errors.js';
import { known } from '../base/fact.js';
import { deadline } from '../base/time.js';
import type { ChangeReport } from '../install/pipeline/report.js';
import { markOfRun } from '../install/revisions/fleet-runs.js';
import { Api } from '../kube/client/api.js';
import { checkOptions, type OptionsSchema } from '../stack/command/check-options.js';
import type { Options } from '../stack/command/options.js';
import type { Layers } from '../stack/config/load.js';
import { checkDistinct, readIdentity } from './identity.js';
import { type Fleet, FLEET_OPTIONS, type FleetChoice, type FleetMember, openFleet } from './members.js';
import { historiesIn, readRevisions, runToRollBack } from './revisions.js';

/** What a cluster's report has besides the keys of a single run's. */
export interface InFleet {
  readonly name: string;
  readonly wave: number;
  /** `done` means that the cluster's report is `ok`. */
  readonly outcome: 'done' | 'failed' | 'skipped';
}

export interface FleetReport<R> {
  readonly ok: boolean;
  /** The warnings about the fleet as a whole. */
  readonly warnings: readonly string[];
  readonly clusters: readonly (R & InFleet)[];
}

/**
 * How each command runs on a fleet.
 * A command that `changes` clusters plans on all of them first, and then goes wave by wave.
 * A command that `undoes` the fleet's last run also plans first, and then starts with the last wave.
 * The other commands visit every cluster once.
 * A terminal shows all results of a command that `lists`, and only the faults of a command that `checks`.
 */
export const FLEET_ROLES: Readonly<Record<string, 'changes' | 'undoes' | 'checks' | 'lists'>> = {
  deploy: 'changes',
  plan: 'changes',
  remove: 'changes',
  rollback: 'undoes',
  history: 'lists',
  diff: 'checks',
  validate: 'checks',
  status: 'checks',
  verify: 'checks',
  audit: 'checks',
};

export function changesClusters(command: string): boolean {
  return FLEET_ROLES[command] === 'changes' || FLEET_ROLES[command] === 'undoes';
}

/** The keys of a command's report that `runFleet` reads. */
export type ClusterReport = Partial<Pick<ChangeReport, 'ok' | 'objects'>>;

/** The options of a command that `runFleet` reads, and the options that choose the clusters. */
export interface FleetRunOptions extends Options, FleetChoice {
  readonly dryRun?: boolean;
  readonly offline?: boolean;
}

/**
 * The callbacks that `runFleet` needs. The command line uses them to draw each cluster's run, and `onFleet` does not.
 */
export interface FleetWork {
  /** Puts the caller's own settings over a cluster's config files. */
  readonly layersOver: (files: readonly string[]) => Promise<Layers>;
  /** Runs the command on one cluster. While `planning`, it must write nothing. */
  readonly run: (member: FleetMember, planning: boolean) => Promise<ClusterReport>;
  /** The keys of the report for a cluster that was not reached. */
  readonly emptyReport?: object;
  readonly onOpen?: (clusters: readonly string[]) => void;
  readonly onWarning?: (message: string) => void;
  /** It is called around each login, which may prompt. */
  readonly aroundLogin?: <T>(login: () => Promise<T>) => Promise<T>;
}

interface ClusterResult {
  readonly member: FleetMember;
  readonly outcome: InFleet['outcome'];
  /** The cluster's last report. For a skipped cluster it is the plan's report, if a plan was made. */
  readonly report?: ClusterReport;
  /** Whether the report is of a run, and not of a plan. */
  readonly ran?: boolean;
}

/** Makes a cluster's run wait whatever its config says, since the next wave may start only once this wave is ready. */
function waiting(member: FleetMember): FleetMember {
  const { layers } = member;
  const waits = { origin: 'wave', path: 'wait.enabled', value: true };
  return { ...member, layers: layers.withOverrides(...layers.overrides, waits) };
}

/** A client for the fleet's own reads on a cluster, under that cluster's deadline. */
function apiOf(
  { connection, layers }: FleetMember,
  ...signals: (AbortSignal | undefined)[]
): Api | undefined {
  const signal = AbortSignal.any([deadline(layers.access.wait.timeout), ...compact(signals)]);
  return connection && new Api(connection, { signal }, 0);
}

/**
 * Reads a cluster's identity and revisions while its plan runs, so that they cost no extra round trip.
 * Returns undefined if the plan fails.
 */
async function readDuringPlan(member: FleetMember, plan: Promise<ClusterReport>, signal?: AbortSignal) {
  const ended = new AbortController();
  const api = apiOf(member, ended.signal, signal);
  const server = member.connection?.target.server.href ?? '';
  const reads = api && Promise.all([readIdentity(member.name, server, api), readRevisions(api)]);
  try {
    return (await plan).ok ? await reads : undefined;
  } finally {
    ended.abort();
  }
}

/** Does `work` on the clusters, `parallel` at a time. A cluster is skipped if `isDue` is false when its turn comes. */
function forEach<T>(
  { members, parallel, signal }: Fleet,
  work: (member: FleetMember) => Promise<T>,
  isDue: (member: FleetMember) => boolean = () => true,
): Promise<(T | undefined)[]> {
  return pLimit(parallel).map(members, async (member) => {
    if (signal?.aborted || !isDue(member)) return undefined;
    // Logins run one at a time. Logging in first keeps that wait from counting against the cluster's deadline.
    await member.connection?.logIn(signal);
    return work(member);
  });
}

/** Prepares a fleet for a rollback: the last wave comes first, and each cluster is told which run to roll back. */
async function forRollback(fleet: Fleet): Promise<Fleet> {
  const read = await forEach(fleet, async (member) => {
    const api = apiOf(member, fleet.signal);
    return api && ([member.name, await readRevisions(api)] as const);
  });
  const runOn = runToRollBack(new Map(compact(read)));
  const members = fleet.members.map((member) => ({ ...member, fleetRun: runOn(member.name) }));
  return { ...fleet, members: members.sort((a, b) => b.wave - a.wave) };
}

/** Plans on all clusters, and then changes them wave by wave until one fails. */
async function changeInWaves(
  fleet: Fleet,
  { run }: FleetWork,
  dryRun: boolean,
  warn: (message: string) => void,
): Promise<ClusterResult[]> {
  const { members, signal } = fleet;
  const results = new Map<string, ClusterResult>();
  const waves = uniq(members.map(({ wave }) => wave));
  const visit = async (member: FleetMember, planning: boolean) => {
    const report = await run(dryRun || member.wave === waves.at(-1) ? member : waiting(member), planning);
    const success = planning ? 'skipped' : 'done';
    results.set(member.name, { member, report, ran: !planning, outcome: report.ok ? success : 'failed' });
    return report;
  };
  const read = compact(
    await forEach(fleet, (member) => readDuringPlan(member, visit(member, !dryRun), signal)),
  );
  if (!signal?.aborted) checkDistinct(read.map(([identity]) => identity)).forEach(warn);

  const changing = [...results].filter(([, { report }]) => report && plansChange(report));
  const byCluster = new Map(read.map(([{ name }, revisions]) => [name, revisions]));
  const mark = known(
    markOfRun(
      historiesIn(byCluster),
      changing.map(([name]) => name),
    ),
  );
  const hasFailed = () => [...results.values()].some(({ outcome }) => outcome === 'failed');
  for (const wave of dryRun ? [] : waves)
    await forEach(
      fleet,
      (member) => visit({ ...member, fleetRun: member.fleetRun ?? mark }, false),
      (member) => member.wave === wave && !hasFailed(),
    );
  return members.map((member) => results.get(member.name) ?? { member, outcome: 'skipped' });
}

function plansChange({ objects = [] }: ClusterReport): boolean {
  return objects.some(
    ({ action }) => action === 'created' || action === 'configured' || action === 'deleted',
  );
}

/** Visits every cluster once, and goes on past a failure. */
async function visitAll(fleet: Fleet, { run }: FleetWork): Promise<ClusterResult[]> {
  const reports = await forEach(fleet, (member) => run(member, false));
  return fleet.members.map((member, index) => {
    const report = reports[index];
    return report
      ? { member, report, ran: true, outcome: report.ok ? 'done' : 'failed' }
      : { member, outcome: 'skipped' };
  });
}

/** A cluster's entry in the fleet's report. If its plan was not carried out, the objects count as skipped or failed. */
function entryOf({ member, outcome, report, ran }: ClusterResult, emptyReport: object | undefined) {
  const { name, wave, context } = member;
  const skipped = (ran ? undefined : report?.objects)?.map(({ action, ...object }) => ({
    ...omit(object, ['diff', 'reason']),
    action: action === 'failed' ? action : 'skipped',
  }));
  return {
    ...(report ?? { ...emptyReport, warnings: [], errors: [] }),
    ...(skipped && { objects: skipped }),
    ok: outcome === 'done',
    context,
    name,
    wave,
    outcome,
  };
}

export function refuseRevision(revision: number | string | undefined): void {
  if (revision !== undefined)
    throw usageError(
      'A revision number belongs to one cluster, and this run is on several.',
      "Leave it out to undo the fleet's last run, or choose one cluster with --context.",
    );
}

/** Checks a command's options together with those that choose the clusters, and returns a copy for `runFleet`. */
export function checkFleetOptions<T extends object>({ name, shape }: OptionsSchema, options: T): T {
  return checkOptions({ name, shape: { ...shape, ...FLEET_OPTIONS.shape } }, options);
}

/**
 * Runs one command on the clusters of a fleet. It checks every cluster's config before it contacts any cluster.
 * The report lists the clusters in the order in which they were due to run.
 */
export async function runFleet(
  name: string,
  options: FleetRunOptions,
  work: FleetWork,
): Promise<FleetReport<object>> {
  const fleet = await openFleet(options, work.layersOver, work.aroundLogin);
  const warnings: string[] = [];
  const warn = (message: string) => {
    warnings.push(message);
    work.onWarning?.(message);
  };
  try {
    work.onOpen?.(fleet.members.map((member) => member.name));
    const ordered = FLEET_ROLES[name] === 'undoes' ? await forRollback(fleet) : fleet;
    const results = changesClusters(name)
      ? await changeInWaves(ordered, work, name === 'plan' || !!options.dryRun, warn)
      : await visitAll(ordered, work);
    const clusters = results.map((each) => entryOf(each, work.emptyReport));
    return { ok: clusters.every(({ ok }) => ok), warnings, clusters };
  } finally {
    for (const { connection } of fleet.members) connection?.close();
  }
}
