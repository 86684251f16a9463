import { omit } from 'es-toolkit';
import { checkConsistency } from '../config/consistency.js';
import { type Layers, layersOf, mergeLayers, pathsIn } from '../config/load.js';
import { poolOfSetting } from '../config/pools.js';
import type { Consents } from '../config/spec.js';
import type { KubeObject } from '../kube/objects.js';
import type { MaintainChoice } from '../maintenance/queue.js';
import type { ChangeReport } from '../operations/change-report.js';
import { runDeploy } from '../operations/deploy.js';
import { type DetectReport, runDetect } from '../operations/detect.js';
import { type ExplainReport, runExplain } from '../operations/explain.js';
import { type ConfigReport, type HistoryReport, runConfigGet, runHistory } from '../operations/history.js';
import { type Images, runImages } from '../operations/images.js';
import { type MaintainReport, runMaintain } from '../operations/maintain.js';
import { type RbacChoice, runRbac } from '../operations/rbac.js';
import { runRemove } from '../operations/remove.js';
import { runRender } from '../operations/render.js';
import { requestOf } from '../operations/request.js';
import { runRollback } from '../operations/rollback.js';
import { type ServeChoice, serveStatus } from '../operations/serve.js';
import { runSnapshot, type SnapshotChoice, type SnapshotReport } from '../operations/snapshot.js';
import { readStackRequest, type StackChoice } from '../operations/stack-request.js';
import { runStatus, type StatusReport } from '../operations/status.js';
import { runTopology, type TopologyChoice, type TopologyReport } from '../operations/topology.js';
import { runValidate, type ValidateChoice, type ValidateReport } from '../operations/validate.js';
import { runVerify, type VerifyReport } from '../operations/verify.js';
import { checkOptions } from './check.js';
import type {
  DeployOptions,
  ExplainOptions,
  GetConfigOptions,
  Options,
  PlanOptions,
  RemoveOptions,
  RenderOptions,
  RollbackOptions,
  StackOptions,
  StatusOptions,
  ValidateOptions,
  VerifyOptions,
} from './options.js';

const request = (options: Options) => requestOf(checkConsistency(mergeLayers(layersIn(options))), options);
const stackRequest = (options: StackOptions & Pick<StackChoice, 'masksSecrets'>, checksOnly = false) =>
  readStackRequest(layersIn(options), { ...options, checksOnly, words: options.components ?? [] }, options);

/** `onFleet` hands each cluster's layers down beside the options. */
function layersIn(options: Options & { readonly layers?: Layers }): Layers {
  checkOptions(options);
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
export async function render(options: RenderOptions = {}): Promise<KubeObject[]> {
  return runRender(await stackRequest({ ...options, masksSecrets: !options.showSecrets }));
}

/** Checks the server's version, the workers' kubelets, and what would block a deploy. */
export async function validate(options: ValidateOptions = {}): Promise<ValidateReport> {
  return runValidate(await stackRequest(options, true), options);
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
  // Anywhere else, "component" is refused as a misspelling of "components".
  return runConfigGet(request(omit(options, ['component'])), options);
}

/** Proves with probe pods that pods get aligned. */
export async function verify(options: VerifyOptions = {}): Promise<VerifyReport> {
  return runVerify(request(options), options);
}

/** What `deploy` would change, even where that needs consent. */
export function diff(options: StackOptions & Consents = {}): Promise<ChangeReport> {
  return plan({ ...options, lenient: true });
}

/** Validates, and deploys if that passed. */
export async function setup(
  options: DeployOptions & Pick<ValidateChoice, 'selector'> = {},
): Promise<{ validation: ValidateReport; deploy?: ChangeReport }> {
  const stack = await stackRequest(options);
  const validation = await runValidate(stack, options, true);
  return validation.success
    ? { validation, deploy: await runDeploy(stack, options.dryRun ? 'dry run' : 'deploy') }
    : { validation };
}

/** Serves the metrics of `status`, until `signal` ends it. */
export async function serve(options: Options & ServeChoice): Promise<void> {
  return serveStatus(request(options), options);
}

/** What is used and what is free in each node's NUMA zones. */
export async function topology(options: Options & TopologyChoice = {}): Promise<TopologyReport> {
  return runTopology(request(options), options);
}

/** Drains, reconfigures, verifies and returns nodes. */
export async function maintain(options: Options & MaintainChoice): Promise<MaintainReport> {
  return runMaintain(request(options), options);
}

/** Reads all that the checks do. Written as JSON, the result serves as their `from`. */
export async function snapshot(options: StackOptions & SnapshotChoice = {}): Promise<SnapshotReport> {
  return runSnapshot(await stackRequest(options), options);
}

/** The roles that let some commands run with a config. It needs no cluster. */
export async function rbac(options: StackOptions & RbacChoice): Promise<KubeObject[]> {
  return runRbac(await stackRequest(options), options);
}

/** The images that a deploy would use. It needs no cluster. */
export async function images(options: StackOptions = {}): Promise<Images> {
  return runImages(await stackRequest(options));
}

/** The cluster's platform or, with `controlPlane`, the number of its control-plane nodes. */
export async function detect(
  options: Options & { readonly controlPlane?: boolean } = {},
): Promise<DetectReport> {
  return runDetect(request(options), options.controlPlane ? 'control plane' : 'platform');
}
