import { COMMANDS } from './cli/catalogue.js';
import { type FleetOptions, type OperationName, type ReportOf, runOnClusters } from './fleet/on-fleet.js';
import type { FleetReport } from './fleet/run.js';
import type { KubeObject } from './kube/objects.js';
import type { RbacOptions } from './library/options.js';
import { rolesFor } from './library/rbac.js';

export { Failure, UsageError } from './base/errors.js';
export type { Problem } from './base/finding.js';
export { VERSION as version } from './base/version.js';
export type { AuditReport } from './check/audit.js';
export type { AuditFinding, AuditState, MeasuredContainer, WorkloadAudit } from './check/audit/verdict.js';
export type { DetectReport } from './check/detect.js';
export type { ExplainReport } from './check/explain.js';
export type { SnapshotReport } from './check/snapshot.js';
export type { StatusReport } from './check/status.js';
export { metricsOf } from './check/status/metrics.js';
export type { TopologyReport } from './check/topology.js';
export type { VerifyReport } from './check/verify.js';
export type { FleetOptions } from './fleet/on-fleet.js';
export type { FleetReport } from './fleet/run.js';
export type { ConfigReport, HistoryReport } from './install/history.js';
export type { Images } from './install/images.js';
export type { ChangeReport } from './install/pipeline/report.js';
export { writeChart } from './install/render/chart.js';
export { writeKustomization } from './install/render/kustomization.js';
export type { KubeObject } from './kube/objects.js';
export type { Action, ObjectResult, RunEvent } from './kube/recorder.js';
export * from './library/operations.js';
export type * from './library/options.js';
export type { InitReport } from './prepare/init.js';
export type { MaintainReport } from './prepare/maintain.js';
export type { ValidateReport } from './prepare/validate.js';
export type { Report } from './stack/command/session.js';
export type { Config, ConfigInput } from './stack/config/config.js';
export { configFrom, readConfig } from './stack/config/load.js';
export type { ComponentWord } from './stack/selection.js';

// These two are about commands, so they get the descriptors here, above every layer.

/** The roles that let some commands run with a config. It needs no cluster. */
export function rbac(options: RbacOptions): Promise<KubeObject[]> {
  return rolesFor(options);
}

/**
 * Runs an operation on several clusters. `config` goes over the fleet's files.
 * A cluster that was not reached has only the keys that all reports share.
 */
export function onFleet<Name extends OperationName>(
  name: Name,
  options: FleetOptions<Name>,
): Promise<FleetReport<Partial<ReportOf<Name>>>> {
  return runOnClusters(COMMANDS, name, options);
}
