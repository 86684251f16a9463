import type { InitReport } from '../operations/init.js';
import type { Sink } from './terminal.js';

/** What init found, and what to do next. The config itself goes to the other stream. */
export function printFindings(err: Sink, { pools, next }: InitReport): void {
  const rows = [
    ['POOL', 'NODES', 'KUBELETS', 'TAINTS'],
    ...pools.map(({ name, nodes, policy, taints }) => [
      name || '(all)',
      String(nodes),
      policy === 'none' ? 'do not align' : policy,
      taints.join(', '),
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
