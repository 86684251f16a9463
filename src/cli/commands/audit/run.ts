import { reaches } from '../../../check/audit.js';
import { auditMetricsOf } from '../../../check/audit/metrics.js';
import { type AuditChoice } from '../../../check/audit/sources.js';
import { audit } from '../../../library/audit.js';
import { Call, EXIT } from '../../call.js';
import { printAudit, summaryOfAudit } from '../../views/audit.js';

export async function run(call: Call): Promise<number> {
  const failOn = call.text('fail-on') as AuditChoice['failOn'];
  const report = await audit({
    ...(await call.options()),
    manifests: call.args[0],
    againstCluster: call.text('context') !== undefined || call.member !== undefined,
    namespace: call.text('namespace'),
    all: call.has('all'),
    measure: call.has('measure'),
    probeImage: call.text('probe-image'),
    failOn,
  });
  const { out } = call.terminal;
  const view = () =>
    call.format === 'prometheus'
      ? out.write(auditMetricsOf(report))
      : printAudit(out, report, call.has('all'));
  await call.present(report, view, summaryOfAudit(report));
  if (report.errors.length > 0) return EXIT.failed;
  if (report.workloads.some((each) => reaches(failOn, each))) return EXIT.no;
  return report.ok ? EXIT.done : EXIT.failed;
}
