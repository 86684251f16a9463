import { partition } from 'es-toolkit';
import { groupBy } from '../base/data.js';
import { count, nameSome } from '../base/text.js';
import type { NodeExplanation } from '../numa/explanation.js';
import type { ExplainReport } from '../operations/explain.js';
import type { Sink } from './terminal.js';

const MOST_GROUPS = 8;

function details({ fits, zones, nearest, notes }: NodeExplanation, common: readonly string[]): string[] {
  const lacks = zones.flatMap((zone) => zone.lacks.map(({ message }) => `${zone.name}: ${message}`));
  const placed = zones
    .filter(({ containers }) => containers.length > 0)
    .map(({ name, containers }) => `${name}: ${fits ? 'takes' : 'is first given'} ${containers.join(', ')}`);
  const smaller = (nearest ?? []).map(({ container, requests }) => {
    const amounts = Object.entries(requests).map((pair) => pair.join(' '));
    return `would fit: ${container ? `container ${container}` : 'the pod'} with ${amounts.join(', ')}`;
  });
  return [
    ...placed,
    ...lacks,
    ...smaller,
    ...notes.filter((note) => !common.includes(note)).map((note) => `note: ${note}`),
  ];
}

function verdict({ fits, eligible, reason, score }: NodeExplanation): string {
  if (!fits) return reason;
  return eligible ? `fits${score === undefined ? '' : `, score ${score}`}` : 'excluded';
}

/** Nodes with the same explanation are shown once; those that fit come first, best first. */
export function printExplanation(
  out: Sink,
  { subject, qosClass, scoring, notes, nodes }: ExplainReport,
): void {
  const { paint } = out;
  const [eligible, excluded] = partition(nodes, (node) => node.eligible);
  const [fitting, rejected] = partition(eligible, (node) => node.fits);
  out.wrapped(
    `${subject} (${qosClass}) fits ${fitting.length} of ${count(nodes.length, 'node')}; scoring: ${scoring}`,
    '',
    paint.bold,
  );
  for (const note of notes) out.labelled('note:', note, paint.yellow);
  fitting.sort((a, b) => (b.score ?? 0) - (a.score ?? 0));
  const printSection = (section: readonly NodeExplanation[], style: (text: string) => string) => {
    const groups = [
      ...groupBy(section, (node) => [verdict(node), ...details(node, notes)].join('\n')).values(),
    ];
    for (const group of groups.slice(0, MOST_GROUPS)) {
      out.line();
      const names = group.map(({ name }) => name);
      out.wrapped(`${nameSome(names, 4)}: ${verdict(group[0])}`, '', style);
      for (const line of details(group[0], notes)) out.labelled(' ', line);
    }
    const rest = groups.slice(MOST_GROUPS).flat();
    if (rest.length > 0)
      out.line(`\n... and ${count(rest.length, 'node')} more like these; -o json lists them all.`);
  };
  printSection(fitting, paint.green);
  printSection(rejected, paint.red);
  printSection(excluded, paint.yellow);
}
