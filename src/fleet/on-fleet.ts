import { omit } from 'es-toolkit';
import { findingsOf, usageError } from '../base/errors.js';
import { asProblem } from '../base/finding.js';
import { suggest } from '../base/text.js';
import { audit, AUDIT_OPTIONS } from '../check/audit.js';
import { status, STATUS_OPTIONS } from '../check/status.js';
import { verify, VERIFY_OPTIONS } from '../check/verify.js';
import { deploy, DEPLOY_OPTIONS, type DeployOptions, plan, PLAN_OPTIONS } from '../install/deploy.js';
import { diff, DIFF_OPTIONS } from '../install/diff.js';
import { history, HISTORY_OPTIONS } from '../install/history.js';
import { remove, REMOVE_OPTIONS } from '../install/remove.js';
import { rollback, ROLLBACK_OPTIONS } from '../install/rollback.js';
import type { RunEvent } from '../kube/recorder.js';
import { validate, VALIDATE_OPTIONS } from '../prepare/validate.js';
import type { OptionsSchema } from '../stack/command/check-options.js';
import { Layers, layersOf, readLayers } from '../stack/config/load.js';
import type { FleetChoice, FleetMember } from './members.js';
import { checkFleetOptions, type ClusterReport, type FleetReport, refuseRevision, runFleet } from './run.js';

const FUNCTIONS = { deploy, diff, rollback, history, remove, validate, status, verify, audit, plan };
/** The schemas are not in FUNCTIONS, because its type is published, and the published types must not import zod. */
const SCHEMAS = [
  DEPLOY_OPTIONS,
  DIFF_OPTIONS,
  ROLLBACK_OPTIONS,
  HISTORY_OPTIONS,
  REMOVE_OPTIONS,
  VALIDATE_OPTIONS,
  STATUS_OPTIONS,
  VERIFY_OPTIONS,
  AUDIT_OPTIONS,
  PLAN_OPTIONS,
];

type OperationName = keyof typeof FUNCTIONS;
type OptionsOf<Name extends OperationName> = NonNullable<Parameters<(typeof FUNCTIONS)[Name]>[0]>;
type ReportOf<Name extends OperationName> = Awaited<ReturnType<(typeof FUNCTIONS)[Name]>>;

export type FleetOptions<Name extends OperationName> = Omit<OptionsOf<Name>, 'onEvent'> &
  FleetChoice & {
    readonly onEvent?: (event: RunEvent, cluster: string) => void;
  };

function schemaOf(given: unknown): OptionsSchema {
  const name = String(given);
  const schema = SCHEMAS.find((each) => each.name === name);
  if (schema) return schema;
  throw usageError(`There is no operation "${name}" for a fleet.`, suggest(name, Object.keys(FUNCTIONS)));
}

/** Reads a cluster's config files, and puts the settings of the `config` option over them. */
async function layersOver(files: readonly string[], own: Layers): Promise<Layers> {
  const read = await readLayers(files, []);
  return new Layers([...read.files, ...own.files], [], read.fromFile || own.fromFile);
}

/**
 * Runs a command's function on several clusters. The `config` option overrides the fleet's config files.
 * The report of a cluster that was not reached has only the keys that all reports share.
 */
export async function onFleet<Name extends OperationName>(
  name: Name,
  options: FleetOptions<Name>,
): Promise<FleetReport<Partial<ReportOf<Name>>>> {
  const given = checkFleetOptions(
    schemaOf(name),
    options as FleetOptions<'deploy'> & FleetOptions<'rollback'>,
  );
  refuseRevision(given.revision);
  const own = layersOf(given.config);
  if (!own.fromFile && given.config?.cluster?.context !== undefined)
    throw usageError(
      'config.cluster.context is for a single cluster, and this run is on several.',
      'Leave it out.',
    );
  const operation = FUNCTIONS[name] as (options: DeployOptions) => Promise<ClusterReport>;
  const run = (member: FleetMember, planning: boolean) =>
    operation({
      ...omit(given, ['contexts', 'fleet', 'parallel', 'waves', 'clusters', 'onEvent']),
      ...(planning ? { dryRun: true } : { onEvent: (event) => given.onEvent?.(event, member.name) }),
      config: member.layers,
      inFleet: member,
    }).catch((error: unknown) => ({ ok: false, warnings: [], errors: findingsOf(error).map(asProblem) }));
  return runFleet(name, omit(given, ['onEvent']), { run, layersOver: (files) => layersOver(files, own) });
}
