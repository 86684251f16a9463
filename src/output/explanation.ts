import { partition } from 'es-toolkit';
import { groupBy } from '../base/data.js';
import { count, nameSome } from '../base/text.js';
import type { Explanation } from '../health/checks/explanation.js';
import type { NodeExplanation } from '../numa/explanation.js';
import type { Sink } from './terminal.js';

const MOST_GROUPS = 8;

function details(
  { fits, admitted, zones, nearest, notes }: NodeExplanation,
  common: readonly string[],
): string[] {
  const lacks = zones.flatMap((zone) => zone.lacks.map(({ message }) => `${zone.name}: ${message}`));
  const placed = zones
    .filter(({ containers }) => containers.length > 0)
    .map(
      ({ name, containers }) =>
        `${name}: ${fits && admitted ? 'takes' : 'is first given'} ${containers.join(', ')}`,
    );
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

function verdict({ fits, eligible, admitted, reason, score }: NodeExplanation): string {
  if (!fits) return reason;
  if (eligible && !admitted) return 'passes the scheduler, but not the kubelet';
  return eligible ? `fits${score === undefined ? '' : `, score ${score}`}` : 'excluded';
}

/** Nodes with the same explanation are shown once; those that fit come first, best first. */
function printExplanation(out: Sink, explanation: Explanation, wanted = explanation.replicas): void {
  const { subject, qosClass, scoring, notes, nodes, capacity } = explanation;
  const { paint } = out;
  const [eligible, excluded] = partition(nodes, (node) => node.eligible);
  const [fitting, rejected] = partition(eligible, (node) => node.fits && node.admitted);
  out.wrapped(
    `${subject} (${qosClass}) fits ${fitting.length} of ${count(nodes.length, 'node')}; scoring: ${scoring}`,
    '',
    paint.bold,
  );
  if (wanted !== undefined && wanted > 1 && capacity < wanted)
    out.wrapped(
      `Only ${capacity} of ${wanted} replicas fit together, beside the pods that run now.`,
      '',
      paint.red,
    );
  else if (capacity > 0) out.wrapped(`There is room for ${count(capacity, 'replica')}.`);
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

/** `wanted` is how many replicas of each must fit, in place of their workload's own number. */
export function printExplanations(out: Sink, subjects: readonly Explanation[], wanted?: number): void {
  for (const [index, subject] of subjects.entries()) {
    if (index > 0) out.line();
    printExplanation(out, subject, wanted);
  }
}
