import { groupBy } from '../base/data.js';
import { nameSome } from '../base/text.js';
import type { MaintainReport, NodeResult } from '../operations/maintain.js';
import type { Sink } from './terminal.js';
import { printFix } from './validation.js';

const COLOURS = {
  completed: 'green',
  skipped: 'dim',
  waiting: 'yellow',
  pending: 'dim',
  failed: 'red',
  aborted: 'yellow',
} as const;

function remark({ outcome, phase }: NodeResult): string {
  if (outcome === 'skipped') return phase === 'Completed' ? ' (passes validate)' : ' (has no record)';
  return outcome === 'completed' || phase === 'New' ? '' : ` (in ${phase})`;
}

export function printMaintenance(out: Sink, { nodes }: MaintainReport, dryRun: boolean): void {
  const planned = dryRun ? nodes.filter(({ outcome }) => outcome === 'pending') : [];
  for (const { name, phase, pods } of planned) {
    out.labelled(
      `${name}:`,
      phase === 'New' || phase === 'Draining'
        ? `would evict ${nameSome(pods, Infinity) || 'no pod'}`
        : `would resume in ${phase}`,
      out.paint.bold,
    );
  }
  for (const group of groupBy(
    nodes.filter((node) => !planned.includes(node)),
    (node) => `${node.outcome}${remark(node)}`,
  ).values()) {
    const [first] = group;
    out.labelled(
      first.outcome.padEnd(10),
      `${nameSome(group.map(({ name }) => name))}${remark(first)}`,
      out.paint[COLOURS[first.outcome]],
    );
  }
  for (const { name, kubeletConfig, steps } of nodes) {
    if (kubeletConfig && steps)
      printFix(out, `${name} is drained. Reconfigure it, then run this command again.`, {
        kubeletConfig,
        steps,
      });
  }
  if (dryRun) out.line('Dry run, nothing written.');
}
