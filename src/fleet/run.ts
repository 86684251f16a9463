import { compact, omit, uniq } from 'es-toolkit';
import pLimit from 'p-limit';
import { known } from '../base/fact.js';
import { deadline } from '../base/time.js';
import type { ChangeReport } from '../install/pipeline/report.js';
import { markOfRun } from '../install/revisions/fleet-runs.js';
import { Api } from '../kube/client/api.js';
import { accessIn } from '../stack/config/load.js';
import { checkDistinct, readIdentity } from './identity.js';
import { historiesIn, readRevisions, runToUndo } from './marks.js';
import type { Fleet, FleetMember } from './members.js';

/** What a cluster's report has besides the keys of a single run's. */
export interface InFleet {
  readonly name: string;
  readonly wave: number;
  /** `done` is a run whose report is `ok`. */
  readonly outcome: 'done' | 'failed' | 'skipped';
}

export interface FleetReport<R> {
  readonly ok: boolean;
  /** Those that concern the fleet as a whole. */
  readonly warnings: readonly string[];
  readonly clusters: readonly (R & InFleet)[];
}

/**
 * What a command does on a fleet. One that `changes` clusters plans on all of them first, and then goes wave by wave.
 * One that `undoes` the fleet's last run does the same, last wave first.
 * The others visit every cluster once. A terminal shows the results of one that `lists`, and only the faults of one that `checks`.
 */
export type FleetRole = 'changes' | 'undoes' | 'checks' | 'lists';

export function changesClusters(role: FleetRole): boolean {
  return role === 'changes' || role === 'undoes';
}

/** What to do on each cluster. */
export interface FleetWork<R extends { readonly ok: boolean }> {
  readonly role: FleetRole;
  readonly dryRun?: boolean;
  /** While `planning`, it must write nothing. */
  readonly run: (member: FleetMember, planning: boolean) => Promise<R>;
  /** The operation's own report within a result. */
  readonly reportOf: (result: R) => object;
  readonly warn: (message: string) => void;
}

/** A cluster's last result. That of a skipped one is its plan, if it had come to that. */
export type FleetResult<R> = { readonly member: FleetMember; readonly ran?: boolean } & (
  | { readonly outcome: 'done' | 'failed'; readonly result: R }
  | { readonly outcome: 'skipped'; readonly result?: R }
);

/** The next wave starts only once this one is ready, so it waits whatever its config says. */
function waiting(member: FleetMember): FleetMember {
  const overrides = [...member.layers.overrides, { origin: 'wave', path: 'wait.enabled', value: true }];
  return { ...member, layers: { ...member.layers, overrides } };
}

/** A client for the fleet's own reads on a cluster, under that cluster's deadline. */
function apiOf(
  { connection, layers }: FleetMember,
  ...signals: (AbortSignal | undefined)[]
): Api | undefined {
  const signal = AbortSignal.any([deadline(accessIn(layers).wait.timeout), ...compact(signals)]);
  return connection && new Api(connection, { signal }, 0);
}

/** Reads a cluster's identity and revisions beside its plan, so that this costs no round trip. A failed plan gives none. */
async function readBeside(
  member: FleetMember,
  plan: Promise<{ readonly ok: boolean }>,
  signal?: AbortSignal,
) {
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

/** Does `work` on each cluster that is due when its turn comes. */
function forEach<T>(
  { members, parallel, signal }: Fleet,
  work: (member: FleetMember) => Promise<T>,
  isDue: (member: FleetMember) => boolean = () => true,
): Promise<(T | undefined)[]> {
  return pLimit(parallel).map(members, async (member) => {
    if (signal?.aborted || !isDue(member)) return undefined;
    // Its deadline begins only once it has had its turn to log in.
    await member.connection?.logIn(signal);
    return work(member);
  });
}

/** The fleet in reverse, with each cluster told which run to undo. */
async function toUndo(fleet: Fleet): Promise<Fleet> {
  const read = await forEach(fleet, async (member) => {
    const api = apiOf(member, fleet.signal);
    return api && ([member.name, await readRevisions(api)] as const);
  });
  const runOn = runToUndo(new Map(compact(read)));
  const members = fleet.members.map((member) => ({ ...member, fleetRun: runOn(member.name) }));
  return { ...fleet, members: members.sort((a, b) => b.wave - a.wave) };
}

/** Plans on all clusters, and then changes them wave by wave until one fails. */
async function changeInWaves<R extends { readonly ok: boolean }>(
  fleet: Fleet,
  { dryRun, run, reportOf, warn }: FleetWork<R>,
): Promise<FleetResult<R>[]> {
  const { members, signal } = fleet;
  const results = new Map<string, FleetResult<R>>();
  const waves = uniq(members.map(({ wave }) => wave));
  const visit = async (member: FleetMember, planning: boolean) => {
    const result = await run(dryRun || member.wave === waves.at(-1) ? member : waiting(member), planning);
    const success = planning ? 'skipped' : 'done';
    results.set(member.name, { member, result, ran: !planning, outcome: result.ok ? success : 'failed' });
    return result;
  };
  const read = compact(await forEach(fleet, (member) => readBeside(member, visit(member, !dryRun), signal)));
  if (!signal?.aborted) checkDistinct(read.map(([identity]) => identity)).forEach(warn);

  const changing = [...results].filter(([, { result }]) => result && plansChange(reportOf(result)));
  const survey = new Map(read.map(([{ name }, revisions]) => [name, revisions]));
  const mark = known(
    markOfRun(
      historiesIn(survey),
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

function plansChange({ objects = [] }: Partial<ChangeReport>): boolean {
  return objects.some(
    ({ action }) => action === 'created' || action === 'configured' || action === 'deleted',
  );
}

/** Visits every cluster once, and goes on past a failure. */
async function visitAll<R extends { readonly ok: boolean }>(
  fleet: Fleet,
  { run }: FleetWork<R>,
): Promise<FleetResult<R>[]> {
  const results = await forEach(fleet, (member) => run(member, false));
  return fleet.members.map((member, index): FleetResult<R> => {
    const result = results[index];
    return result
      ? { member, result, ran: true, outcome: result.ok ? 'done' : 'failed' }
      : { member, outcome: 'skipped' };
  });
}

/** Does the work on a fleet, and closes its connections. The results are in the order of the clusters' turns. */
export async function runFleet<R extends { readonly ok: boolean }>(
  fleet: Fleet,
  work: FleetWork<R>,
): Promise<FleetResult<R>[]> {
  try {
    if (!changesClusters(work.role)) return await visitAll(fleet, work);
    return await changeInWaves(work.role === 'undoes' ? await toUndo(fleet) : fleet, work);
  } finally {
    for (const { connection } of fleet.members) connection?.close();
  }
}

/** A cluster's entry in the fleet's report. Of a plan that was not carried out, every object counts as skipped. */
export function entryOf<R extends object>(
  { member, outcome, ran }: FleetResult<unknown>,
  report: R,
): R & InFleet {
  const { objects } = report as Partial<ChangeReport>;
  const undone = objects?.map(({ action, ...object }) => ({
    ...omit(object, ['diff', 'reason']),
    action: action === 'failed' ? action : 'skipped',
  }));
  const { name, wave, context } = member;
  return {
    ...report,
    ...(objects && !ran ? { objects: undone } : {}),
    ok: outcome === 'done',
    context,
    name,
    wave,
    outcome,
  };
}
