import { groupBy } from '../../base/data.js';
import { count, nameNodes } from '../../base/text.js';
import type { StatusReport } from '../../check/status.js';
import type { Sink } from './terminal.js';

const MOST_GROUPS = 20;

export function printStatus(out: Sink, { ok, components, findings }: StatusReport): void {
  const { paint } = out;
  const width = Math.max(7, ...components.map(({ version }) => version.length)) + 1;
  const titles = components.map(({ name, pool }) => (pool ? `${name}/${pool}` : name));
  const titleWidth = Math.max(9, ...titles.map(({ length }) => length)) + 1;
  const row = (name: string, version: string) => `${name.padEnd(titleWidth)} ${version.padEnd(width)}`;
  if (components.length > 0) out.line([`${row('COMPONENT', 'VERSION')} STATE`, paint.bold]);
  for (const [index, { version, ready, message }] of components.entries())
    out.labelled(row(titles[index] ?? '', version), message, ready ? String : paint.red);

  const groups = [...groupBy(findings, ({ severity, message }) => `${severity} ${message}`).values()];
  groups.sort(([a], [b]) => a.severity.localeCompare(b.severity));
  if (components.length > 0) out.line();
  for (const group of groups.slice(0, MOST_GROUPS)) {
    const [{ severity, node, message, hint }] = group;
    const likewise = group.some((other) => other.hint !== hint) ? ' (and likewise for the other nodes)' : '';
    const nodes = group.map((finding) => finding.node);
    const where = group.length > 1 ? nameNodes(nodes, 5) : node;
    out.problem({ message: node ? `${where}: ${message}` : message, hint: hint + likewise }, severity);
  }
  if (groups.length > MOST_GROUPS)
    out.line(`... and ${groups.length - MOST_GROUPS} more; -o json lists them all.`);
  const works = `The stack works, with ${count(groups.length, 'warning')}.`;
  if (ok) out.line([groups.length > 0 ? works : 'The stack is healthy.', paint.green]);
}
