import type { ChangeReport } from '../install/pipeline/report.js';
import { type Call, EXIT } from './call.js';
import { ChangeLog, printDiffs, printUndo, tally } from './views/changes.js';

const isShown = (call: Call) => !call.json && call.verbosity > 0;
const isBrief = (call: Call) => call.terminal.out.live && call.verbosity < 2;

/** Prints each object as a deploy or a removal gets to it. A dry run prints them at its end. */
export function followChanges(call: Call): void {
  if (!isShown(call) || call.has('dry-run')) return;
  const log = new ChangeLog(call.terminal.out, isBrief(call));
  call.listen = (event) => {
    if (event.type === 'object') log.add(event.object);
  };
}

interface Presentation {
  /** Keys that join the JSON. */
  readonly more?: object;
  /** The diffs would only list the objects again, so a brief dry run leaves them out. */
  readonly onlyDeletes?: boolean;
}

/** Prints how a deploy, a removal or a dry run of one ended, and gives the exit code. */
export async function presentChanges(
  call: Call,
  report: ChangeReport,
  { more, onlyDeletes }: Presentation = {},
): Promise<number> {
  const { out, err } = call.terminal;
  const [dryRun, brief] = [call.has('dry-run'), isBrief(call)];
  await call.present(
    { ...more, ...report },
    () => {
      if (dryRun) {
        if (!(brief && onlyDeletes)) printDiffs(out, report.objects);
        if (brief && report.ok) out.line(['A real run would report:', out.paint.dim]);
        const log = new ChangeLog(out, brief);
        for (const object of report.objects) log.add(object);
      }
      if (!isShown(call) || (!report.ok && report.objects.length === 0)) return;
      const outcome = dryRun
        ? 'Dry run, nothing written'
        : `${report.ok ? 'Done in' : 'Failed after'} ${call.progress.elapsed}`;
      out.labelled(
        `${outcome}:`,
        `${tally(report.objects)}.`,
        report.ok ? out.paint.green.bold : out.paint.red.bold,
      );
    },
    report.ok ? `${dryRun ? 'dry run: ' : ''}${tally(report.objects)}` : '',
  );
  if (report.rollback) printUndo(err, report.rollback);
  return report.ok ? EXIT.done : EXIT.failed;
}
