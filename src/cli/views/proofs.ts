import { groupBy } from '../../base/data.js';
import { count, nameNodes } from '../../base/text.js';
import type { NodeProof } from '../../check/probe/probe.js';
import type { Sink } from './terminal.js';

const COLOURS = { aligned: 'green', misaligned: 'red', unproven: 'yellow' } as const;
const MOST_GROUPS = 20;

/** Nodes with the same result are shown together. The nodes that are not aligned come last. */
export function printProofs(out: Sink, nodes: readonly NodeProof[]): void {
  const groups = [...groupBy(nodes, ({ checks, notes }) => JSON.stringify([checks, notes])).values()];
  groups.sort(([a], [b]) => Number(b.outcome === 'aligned') - Number(a.outcome === 'aligned'));
  for (const group of groups.slice(0, MOST_GROUPS)) {
    const [{ name, outcome, zone, cpus, checks, notes }] = group;
    const broken = checks.find(({ ok }) => !ok);
    const where =
      group.length > 1
        ? nameNodes(
            group.map((each) => each.name),
            5,
          )
        : name;
    const proof =
      group.length > 1
        ? 'each probe had its CPUs and memory in one zone'
        : `the probe had CPU ${cpus} and its memory in ${zone}`;
    out.labelled(
      outcome.padEnd(10),
      `${where}: ${broken?.message ?? `${proof}, and the updater published that.`}`,
      out.paint[COLOURS[outcome]],
    );
    if (broken?.hint) out.labelled('fix:'.padStart(10), broken.hint, out.paint.cyan);
    for (const note of notes) out.labelled('note:'.padStart(10), note, out.paint.yellow);
  }
  if (groups.length > MOST_GROUPS)
    out.line(
      `... and ${count(groups.slice(MOST_GROUPS).flat().length, 'node')} more; -o json lists them all.`,
    );
}
