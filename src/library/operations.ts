import type { ConfigInput } from '../config/config.js';
import { checkConsistency } from '../config/consistency.js';
import { type Layers, layersOf, mergeLayers, pathsIn } from '../config/load.js';
import { poolOfSetting } from '../config/pools.js';
import type { KubeObject } from '../kube/objects.js';
import type { ChangeReport } from '../operations/change-report.js';
import { runDeploy } from '../operations/deploy.js';
import { type ExplainChoice, type ExplainReport, runExplain } from '../operations/explain.js';
import {
  type ConfigChoice,
  type ConfigReport,
  type HistoryReport,
  runConfigGet,
  runHistory,
} from '../operations/history.js';
import { runRemove } from '../operations/remove.js';
import { runRender } from '../operations/render.js';
import { type Controls, requestOf } from '../operations/request.js';
import { type RollbackChoice, runRollback } from '../operations/rollback.js';
import { readStackRequest } from '../operations/stack-request.js';
import { runStatus, type StatusChoice, type StatusReport } from '../operations/status.js';
import { runValidate, type ValidateChoice, type ValidateReport } from '../operations/validate.js';
import { runVerify, type VerifyChoice, type VerifyReport } from '../operations/verify.js';
import type { ComponentWord } from '../stack/selection.js';

/** What every operation takes. */
export interface Options extends Controls {
  /** Settings as in tasd.yaml. */
  readonly config?: ConfigInput;
}

export interface StackOptions extends Options {
  /** The default is `all`. */
  readonly components?: readonly ComponentWord[];
  /** Start from the installed config, not from the defaults. If that cannot be read, a Failure is thrown. */
  readonly reuseConfig?: boolean;
  /** Lift `protect` for this run. */
  readonly resetConfig?: boolean;
  /** Only these pools. */
  readonly pools?: readonly string[];
}

export interface DeployOptions extends StackOptions {
  /** Only report what would change, as `plan` does. */
  readonly dryRun?: boolean;
}

export interface RollbackOptions extends Options, RollbackChoice {}
export interface GetConfigOptions extends Options, ConfigChoice {}

export interface PlanOptions extends StackOptions {
  /** Show a change that needs --force-conflicts, --recreate or --allow-reboot instead of refusing it, as `diff` does. */
  readonly lenient?: boolean;
}

export interface RemoveOptions extends StackOptions {
  /** Only report what would be deleted. */
  readonly dryRun?: boolean;
}

export interface ValidateOptions extends StackOptions, ValidateChoice {}
export interface StatusOptions extends Options, StatusChoice {}

export interface VerifyOptions extends Options, VerifyChoice {}

export interface ExplainOptions extends Options, ExplainChoice {}

const request = (options: Options) => requestOf(checkConsistency(mergeLayers(layersIn(options))), options);
const stackRequest = (options: StackOptions) =>
  readStackRequest(layersIn(options), { ...options, words: options.components ?? [] }, options);

/** `onFleet` hands each cluster's layers down beside the options. */
function layersIn(options: Options & { readonly layers?: Layers }): Layers {
  return options.layers ?? layersOf(options.config);
}

/** Makes the cluster match the config. */
export async function deploy(options: DeployOptions = {}): Promise<ChangeReport> {
  return runDeploy(await stackRequest(options), options.dryRun ? 'dry run' : 'deploy');
}

/** What `deploy` would do, with a diff for each change. It writes nothing. */
export async function plan(options: PlanOptions = {}): Promise<ChangeReport> {
  return runDeploy(await stackRequest(options), options.lenient ? 'diff' : 'dry run');
}

/** Deletes what tasd owns of these components. */
export async function remove(options: RemoveOptions = {}): Promise<ChangeReport> {
  const { components: words = [], dryRun } = options;
  const typed = pathsIn(layersIn(options)).some((path) => path === 'updater.type' || poolOfSetting(path));
  return runRemove(request(options), { words, typed, dryRun, pools: options.pools });
}

/** The objects that a deploy would apply, in apply order. It needs no cluster. */
export async function render(options: StackOptions = {}): Promise<KubeObject[]> {
  return runRender(await stackRequest(options));
}

/** Checks the server's version, the workers' kubelets, and what would block a deploy. */
export async function validate(options: ValidateOptions = {}): Promise<ValidateReport> {
  return runValidate(await stackRequest(options), options);
}

/** Says whether the installed stack works. */
export async function status(options: StatusOptions = {}): Promise<StatusReport> {
  return runStatus(request(options), options);
}

/** Says where a pod fits, and what it lacks where it does not. */
export async function explain(options: ExplainOptions): Promise<ExplainReport> {
  return runExplain(request(options), options);
}

/** Lists the revisions. */
export async function history(options: Options = {}): Promise<HistoryReport> {
  return runHistory(request(options));
}

/** Returns to a revision. */
export async function rollback(options: RollbackOptions = {}): Promise<ChangeReport> {
  return runRollback(request(options), options);
}

/** The installed config, as `deploy` takes it. */
export async function getConfig(options: GetConfigOptions = {}): Promise<ConfigReport> {
  return runConfigGet(request(options), options);
}

/** Proves with probe pods that pods get aligned. */
export async function verify(options: VerifyOptions = {}): Promise<VerifyReport> {
  return runVerify(request(options), options);
}
