import { groupBy } from '../../base/data.js';
import { nameSome } from '../../base/text.js';
import type { MaintainReport } from '../../prepare/maintain.js';
import type { NodeResult } from '../../prepare/maintain/queue.js';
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
  if (outcome === 'skipped') return phase === 'Completed' ? ' (passes validate)' : ' (not in maintenance)';
  return outcome === 'completed' || phase === 'New' ? '' : ` (in ${phase})`;
}

/** Nodes that would get the same kubelet fields are listed together. */
function printFields(out: Sink, planned: readonly NodeResult[]): void {
  const changing = planned.filter(({ kubeletConfig = {} }) => Object.keys(kubeletConfig).length > 0);
  for (const group of groupBy(changing, ({ kubeletConfig }) => JSON.stringify(kubeletConfig)).values()) {
    const [{ kubeletConfig = {} }] = group;
    const names = nameSome(
      group.map(({ name }) => name),
      Infinity,
    );
    printFix(out, `Would set these kubelet fields on ${names}:`, { kubeletConfig, instructions: [] });
  }
}

export function printMaintenance(out: Sink, { ok, nodes }: MaintainReport, dryRun: boolean): void {
  if (ok && nodes.length === 0) out.line('The pool has no node now.');
  const planned = dryRun ? nodes.filter(({ outcome }) => outcome === 'pending') : [];
  for (const { name, phase, pods } of planned) {
    const drains = phase === 'New' || phase === 'Draining';
    const action = drains ? `evict ${nameSome(pods, Infinity) || 'no pod'}` : `resume in ${phase}`;
    out.labelled(`${name}:`, `would ${action}`, out.paint.bold);
  }
  printFields(out, planned);
  const others = nodes.filter((node) => !planned.includes(node));
  for (const group of groupBy(others, (node) => `${node.outcome}${remark(node)}`).values()) {
    const [first] = group;
    const names = nameSome(group.map(({ name }) => name));
    out.labelled(first.outcome.padEnd(10), `${names}${remark(first)}`, out.paint[COLOURS[first.outcome]]);
  }
  for (const { name, kubeletConfig, instructions } of nodes) {
    const title = `${name} is drained. Reconfigure it, then run this command again.`;
    if (kubeletConfig && instructions) printFix(out, title, { kubeletConfig, instructions });
  }
  if (dryRun) out.line('Dry run, nothing written.');
}
