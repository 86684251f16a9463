import type { ChangeReport } from '../operations/change-report.js';
import { ChangeLog, printDiffs, printRollback, tally } from '../output/changes.js';
import { type Call, EXIT } from './call.js';

/** Runs a deploy, a removal or a dry run of one, and shows what it does. `more` joins the JSON. */
export async function runChanges(
  call: Call,
  operation: () => Promise<ChangeReport>,
  more: object = {},
): Promise<number> {
  const { out, err } = call.terminal;
  const dryRun = call.has('dry-run');
  const shown = !call.json && call.verbosity > 0;
  const brief = out.live && call.verbosity < 2;
  const log = new ChangeLog(out, brief);
  call.listen = (event) => {
    if (event.type === 'object' && shown && !dryRun) log.add(event.object);
  };
  const report = await operation();
  await call.present(
    { ...more, ...report },
    () => {
      if (dryRun) {
        if (!(brief && call.spec.name === 'remove')) printDiffs(out, report.objects);
        if (brief && report.ok) out.line(['A real run would report:', out.paint.dim]);
        for (const object of report.objects) log.add(object);
      }
      if (!shown || (!report.ok && report.objects.length === 0)) return;
      const outcome = dryRun
        ? 'Dry run, nothing written'
        : `${report.ok ? 'Done in' : 'Failed after'} ${call.progress.elapsed}`;
      out.labelled(
        `${outcome}:`,
        `${tally(report.objects)}.`,
        report.ok ? out.paint.green.bold : out.paint.red.bold,
      );
    },
    report.ok ? tally(report.objects) : '',
  );
  if (report.rollback) printRollback(err, report.rollback);
  return report.ok ? EXIT.done : EXIT.failed;
}
