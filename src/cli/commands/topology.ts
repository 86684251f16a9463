import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { from, pool, selector } from '../flags/common.js';
import { flag } from '../flags/flag.js';
import { READING } from '../flags/shared.js';
import { CONNECTION } from '../uses.js';

export const topologyCommand = defineCommand({
  name: 'topology',
  argument: '[node...]',
  helpGroup: 'Check and explain',
  summary: "draw each node's NUMA zones",
  examples: ['topology', 'topology worker-0', 'topology --from snapshot.json'],
  flags: [selector, pool, from, flag('--all', '', 'draw every node, however many there are')],
  groups: READING,
  uses: [...CONNECTION, 'pools'],
  emptyReport: { nodes: [] },
  load: async () => ({
    ...(await import('../../check/topology.js')),
    ...(await import('../views/topology.js')),
  }),

  async run(call, { topology, printTopology }) {
    const report = await topology({ ...(await call.options()), nodes: call.names });
    await call.present(report, () =>
      printTopology(call.terminal.out, report.nodes, call.has('all') || call.args.length > 0),
    );
    return report.ok ? EXIT.done : EXIT.failed;
  },
});
