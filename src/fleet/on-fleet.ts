import { findingsOf, usageError } from '../base/errors.js';
import { asProblem } from '../base/finding.js';
import { suggest } from '../base/text.js';
import { refuseRevision, type RollbackChoice } from '../install/rollback.js';
import type { RunEvent } from '../kube/recorder.js';
import { checkFleetOptions } from '../library/check.js';
import * as operations from '../library/operations.js';
import type { DeployOptions } from '../library/options.js';
import { type Prepared, PREPARED } from '../library/request.js';
import type { CommandTraits } from '../library/traits.js';
import type { ValidateChoice } from '../prepare/validate.js';
import { layersOf, readLayers } from '../stack/config/load.js';
import { type FleetChoice, type FleetMember, openFleet } from './members.js';
import { entryOf, type FleetReport, type FleetRole, runFleet } from './run.js';

type Operations = typeof operations;
type OptionsOf<Name extends keyof Operations> = NonNullable<Parameters<Operations[Name]>[0]>;
export type ReportOf<Name extends keyof Operations> = Awaited<ReturnType<Operations[Name]>>;

/** The operations that return a report. Of these, a fleet takes those whose command has --fleet. */
export type OperationName = {
  [Name in keyof Operations]: ReportOf<Name> extends { ok: boolean } ? Name : never;
}[keyof Operations];

export type FleetOptions<Name extends OperationName> = Omit<OptionsOf<Name>, 'onEvent'> &
  FleetChoice & {
    readonly onEvent?: (event: RunEvent, cluster: string) => void;
  };

function roleOf(known: readonly CommandTraits[], given: unknown): FleetRole {
  const name = String(given);
  const roles = new Map(known.flatMap((each) => (each.fleet ? [[each.name, each.fleet] as const] : [])));
  // It is the dry run of deploy, and has no command of its own.
  roles.set('plan', 'changes');
  const role = roles.get(name);
  if (!role)
    throw usageError(`There is no operation "${name}" for a fleet.`, suggest(name, [...roles.keys()]));
  return role;
}

/** Runs the operation of one of the `known` commands on several clusters. */
export async function runOnClusters<Name extends OperationName>(
  known: readonly CommandTraits[],
  name: Name,
  options: FleetOptions<Name>,
): Promise<FleetReport<Partial<ReportOf<Name>>>> {
  const role = roleOf(known, name);
  checkFleetOptions(name, options);
  const operation = operations[name] as (options: DeployOptions & Prepared) => Promise<{ ok: boolean }>;
  const {
    contexts,
    fleet,
    parallel,
    waves,
    clusters: names,
    onEvent,
    ...shared
  } = { ...options } as FleetOptions<'deploy'> & RollbackChoice & ValidateChoice;
  if (role === 'undoes') refuseRevision(shared.revision);
  const own = layersOf(shared.config);
  if (!own.fromFile && shared.config?.cluster?.context !== undefined)
    throw usageError(
      'config.cluster.context is for a single cluster, and this run is on several.',
      'Leave it out.',
    );
  const layersOver = async (files: readonly string[]) => {
    const read = await readLayers(files, []);
    return { files: [...read.files, ...own.files], overrides: [], fromFile: read.fromFile || own.fromFile };
  };
  const run = (member: FleetMember, planning: boolean) =>
    operation({
      ...shared,
      ...(planning ? { dryRun: true } : { onEvent: (event) => onEvent?.(event, member.name) }),
      [PREPARED]: { layers: member.layers, member },
    }).catch((error: unknown) => ({ ok: false, warnings: [], errors: findingsOf(error).map(asProblem) }));
  const warnings: string[] = [];
  const choice = { contexts, fleet, parallel, waves, clusters: names };
  const offline = name === 'validate' && shared.offline;
  const results = await runFleet(await openFleet(choice, layersOver, { ...shared, offline }), {
    role,
    dryRun: name === 'plan' || shared.dryRun,
    run,
    reportOf: (report) => report,
    warn: (message) => warnings.push(message),
  });
  const clusters = results.map((each) =>
    entryOf(each, (each.result ?? { warnings: [], errors: [] }) as object as Partial<ReportOf<Name>>),
  );
  return { ok: clusters.every(({ outcome }) => outcome === 'done'), warnings, clusters };
}
