import { partition } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { count, nameSome, sentence } from '../../base/text.js';
import type { Explanation } from '../../check/explain/explanation.js';
import type { NodeExplanation } from '../../numa/explanation.js';
import type { Sink } from './terminal.js';

const MOST_GROUPS = 8;

/** Merges the zones that have the same text into one line. */
function byZones(lines: readonly (readonly [zone: string, text: string])[]): string[] {
  return [...groupBy(lines, ([, text]) => text)].map(
    ([text, group]) =>
      `${nameSome(
        group.map(([zone]) => zone),
        4,
      )}: ${text}`,
  );
}

/**
 * The lines below a node's verdict. The deciding reason comes first: the kubelet's reason if the scheduler plugin lets
 * the pod through, and else the plugin's reason.
 */
function details(
  { fits, admitted, aligned, zones, nearest, notes }: NodeExplanation,
  common: readonly string[],
): string[] {
  const lacks = byZones(
    zones.flatMap((zone) => zone.lacks.map(({ message }) => [zone.name, message] as const)),
  );
  const placed = zones
    .filter(({ containers }) => containers.length > 0 && (!fits || aligned))
    .map(
      ({ name, containers }) =>
        `${name}: ${fits && admitted ? 'takes' : 'is first given'} ${containers.join(', ')}`,
    );
  const smaller = (nearest ?? []).map(({ container, requests }) => {
    const amounts = Object.entries(requests).map((pair) => pair.join(' '));
    return `would fit: ${container ? `container ${container}` : 'the pod'} with ${amounts.join(', ')}`;
  });
  const own = notes.filter((note) => !common.includes(note)).map((note) => `note: ${note}`);
  return [...lacks, ...placed, ...smaller, ...own];
}

function verdict(
  { fits, admitted, aligned, certain, reason, score }: NodeExplanation,
  wantsAlignment: boolean,
): string {
  if (!fits) return reason;
  const doubt = certain ? '' : ' (not certain)';
  if (!admitted) return `passes the scheduler, but not the kubelet${doubt}`;
  if (wantsAlignment && !aligned) return `fits, but is not aligned${doubt}`;
  return `fits${score === undefined ? '' : `, score ${score}`}${doubt}`;
}

function printHeadline(
  out: Sink,
  explanation: Explanation,
  fitting: readonly NodeExplanation[],
  wanted = 1,
): void {
  const { subject, qosClass, scoring, nodes, refused, wantsAlignment } = explanation;
  const { paint } = out;
  if (refused) {
    out.wrapped(
      `The kubelet of ${refused.node} refused ${subject} with ${refused.reason}: ${sentence(refused.message)}`,
      '',
      paint.red,
    );
    out.wrapped('A refused pod never starts, so delete it. What follows is about a new pod like it.\n');
  }
  const aligned = fitting.filter((node) => node.aligned).length;
  const alignment = wantsAlignment && aligned < fitting.length ? `, aligned on ${aligned || 'none'}` : '';
  out.wrapped(
    `${subject} (${qosClass}) fits ${fitting.length} of ${count(nodes.length, 'node')}${alignment}; scoring: ${scoring}`,
    '',
    paint.bold,
  );
  const room = wantsAlignment ? explanation.alignedCapacity : explanation.capacity;
  const how = room < explanation.capacity ? 'aligned ' : '';
  if (wanted > 1 && room < wanted)
    out.wrapped(
      `Only ${room} of ${wanted} ${how}replicas fit together, beside the pods that run now.`,
      '',
      paint.red,
    );
  else if (room > 0) out.wrapped(`There is room for ${count(room, `${how}replica`)}.`);
}

/**
 * Prints a line for each cause that excludes nodes. The zones of those nodes make no difference, so they are left out.
 */
function printExcluded(out: Sink, nodes: readonly NodeExplanation[]): void {
  const causeOf = ({ notes: [cause = ''] }: NodeExplanation) => cause;
  const groups = [...groupBy(nodes, (node) => causeOf(node).replace(/^Other pods request \S+/, '')).values()];
  if (groups.length > 0) out.line();
  for (const group of groups.slice(0, MOST_GROUPS))
    out.wrapped(
      `${nameSome(
        group.map(({ name }) => name),
        4,
      )}: excluded. ${causeOf(group[0])}`,
      '',
      out.paint.yellow,
    );
  printRest(out, groups);
}

function printRest(out: Sink, groups: readonly (readonly NodeExplanation[])[]): void {
  const rest = groups.slice(MOST_GROUPS).flat();
  if (rest.length > 0)
    out.line(`\n... and ${count(rest.length, 'node')} more like these; -o json lists them all.`);
}

/** Nodes with the same explanation are shown together. The nodes where the pod fits come first, best score first. */
function printExplanation(out: Sink, explanation: Explanation, wanted = explanation.replicas): void {
  const { notes, nodes, wantsAlignment } = explanation;
  const { paint } = out;
  const [eligible, excluded] = partition(nodes, (node) => node.eligible);
  const [fitting, rejected] = partition(eligible, (node) => node.fits && node.admitted);
  printHeadline(out, explanation, fitting, wanted);
  for (const note of notes) out.labelled('note:', note, paint.yellow);
  fitting.sort((a, b) => (b.score ?? 0) - (a.score ?? 0));
  const printSection = (section: readonly NodeExplanation[], style: (text: string) => string) => {
    const groups = [
      ...groupBy(section, (node) =>
        [verdict(node, wantsAlignment), ...details(node, notes)].join('\n'),
      ).values(),
    ];
    for (const group of groups.slice(0, MOST_GROUPS)) {
      out.line();
      out.wrapped(
        `${nameSome(
          group.map(({ name }) => name),
          4,
        )}: ${verdict(group[0], wantsAlignment)}`,
        '',
        style,
      );
      for (const line of details(group[0], notes)) out.labelled(' ', line);
    }
    printRest(out, groups);
  };
  const [good, unaligned] = partition(fitting, (node) => node.aligned || !wantsAlignment);
  printSection(good, paint.green);
  printSection(unaligned, paint.yellow);
  printSection(rejected, paint.red);
  printExcluded(out, excluded);
}

/** `wanted` is how many replicas of each workload must fit. It overrides the workload's own number of replicas. */
export function printExplanations(out: Sink, subjects: readonly Explanation[], wanted?: number): void {
  for (const [index, subject] of subjects.entries()) {
    if (index > 0) out.line();
    printExplanation(out, subject, wanted);
  }
}
