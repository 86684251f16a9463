import { countBy, upperFirst } from 'es-toolkit';
import { count } from '../../base/text.js';
import type { ChangeReport } from '../../install/pipeline/report.js';
import type { UndoReport } from '../../install/pipeline/run.js';
import { describe } from '../../kube/objects.js';
import type { Action, ObjectResult } from '../../kube/recorder.js';
import type { Call } from '../call.js';
import { EXIT } from '../exit.js';
import type { Sink } from './terminal.js';

const COLOURS = {
  created: 'green',
  configured: 'yellow',
  unchanged: 'dim',
  deleted: 'red',
  orphaned: 'yellow',
  absent: 'dim',
  kept: 'yellow',
  skipped: 'dim',
  failed: 'redBright',
} as const;
const MOST_TOPOLOGY_LINES = 5;

/** Prints one line for each object as its result comes in. */
class ChangeLog {
  private topologies = 0;

  /**
   * With `brief`, unchanged and failed objects get no line. The summary counts them, and errors explain the failures.
   */
  constructor(
    private readonly out: Sink,
    private readonly brief: boolean,
  ) {}

  add({ action, kind, namespace, name, reason }: ObjectResult): void {
    const { out } = this;
    if ((action === 'unchanged' || action === 'failed') && this.brief && !reason) return;
    // There is a NodeResourceTopology for each node, so only the first few get a line. The summary counts them all.
    if (action === 'absent' || (kind === 'NodeResourceTopology' && ++this.topologies > MOST_TOPOLOGY_LINES))
      return;
    const subject = `${kind} ${namespace && `${namespace}/`}${name}`;
    out.labelled(action.padEnd(10), reason ? `${subject} (${reason})` : subject, out.paint[COLOURS[action]]);
  }
}

/** Counts a run's objects by action, as in "2 created, 1 unchanged". Absent objects are not counted. */
export function tally(objects: readonly ObjectResult[]): string {
  const counts = countBy(objects, ({ action }) => action);
  const actions = (Object.keys(COLOURS) as Action[]).filter(
    (action) => action in counts && action !== 'absent',
  );
  return actions.map((action) => `${counts[action]} ${action}`).join(', ') || 'nothing to change';
}

function printDiffs(out: Sink, objects: readonly ObjectResult[]): void {
  const { paint } = out;
  const styles: [RegExp, (text: string) => string][] = [
    [/^(---|\+\+\+) /, paint.bold],
    [/^@@/, paint.cyan],
    [/^\+/, paint.green],
    [/^-/, paint.red],
  ];
  for (const { diff, reason, action } of objects) {
    if (!diff) continue;
    if (reason && action !== 'created') out.line([`# ${reason}`, paint.yellow]);
    for (const line of diff.trimEnd().split('\n'))
      out.line([line, styles.find(([pattern]) => pattern.test(line))?.[1] ?? String]);
  }
}

function printUndo(err: Sink, { ok, objects, errors }: UndoReport): void {
  err.labelled(
    ok ? 'Rolled back:' : 'The rollback failed too:',
    `${tally(objects)}.`,
    ok ? err.paint.bold : err.paint.red.bold,
  );
  err.problems(errors);
}

const isShown = (call: Call) => !call.json && call.verbosity > 0;
const isBrief = (call: Call) => call.terminal.out.live && call.verbosity < 2;

/**
 * Prints each object as soon as a deploy or a removal has handled it. A dry run prints its objects at the end instead.
 */
export function followChanges(call: Call): void {
  if (!isShown(call) || call.has('dry-run')) return;
  const log = new ChangeLog(call.terminal.out, isBrief(call));
  call.listen = (event) => {
    if (event.type === 'object') log.add(event.object);
  };
}

interface Presentation {
  /** More keys for the JSON report. */
  readonly more?: object;
  /** The run only deletes. A brief dry run then leaves out the diffs, which would only list the objects again. */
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

/** Prints what `diff` found, and gives the exit code. */
export async function presentDiff(call: Call, report: ChangeReport): Promise<number> {
  const changes = report.objects.filter(({ action }) => action !== 'unchanged' && action !== 'kept');
  const verdict =
    changes.length > 0 ? `a deploy would change ${count(changes.length, 'object')}` : 'no changes';
  const view = () => {
    printDiffs(call.terminal.out, report.objects);
    // A NodeResourceTopology that is left over has no diff, since it is not one of the manifests.
    for (const each of changes.filter(({ diff: text }) => !text))
      call.terminal.out.line(`# ${describe(each)} would be ${each.action}.`);
    // On a fleet, the table of clusters shows the verdict instead.
    if (report.ok && call.verbosity > 0 && !call.member) call.terminal.err.line(`${upperFirst(verdict)}.`);
  };
  await call.present(report, view, report.ok ? verdict : '');
  return !report.ok ? EXIT.failed : changes.length > 0 ? EXIT.no : EXIT.done;
}
