import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { dryRun, pool, selector } from '../flags/common.js';
import { flag } from '../flags/flag.js';
import { READING } from '../flags/shared.js';
import { CONNECTION } from '../uses.js';

export const maintainCommand = defineCommand({
  name: 'maintain',
  argument: '[node...]',
  helpGroup: 'Prepare the nodes',
  summary: 'drain, reconfigure, verify and return nodes',
  details:
    'The command of --exec gets TASD_NODE, TASD_NODE_ADDRESS and TASD_KUBELET_CONFIG. Without it, tasd prints the steps and exits 3; a rerun goes on. --wait-timeout bounds the verifying of each node.',
  examples: ['maintain worker-0', 'maintain -l pool=numa --exec ./align.sh', 'maintain worker-0 --abort'],
  flags: [
    selector,
    pool,
    flag('--exec COMMAND', '', 'reconfigures one node; run by the shell on this machine'),
    flag('--max-unavailable N', '', 'nodes at a time, or a percentage (default 1)'),
    flag('--grace-period SECONDS', '', "for evicted pods (default: each pod's own)"),
    flag('--drain-timeout TIME', '', 'for each node; 0 for none (default 15m)'),
    flag('--no-ignore-daemonsets', '', 'stop if a DaemonSet has a pod on the node'),
    flag('--delete-emptydir-data', '', 'evict pods with emptyDir volumes, whose data is lost'),
    flag('--force', '', 'evict pods that have no controller'),
    flag('--always', '', 'do not skip nodes that pass validate'),
    flag('--abort', '', 'uncordon the nodes and clear their records'),
    dryRun,
  ],
  groups: READING,
  uses: [
    ...CONNECTION,
    'wait.interval',
    'pools',
    'cluster.distribution',
    'kubelet.dir',
    'kubelet.configPath',
    'kubelet.policySource',
  ],
  writes: true,
  emptyReport: { nodes: [] },
  load: async () => ({
    ...(await import('../../prepare/maintain.js')),
    ...(await import('../views/maintenance.js')),
  }),

  async run(call, { maintain, printMaintenance }) {
    const dryRun = call.has('dry-run');
    // As in kubectl drain, -1 means each pod's own grace period.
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
  },
});
