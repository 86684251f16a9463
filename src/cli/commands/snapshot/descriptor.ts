import type { Descriptor } from '../../descriptor.js';
import { reuse, selector } from '../../flags/common.js';
import { READING } from '../../flags/shared.js';
import { CONNECTION, STACK } from '../../uses.js';

export const snapshot: Descriptor = {
  name: 'snapshot',
  helpGroup: 'Check and explain',
  summary: 'print one file for a ticket, to check with --from',
  details: "It holds no Secret's value and no environment variable.",
  examples: ['snapshot > snapshot.json', 'status --from snapshot.json'],
  flags: [selector, reuse],
  groups: READING,
  uses: [...CONNECTION, ...STACK, 'deploy'],
  body: () => import('./run.js'),
};
