import { maintain } from '../../../library/maintain.js';
import { type Call, EXIT } from '../../call.js';
import { printMaintenance } from '../../views/maintenance.js';

export async function run(call: Call): Promise<number> {
  const dryRun = call.has('dry-run');
  // kubectl drain takes -1 for each pod's own grace period, and people carry that over.
  const grace = call.text('grace-period')?.replace(/s$/, '');
  const report = await maintain({
    ...(await call.options()),
    nodes: call.names,
    exec: call.text('exec'),
    maxUnavailable: call.text('max-unavailable'),
    gracePeriod: grace === '-1' ? undefined : call.integer('grace-period', grace),
    drainTimeout: call.text('drain-timeout'),
    ignoreDaemonSets: call.has('ignore-daemonsets', true),
    deleteEmptyDirData: call.has('delete-emptydir-data'),
    force: call.has('force'),
    always: call.has('always'),
    abort: call.has('abort'),
  });
  await call.present(report, () => printMaintenance(call.terminal.out, report, dryRun));
  return !report.ok
    ? EXIT.failed
    : report.nodes.some(({ outcome }) => outcome === 'waiting')
      ? EXIT.no
      : EXIT.done;
}
