import type { InitReport } from '../../prepare/init.js';
import type { Sink } from './terminal.js';

function kubeletsOf({ nodes, unread, policy }: InitReport['pools'][number]): string {
  const found = policy === 'none' ? 'do not align' : policy;
  if (unread === 0) return found;
  return unread === nodes ? 'not read' : `${nodes - unread} ${found}, ${unread} not read`;
}

/** Prints what init found, and what to do next, to stderr. Stdout is for the config itself. */
export function printFindings(err: Sink, { pools, next }: InitReport): void {
  const rows = [
    ['POOL', 'NODES', 'KUBELETS', 'TAINTS'],
    ...pools.map((pool) => [
      pool.name || '(all)',
      String(pool.nodes),
      kubeletsOf(pool),
      pool.taints.join(', '),
    ]),
  ];
  const widthOf = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  for (const row of rows)
    err.line(
      row
        .map((cell, column) => cell.padEnd(widthOf(column)))
        .join('  ')
        .trimEnd(),
    );
  err.line();
  for (const [index, step] of next.entries()) err.line(`${index === 0 ? 'Next' : 'Then'}: ${step}`);
}
