import type { Problem } from '../../base/finding.js';
import { gauge } from '../status/metrics.js';
import { AUDIT_REASONS, type WorkloadAudit } from './verdict.js';

interface AuditMetricsInput {
  readonly errors: readonly Problem[];
  readonly counts: Readonly<Record<string, number>>;
  readonly workloads: readonly WorkloadAudit[];
}

/**
 * Formats an audit report in Prometheus' text format.
 * No label names a workload or a namespace, so every cluster has the same series.
 */
export function auditMetricsOf({ errors, counts, workloads }: AuditMetricsInput): string {
  const having = (reason: string) =>
    workloads.filter(({ findings }) => findings.some((each) => each.reason === reason));
  const complete = gauge('audit_complete', 'Whether the audit could read all that it needs.', [
    [{}, errors.length === 0],
  ]);
  // An incomplete audit exports no counts, since counts that are too low would clear an alert.
  if (errors.length > 0) return complete;
  return [
    complete,
    gauge(
      'audit_workloads',
      'Workloads by state.',
      Object.entries(counts).map(([state, total]) => [{ state }, total]),
    ),
    gauge(
      'audit_findings',
      'Workloads that have a finding, by its reason.',
      Object.entries(AUDIT_REASONS).map(([reason, severity]) => [
        { reason, severity },
        having(reason).length,
      ]),
    ),
  ].join('');
}
