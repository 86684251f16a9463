import type { RevisionSummary } from '../../install/history.js';
import type { Sink } from './terminal.js';

const HEAD = ['REVISION', 'TIME', 'OUTCOME', 'TASD', 'USER'];

/** Prints a row for each revision, with the revision's changes below it. */
export function printHistory(out: Sink, revisions: readonly RevisionSummary[]): void {
  const rows = revisions.map(({ revision, time, outcome, tasdVersion, user }) => [
    String(revision),
    time,
    outcome,
    tasdVersion,
    user,
  ]);
  const widths = HEAD.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)),
  );
  const format = (row: readonly string[] = []) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd();
  out.line([rows.length > 0 ? format(HEAD) : 'No revisions.', out.paint.bold]);
  for (const [index, { outcome, changes, fleetRun }] of revisions.entries()) {
    out.line([format(rows[index]), outcome === 'deployed' ? String : out.paint.yellow]);
    out.labelled(
      ' '.repeat((widths[0] ?? 0) + 1),
      [...changes, ...(fleetRun ? [`fleet run ${fleetRun}`] : [])].join('; '),
    );
  }
}
