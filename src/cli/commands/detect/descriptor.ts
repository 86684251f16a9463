import type { Descriptor } from '../../descriptor.js';
import { flag } from '../../flags/flag.js';
import { READING } from '../../flags/shared.js';
import { CONNECTION } from '../../uses.js';

export const detect: Descriptor = {
  name: 'detect',
  helpGroup: 'Other',
  summary: "print the cluster's platform and version",
  examples: ['detect', 'detect --control-plane'],
  flags: [flag('--control-plane', '', 'count the control-plane nodes')],
  groups: READING,
  uses: [...CONNECTION, 'cluster.platform'],
  body: () => import('./run.js'),
};
