import { usageError } from '../base/errors.js';
import type { FleetMember } from '../fleet/members.js';
import {
  changesClusters,
  checkFleetOptions,
  type ClusterReport,
  FLEET_ROLES,
  refuseRevision,
  runFleet,
} from '../fleet/run.js';
import type { OptionsSchema } from '../stack/command/check-options.js';
import { Call } from './call.js';
import { EXIT, reportFailure } from './exit.js';
import { settingFlags } from './ignored.js';
import type { GivenFlags } from './parsed.js';
import { loadSettings } from './settings.js';
import { flagsOf } from './spec.js';
import { FleetView } from './views/fleet.js';

const WORST_FIRST = [EXIT.usage, EXIT.failed, EXIT.no];

function refuseSingleClusterFlags(call: Call): void {
  const { parsed, spec } = call;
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
}

/** Runs a command on each cluster of a fleet. Each cluster gets its own `Call`, whose output names the cluster. */
export async function runOnFleet(
  call: Call,
  schema: OptionsSchema,
  runCommand: (call: Call) => Promise<number>,
): Promise<number> {
  const { parsed, spec, env, signal } = call;
  refuseSingleClusterFlags(call);
  const options = checkFleetOptions(schema, {
    ...call.commonOptions(),
    signal,
    env,
    contexts: call.list('contexts'),
    fleet: call.text('fleet'),
    parallel: call.integer('parallel'),
    waves: call.list('wave')?.map((text) => call.integer('wave', text) ?? NaN),
    clusters: call.list('cluster'),
  });
  if (FLEET_ROLES[spec.name] === 'undoes') refuseRevision(call.args[0]);
  const view = new FleetView(call.terminal, call.progress, call.verbosity);
  const dryRun = call.has('dry-run');
  const lastRuns = new Map<string, { code: number; summary: string }>();

  const run = async (member: FleetMember, planning: boolean): Promise<ClusterReport> => {
    const { terminal, onEvent, end } = view.open(member.name, planning ? 'planning' : 'running');
    const quiet = planning || (changesClusters(spec.name) && !dryRun && call.terminal.out.live);
    const given: GivenFlags = new Map([
      ...parsed.given,
      ...(planning ? [['dry-run', true] as const] : []),
      ...(quiet ? [['quiet', true] as const] : []),
    ]);
    const line = { ...parsed, given, json: parsed.json || planning };
    const own = new Call(line, spec, terminal, env, signal, { ...member, onEvent });
    call.connected = true;
    let code: number;
    try {
      code = await runCommand(own);
    } catch (error) {
      const failed = reportFailure(error, terminal, spec, own.verbosity);
      own.conclude(failed.report, failed.report.errors[0]?.reason ?? '');
      code = failed.code;
    }
    await own.progress.close();
    const { report = {}, summary = '' } = own.result ?? {};
    const listing = FLEET_ROLES[spec.name] === 'lists' || dryRun;
    end(planning && code === EXIT.done ? 'waiting' : summary, code !== EXIT.done || listing);
    lastRuns.set(member.name, { code, summary });
    return report;
  };

  const report = await runFleet(spec.name, options, {
    run,
    layersOver: await loadSettings(spec, parsed.given, env),
    emptyReport: spec.emptyReport,
    onOpen: (clusters) => view.begin(clusters),
    onWarning: (message) => call.warn([message]),
    aroundLogin: view.pausedFor,
  }).finally(async () => {
    await call.progress.close();
    view.flush();
  });
  if (call.json) call.terminal.out.json({ ...report, warnings: call.ignored });
  else if (call.verbosity > 0)
    view.table(
      report.clusters.map(({ name, wave, outcome }) => {
        const { code, summary = '' } = lastRuns.get(name) ?? {};
        return {
          name,
          wave,
          outcome: code === EXIT.no ? (spec.negativeOutcome ?? 'failed') : outcome,
          summary: outcome === 'skipped' ? '' : summary,
        };
      }),
    );
  const codes = [...lastRuns.values()].map(({ code }) => code);
  return WORST_FIRST.find((code) => codes.includes(code)) ?? (report.ok ? EXIT.done : EXIT.failed);
}
