// The options of each function. shapes.ts has the check for each type, and the compiler keeps the two alike.
import { type AuditChoice } from '../check/audit/sources.js';
import type { ExplainChoice } from '../check/explain.js';
import type { ServeChoice } from '../check/serve.js';
import type { SnapshotChoice } from '../check/snapshot.js';
import type { StatusChoice } from '../check/status.js';
import type { TopologyChoice } from '../check/topology.js';
import type { VerifyChoice } from '../check/verify.js';
import type { ConfigChoice } from '../install/history.js';
import type { RbacChoice } from '../install/rbac.js';
import type { RollbackChoice } from '../install/rollback.js';
import type { MaintainChoice } from '../prepare/maintain/queue.js';
import type { ValidateChoice, ValidateReport } from '../prepare/validate.js';
import type { Controls } from '../stack/command/request.js';
import type { ConfigInput } from '../stack/config/config.js';
import type { Consents } from '../stack/config/spec.js';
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
  /** Only these pools. */
  readonly pools?: readonly string[];
}

export interface DiffOptions extends StackOptions, Consents {}

export interface PlanOptions extends DiffOptions {
  /** Lift `protect` for this run. */
  readonly resetConfig?: boolean;
}

export interface DeployOptions extends PlanOptions {
  /** Only report what would change, as `plan` does. */
  readonly dryRun?: boolean;
}

export interface SetupOptions extends DeployOptions, Pick<ValidateChoice, 'selector'> {
  /** Told of a validation that passed, before the deploy starts. */
  readonly onValid?: (validation: ValidateReport) => void;
}

export interface RemoveOptions extends Omit<StackOptions, 'reuseConfig'>, Omit<Consents, 'takeOwnership'> {
  /** Give the objects up, and leave them running. */
  readonly orphan?: boolean;
  /** Only report what would be deleted. */
  readonly dryRun?: boolean;
  /** The nodes that are meant. The removal is refused if an updater runs on others. */
  readonly nodeSelector?: Readonly<Record<string, string>>;
}

export interface RenderOptions extends StackOptions {
  /** With `reuseConfig`: give the stored values of Secrets. Without it, a render that needs one is refused. */
  readonly showSecrets?: boolean;
}

export interface DetectOptions extends Options {
  /** Count the control-plane nodes. */
  readonly controlPlane?: boolean;
}

export interface RollbackOptions extends Options, RollbackChoice, Consents {}
export interface GetConfigOptions extends Options, ConfigChoice {}
export interface RbacOptions
  extends Omit<StackOptions, 'pools'>, RbacChoice, Pick<Consents, 'takeOwnership'> {}
export interface ValidateOptions extends StackOptions, ValidateChoice {}
export interface MaintainOptions extends Options, MaintainChoice {}
export interface StatusOptions extends Options, Omit<StatusChoice, 'wait'> {}
export interface ServeOptions extends Options, ServeChoice {}
export interface VerifyOptions extends Options, VerifyChoice {}
export interface TopologyOptions extends Options, TopologyChoice {}
export interface AuditOptions extends Options, AuditChoice {}
export interface ExplainOptions extends Options, ExplainChoice {}
export interface SnapshotOptions extends Omit<StackOptions, 'pools'>, SnapshotChoice {}
