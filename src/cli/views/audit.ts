import { compact, sortBy, sum, uniq, upperFirst } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { nameSome } from '../../base/text.js';
import type { AuditReport } from '../../check/audit.js';
import type { WorkloadAudit } from '../../check/audit/verdict.js';
import { type Sink, wrap } from './terminal.js';

/** With more workloads than this, only the workloads that pass `needsRow` are listed. */
const FEW_ROWS = 12;
/** The least width for a row's last cell. With less room, the cell goes on a line below its row. */
const LEAST_ROOM = 24;

/** The last column is wrapped, and the others are as wide as they need. */
function printTable(out: Sink, header: readonly string[], rows: readonly (readonly string[])[]): void {
  const widths = header
    .slice(0, -1)
    .map((title, column) =>
      rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), title.length),
    );
  const start = (row: readonly string[]) =>
    widths.map((width, column) => (row[column] ?? '').padEnd(width)).join('  ');
  out.line([`${start(header)}  ${header.at(-1) ?? ''}`, out.paint.bold]);
  for (const row of rows) {
    const [left, last = ''] = [start(row), row.at(-1)];
    const room = out.columns - left.length - 2;
    if (last.length <= room) out.line(`${left}  ${last}`.trimEnd());
    else if (room >= LEAST_ROOM) out.line(`${left}  ${wrap(last, out.columns, ' '.repeat(left.length + 2))}`);
    else {
      out.line(left.trimEnd());
      if (last) out.wrapped(last, '    ');
    }
  }
}

const titleOf = ({ kind, name }: WorkloadAudit) => `${kind}/${name}`;

/** A workload whose only fault is its scheduler needs no row, since the line with its fix names it. */
const needsRow = ({ findings }: WorkloadAudit) => findings.some(({ reason }) => reason !== 'NotRouted');

/** If the rows are too wide and all have one namespace, that namespace is printed once above the table. */
function printWorkloads(out: Sink, workloads: readonly WorkloadAudit[]): void {
  const header = ['NAMESPACE', 'WORKLOAD', 'PODS', 'STATE', 'WHY'];
  const rows = workloads.map((each) => [
    each.namespace,
    titleOf(each),
    String(each.pods),
    each.state,
    each.findings[0]?.message ?? '',
  ]);
  const [only, other] = uniq(workloads.map(({ namespace }) => namespace));
  const isTight = rows.some((row) => row.slice(0, -1).join('  ').length > out.columns - LEAST_ROOM - 6);
  const skipped = other === undefined && isTight ? 1 : 0;
  if (skipped) out.line(`In the namespace ${only ?? ''}:`);
  printTable(
    out,
    header.slice(skipped),
    rows.map((row) => row.slice(skipped)),
  );
}

export function summaryOfAudit({ counts }: AuditReport): string {
  const states = ['aligned', 'alignable', 'unaligned', 'blocked', 'unknown'] as const;
  const parts = states.filter((state) => counts[state] > 0).map((state) => `${counts[state]} ${state}`);
  return parts.join(', ') || 'no workload asks for alignment';
}

/** Workloads that need the same change share a line. */
function printFixes(out: Sink, workloads: readonly WorkloadAudit[]): void {
  const fixes = workloads.flatMap((workload) =>
    workload.findings
      // The fix for the scheduler is left out if the workload has a more important finding.
      .filter(({ reason }, index) => index === 0 || reason !== 'NotRouted')
      .map(({ hint }) => ({ hint, name: workload.name })),
  );
  if (fixes.length > 0) out.line();
  for (const [hint, same] of groupBy(fixes, (fix) => fix.hint))
    out.labelled('Fix', `${nameSome(uniq(same.map(({ name }) => name)), 3)}: ${hint}`);
}

const EVIDENCE_NOTES = {
  manifests: 'Not checked: whether they fit a zone. For that, add --from or --context.',
  'manifests and zones': 'These states follow from the manifests and the zones, with the nodes empty.',
  specs: "These states follow from the pods' specs. To measure them, add --measure.",
  measurements: 'CPUs and memory were measured. Not measured: the zones of devices.',
};

export function printAudit(out: Sink, report: AuditReport, all: boolean): void {
  const { workloads, counts, basis, errors } = report;
  if (errors.length > 0 && workloads.length === 0) return;
  const listed = all || workloads.length <= FEW_ROWS ? workloads : workloads.filter(needsRow);
  if (listed.length > 0) printWorkloads(out, listed);

  const containers = workloads.flatMap((each) => each.containers ?? []);
  if (containers.length > 0) {
    out.line();
    printTable(
      out,
      ['NODE', 'POD', 'CONTAINER', 'ZONES', 'MEMORY', 'CPUS'],
      sortBy(containers, ['node', ({ cpuZones }) => cpuZones.join()]).map(
        ({ node, pod, name, cpus, cpuZones, memoryZones }) => {
          const numbers = (zones: readonly string[]) => zones.join().replaceAll('node-', '');
          return [node, pod, name, numbers(cpuZones), numbers(memoryZones), cpus];
        },
      ),
    );
  }
  printFixes(out, workloads);

  const isFolded = !all && (counts.shared > 0 || listed.length < workloads.length);
  const isAlone = counts.shared + counts.exempt === sum(Object.values(counts));
  const shared =
    counts.shared > 0
      ? `${counts.shared} ${all || isAlone ? '' : 'more '}${counts.shared === 1 ? 'shares its' : 'share their'} CPUs`
      : '';
  const rest = compact([
    shared,
    counts.exempt > 0 && `${counts.exempt} exempt`,
    isFolded && 'see --all',
  ]).join('; ');
  if (listed.length > 0 || workloads.some(({ findings }) => findings.length > 0)) out.line();
  out.wrapped(
    compact([upperFirst(summaryOfAudit(report)), upperFirst(rest)])
      .map((part) => `${part}.`)
      .join(' '),
  );
  if (workloads.length > 0) out.wrapped(EVIDENCE_NOTES[basis]);
}
