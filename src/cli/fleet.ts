import { usageError } from '../base/errors.js';
import { type FleetMember, openFleet } from '../fleet/members.js';
import { changesClusters, entryOf, runFleet } from '../fleet/run.js';
import { refuseRevision } from '../install/rollback.js';
import { checkFleetOptions, type FunctionName } from '../library/check.js';
import { Call, EXIT } from './call.js';
import { reportFailure } from './failure.js';
import { settingFlags } from './ignored.js';
import type { Given } from './parsed.js';
import { loadSettings } from './settings.js';
import { flagsOf } from './spec.js';
import { FleetView } from './views/fleet.js';

/** How the ordinary command ended on one cluster. */
interface Ending {
  readonly ok: boolean;
  readonly code: number;
  readonly report: object;
  readonly summary: string;
}

const WORST_FIRST = [EXIT.usage, EXIT.failed, EXIT.no];

/** Runs a command on each cluster, through a call of its own whose output names that cluster. */
export async function runOnFleet(
  call: Call,
  body: (call: Call) => number | Promise<number>,
): Promise<number> {
  const { parsed, spec, env, signal } = call;
  const { fleet: role = 'checks' } = spec;
  const single =
    flagsOf(spec).flatMap(({ name, single }) => (single && call.wasGiven(name) ? `--${name}` : []))[0] ??
    settingFlags(spec, parsed.given).find(([, paths]) => paths.includes('cluster.context'))?.[0];
  if (single)
    throw usageError(`${single} is for a single cluster, and this run is on several.`, 'Leave it out.');
  if (call.format === 'prometheus')
    throw usageError(
      'Metrics are for a single cluster, and this run is on several.',
      'Serve them from each cluster, with the --serve flag of status.',
    );
  const choice = {
    contexts: call.list('contexts'),
    fleet: call.text('fleet'),
    parallel: call.integer('parallel'),
    waves: call.list('wave')?.map((text) => call.integer('wave', text) ?? NaN),
    clusters: call.list('cluster'),
  };
  checkFleetOptions(spec.name as FunctionName, { ...call.commonOptions(), ...choice });
  if (role === 'undoes') refuseRevision(call.args[0]);
  const view = new FleetView(call.terminal, call.progress, call.verbosity);
  const fleet = await openFleet(
    choice,
    await loadSettings(spec, parsed.given, env),
    { signal, env, offline: call.has('offline') },
    view.pausedFor,
  );
  const dryRun = call.has('dry-run');
  view.begin(fleet.members.map(({ name }) => name));

  const runOn = async (member: FleetMember, planning: boolean): Promise<Ending> => {
    const { terminal, onEvent, end } = view.open(member.name, planning ? 'planning' : 'running');
    const quiet = planning || (changesClusters(role) && !dryRun && call.terminal.out.live);
    const given: Given = new Map([
      ...parsed.given,
      ...(planning ? [['dry-run', true] as const] : []),
      ...(quiet ? [['quiet', true] as const] : []),
    ]);
    const line = { ...parsed, given, json: parsed.json || planning };
    const own = new Call(line, spec, call.commands, terminal, env, signal, { ...member, onEvent });
    call.connected = true;
    let code: number;
    try {
      code = await body(own);
    } catch (error) {
      const failed = reportFailure(error, terminal, spec, own.verbosity);
      own.conclude(failed.report, failed.report.errors[0]?.reason ?? '');
      code = failed.code;
    }
    await own.progress.close();
    const { report = {}, summary = '' } = own.result ?? {};
    const listing = role === 'lists' || dryRun;
    end(planning && code === EXIT.done ? 'waiting' : summary, code !== EXIT.done || listing);
    return { ok: 'ok' in report && report.ok === true, code, report, summary };
  };

  const warn = (message: string) => call.warn([message]);
  const results = await runFleet(fleet, {
    role,
    dryRun,
    run: runOn,
    reportOf: ({ report }: Ending) => report,
    warn,
  }).finally(async () => {
    await call.progress.close();
    view.flush();
  });
  const ok = results.every(({ outcome }) => outcome === 'done');
  if (call.json) {
    const blank = { ...spec.blank, warnings: [], errors: [] };
    call.terminal.out.json({
      ok,
      warnings: call.ignored,
      clusters: results.map((each) => entryOf(each, each.result?.report ?? blank)),
    });
  } else if (call.verbosity > 0) {
    view.table(
      results.map(({ member: { name, wave }, outcome, result }) => ({
        name,
        wave,
        outcome: result?.code === EXIT.no ? (spec.saysNo ?? 'failed') : outcome,
        summary: outcome === 'skipped' ? '' : result.summary,
      })),
    );
  }
  const codes = results.map(({ result }) => result?.code);
  return WORST_FIRST.find((code) => codes.includes(code)) ?? (ok ? EXIT.done : EXIT.failed);
}
