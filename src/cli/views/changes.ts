import { countBy } from 'es-toolkit';
import type { UndoReport } from '../../install/pipeline/run.js';
import type { Action, ObjectResult } from '../../kube/recorder.js';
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
export class ChangeLog {
  private topologies = 0;

  /** If it is `brief`, unchanged objects are left to the summary's count, and failed ones to their errors. */
  constructor(
    private readonly out: Sink,
    private readonly brief: boolean,
  ) {}

  add({ action, kind, namespace, name, reason }: ObjectResult): void {
    const { out } = this;
    if ((action === 'unchanged' || action === 'failed') && this.brief && !reason) return;
    // There is one of these for each node; the summary counts the rest.
    if (action === 'absent' || (kind === 'NodeResourceTopology' && ++this.topologies > MOST_TOPOLOGY_LINES))
      return;
    const subject = `${kind} ${namespace && `${namespace}/`}${name}`;
    out.labelled(action.padEnd(10), reason ? `${subject} (${reason})` : subject, out.paint[COLOURS[action]]);
  }
}

/** The counts of a run's actions. What was not there in the first place is no news. */
export function tally(objects: readonly ObjectResult[]): string {
  const counts = countBy(objects, ({ action }) => action);
  const actions = (Object.keys(COLOURS) as Action[]).filter(
    (action) => action in counts && action !== 'absent',
  );
  return actions.map((action) => `${counts[action]} ${action}`).join(', ') || 'nothing to change';
}

export function printDiffs(out: Sink, objects: readonly ObjectResult[]): void {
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

export function printUndo(err: Sink, { ok, objects, errors }: UndoReport): void {
  err.labelled(
    ok ? 'Rolled back:' : 'The rollback failed too:',
    `${tally(objects)}.`,
    ok ? err.paint.bold : err.paint.red.bold,
  );
  err.problems(errors);
}
