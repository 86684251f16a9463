import { omit } from 'es-toolkit';
import { findingsOf } from '../base/errors.js';
import { asProblem } from '../base/finding.js';
import { layersOf, readLayers } from '../config/load.js';
import type { RunEvent } from '../engine/recorder.js';
import {
  entryOf,
  type FleetChoice,
  type FleetMember,
  type FleetReport,
  openFleet,
  runFleet,
} from '../operations/fleet.js';
import { checkOptions } from './check.js';
import { deploy, diff, history, plan, remove, status, validate, verify } from './operations.js';
import type { DeployOptions } from './options.js';

const OPERATIONS = { deploy, plan, diff, remove, status, validate, verify, history };

type Operations = typeof OPERATIONS;
type OptionsOf<Name extends keyof Operations> = NonNullable<Parameters<Operations[Name]>[0]>;
type ReportOf<Name extends keyof Operations> = Awaited<ReturnType<Operations[Name]>>;

export type FleetOptions<Name extends keyof Operations> = Omit<OptionsOf<Name>, 'onEvent'> &
  FleetChoice & {
    readonly onEvent?: (event: RunEvent, cluster: string) => void;
  };

/**
 * Runs an operation on several clusters. `config` goes over the fleet's files.
 * A cluster that was not reached has only the keys that all reports share.
 */
export async function onFleet<Name extends keyof Operations>(
  name: Name,
  options: FleetOptions<Name>,
): Promise<FleetReport<Partial<ReportOf<Name>>>> {
  const shared = omit(options as FleetOptions<'deploy'>, ['contexts', 'fleet']);
  const { config, onEvent, dryRun } = shared;
  checkOptions(shared);
  const layersOver = async (files: readonly string[]) => {
    const [read, own] = [await readLayers(files, []), layersOf(config)];
    return { files: [...read.files, ...own.files], overrides: [], fromFile: read.fromFile || own.fromFile };
  };
  const runOn = async ({ name: cluster, layers, connection }: FleetMember, more?: DeployOptions) => {
    const own = {
      ...shared,
      layers,
      connection,
      onEvent: (event: RunEvent) => onEvent?.(event, cluster),
      ...more,
    };
    const report = await OPERATIONS[name](own).catch((error: unknown) => ({
      ok: false,
      warnings: [],
      errors: findingsOf(error).map(asProblem),
    }));
    return { ...report, ok: 'success' in report ? report.success : report.ok };
  };
  const changes = (name === 'deploy' || name === 'remove') && !dryRun;
  const results = await runFleet(
    await openFleet(options, layersOver, {
      signal: options.signal,
      env: options.env,
      kubeConfig: options.kubeConfig,
    }),
    {
      run: runOn,
      plan: changes ? (member) => runOn(member, { dryRun: true, onEvent: undefined }) : undefined,
    },
  );
  const clusters = results.map((each) =>
    entryOf(each, (each.result ?? { warnings: [], errors: [] }) as object as Partial<ReportOf<Name>>),
  );
  return { ok: clusters.every(({ outcome }) => outcome === 'done'), clusters };
}
