import { command } from '../../base/command.js';
import { groupBy } from '../../base/data.js';
import { count, nameNodes, nameSome } from '../../base/text.js';
import type { NodeUsage } from '../../numa/usage.js';
import type { Sink, Span } from './terminal.js';

const MOST_DRAWN = 12;
const MOST_ROWS = 20;
const WIDEST_BAR = 40;

function clip(text: string, width: number): string {
  return text.length > width ? `…${text.slice(1 - width)}` : text.padEnd(width);
}

/** A usage bar. Any use fills at least one cell, and the bar is full only when nothing is free. */
function bar(out: Sink, fraction: number, width: number): Span[] {
  const filled = fraction >= 1 ? width : Math.min(width - 1, Math.ceil(fraction * width));
  const colour = fraction >= 0.9 ? out.paint.red : fraction >= 0.7 ? out.paint.yellow : out.paint.green;
  return [
    ['█'.repeat(filled), colour],
    ['░'.repeat(width - filled), out.paint.dim],
  ];
}

function drawNodes(out: Sink, nodes: readonly NodeUsage[]): void {
  const zones = nodes.flatMap((node) => node.zones);
  const widest = (texts: string[]) => texts.reduce((most, text) => Math.max(most, text.length), 0);
  const zoneWidth = widest(zones.map(({ name }) => name));
  const amountWidth = widest(zones.flatMap(({ resources }) => resources.map(({ text }) => text)));
  const room = out.columns - zoneWidth - amountWidth - 6;
  const nameWidth = Math.max(
    3,
    Math.min(widest(zones.flatMap(({ resources }) => resources.map(({ name }) => name))), room - 10),
  );
  const barWidth = Math.max(4, Math.min(WIDEST_BAR, room - nameWidth));
  for (const [index, node] of nodes.entries()) {
    if (index > 0) out.line();
    out.wrapped(`${node.name}  ${node.policy ?? ''}, ${node.scope ?? ''} scope`, '', out.paint.bold);
    for (const { name, resources, largestPod } of node.zones) {
      for (const [row, resource] of resources.entries()) {
        const label = `${(row === 0 ? name : '').padEnd(zoneWidth)}  ${clip(resource.name, nameWidth)}`;
        out.line(`  ${label} `, ...bar(out, resource.fraction, barWidth), ` ${resource.text}`);
      }
      out.wrapped(
        `largest Guaranteed pod: ${largestPod?.text ?? 'none fits'}`,
        ' '.repeat(zoneWidth + 4),
        out.paint.dim,
      );
    }
  }
}

/** Groups many nodes by the largest pod that fits on them, largest first. */
function summarise(out: Sink, nodes: readonly NodeUsage[]): void {
  const cpus = ({ largestPod }: NodeUsage) => largestPod?.millicores ?? 0;
  const sorted = nodes.toSorted((a, b) => cpus(b) - cpus(a));
  const groups = [...groupBy(sorted, ({ largestPod }) => largestPod?.text ?? 'none fits')];
  out.line([`${'LARGEST GUARANTEED POD'.padEnd(26)} NODES`, out.paint.bold]);
  for (const [size, group] of groups.slice(0, MOST_ROWS)) {
    const names = group.map(({ name }) => name);
    out.labelled(size.padEnd(26), nameNodes(names, 2));
  }
  const rest = groups.slice(MOST_ROWS).flatMap(([, group]) => group);
  if (rest.length > 0) out.line(`${'smaller'.padEnd(26)} ${count(rest.length, 'node')}`);
  out.line();
  out.wrapped('To draw zones, name nodes, narrow them with -l, or pass --all.');
}

export function printTopology(out: Sink, nodes: readonly NodeUsage[], everyNode: boolean): void {
  if (nodes.length === 0) out.line('The pool has no node now.');
  const [known, unknown] = [nodes.filter(({ policy }) => policy), nodes.filter(({ policy }) => !policy)];
  if (everyNode || known.length <= MOST_DRAWN) drawNodes(out, known);
  else summarise(out, known);
  const notes = groupBy(
    known.flatMap(({ name, notes: own }) => own.map((note) => ({ name, note }))),
    ({ note }) => note,
  );
  for (const [note, group] of [...notes].slice(0, MOST_ROWS))
    out.labelled(
      'note:',
      `${nameSome(
        group.map(({ name }) => name),
        3,
      )}: ${note}`,
      out.paint.yellow,
    );
  if (unknown.length === 0) return;
  if (known.length > 0) out.line();
  out.wrapped(
    `No NodeResourceTopology on ${nameNodes(unknown.map(({ name }) => name))}. If one should be there, "${command`tasd status`}" says why it is not.`,
    '',
    out.paint.yellow,
  );
}
