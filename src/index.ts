// The package's exports. Each command's function is in the file of that name, with its options and its report.

export { Failure, UsageError } from './base/errors.js';
export type { Problem } from './base/finding.js';
export { VERSION as version } from './base/version.js';
export type { KubeObject } from './kube/objects.js';
export type { Action, ObjectResult, RunEvent } from './kube/recorder.js';
export type { Options, StackOptions } from './stack/command/options.js';
export type { Report } from './stack/command/session.js';
export type { Config, ConfigInput } from './stack/config/config.js';
export { configFrom, readConfig } from './stack/config/load.js';
export type { ComponentWord } from './stack/selection.js';

export { type ChangeReport, deploy, type DeployOptions, plan, type PlanOptions } from './install/deploy.js';
export { diff, type DiffOptions } from './install/diff.js';
export { type ConfigReport, getConfig, type GetConfigOptions } from './install/get-config.js';
export { history, type HistoryReport } from './install/history.js';
export { images, type Images } from './install/images.js';
export { rbac, type RbacOptions } from './install/rbac.js';
export { remove, type RemoveOptions } from './install/remove.js';
export { render, type RenderOptions } from './install/render.js';
export { writeChart } from './install/render/chart.js';
export { writeKustomization } from './install/render/kustomization.js';
export { rollback, type RollbackOptions } from './install/rollback.js';

export { init, type InitReport } from './prepare/init.js';
export { maintain, type MaintainOptions, type MaintainReport } from './prepare/maintain.js';
export { setup, type SetupOptions } from './prepare/setup.js';
export { validate, type ValidateOptions, type ValidateReport } from './prepare/validate.js';

export { audit, type AuditOptions, type AuditReport } from './check/audit.js';
export type { AuditFinding, AuditState, MeasuredContainer, WorkloadAudit } from './check/audit/verdict.js';
export { detect, type DetectOptions, type DetectReport } from './check/detect.js';
export { explain, type ExplainOptions, type ExplainReport } from './check/explain.js';
export { serve, type ServeOptions } from './check/serve.js';
export { snapshot, type SnapshotOptions, type SnapshotReport } from './check/snapshot.js';
export { status, type StatusOptions, type StatusReport } from './check/status.js';
export { metricsOf } from './check/status/metrics.js';
export { topology, type TopologyOptions, type TopologyReport } from './check/topology.js';
export { verify, type VerifyOptions, type VerifyReport } from './check/verify.js';

export { type FleetOptions, onFleet } from './fleet/on-fleet.js';
export type { FleetReport } from './fleet/run.js';
