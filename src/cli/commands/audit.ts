import type { AuditOptions } from '../../check/audit.js';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { from, pool, selector } from '../flags/common.js';
import { flag } from '../flags/flag.js';
import { READING } from '../flags/shared.js';
import { CONNECTION } from '../uses.js';

export const auditCommand = defineCommand({
  name: 'audit',
  argument: '[manifests]',
  helpGroup: 'Check and explain',
  summary: 'say which workloads are aligned, and what mends the rest',
  details:
    'Reads the whole cluster. Given a file, a folder or - for stdin, it reads those manifests, and asks no cluster unless you add --from or --context. Exits 3 for a finding that reaches --fail-on, and 1 if it could not judge everything.',
  examples: ['audit', 'audit -n prod --measure', 'audit manifests/ --fail-on warning'],
  flags: [
    flag('-n, --namespace NAME', '', 'only this namespace'),
    flag('--all', '', 'also list the workloads that ask for no alignment'),
    flag('--measure', '', 'read what each container really got, with a short-lived pod on each node'),
    flag('--probe-image IMAGE', '', 'for --measure: an image with sh, cat, find and grep'),
    flag('--fail-on SEVERITY', '', 'the least severity that exits 3: error (the default) or warning'),
    selector,
    pool,
    from,
  ],
  groups: READING,
  uses: [...CONNECTION, 'pools', 'images', 'scheduler.profileName', 'routing'],
  writes: true,
  otherFormat: 'prometheus',
  emptyReport: { workloads: [] },
  negativeOutcome: 'unaligned',
  load: async () => ({
    ...(await import('../../check/audit.js')),
    ...(await import('../../check/audit/metrics.js')),
    ...(await import('../views/audit.js')),
  }),
  fleet: ({ AUDIT_OPTIONS }) => AUDIT_OPTIONS,

  async run(call, { audit, reaches, auditMetricsOf, printAudit, summaryOfAudit }) {
    const failOn = call.text('fail-on') as AuditOptions['failOn'];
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
  },
});
