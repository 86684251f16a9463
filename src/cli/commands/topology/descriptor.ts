import type { Descriptor } from '../../descriptor.js';
import { from, pool, selector } from '../../flags/common.js';
import { flag } from '../../flags/flag.js';
import { READING } from '../../flags/shared.js';
import { CONNECTION } from '../../uses.js';

export const topology: Descriptor = {
  name: 'topology',
  argument: '[node...]',
  helpGroup: 'Check and explain',
  summary: "draw each node's NUMA zones",
  examples: ['topology', 'topology worker-0', 'topology --from snapshot.json'],
  flags: [selector, pool, from, flag('--all', '', 'draw every node, however many there are')],
  groups: READING,
  uses: [...CONNECTION, 'pools'],
  blank: { nodes: [] },
  body: () => import('./run.js'),
};
