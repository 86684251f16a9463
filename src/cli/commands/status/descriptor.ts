import type { Descriptor } from '../../descriptor.js';
import { from, pool, skipKubelets } from '../../flags/common.js';
import { flag } from '../../flags/flag.js';
import { READING } from '../../flags/shared.js';
import { CONNECTION } from '../../uses.js';

export const status: Descriptor = {
  name: 'status',
  helpGroup: 'Check and explain',
  summary: 'say whether the installed stack works',
  details: 'Exits 3 if it does not, or if nothing is installed.',
  examples: ['status', 'status --wait', 'status -o prometheus', 'status --serve :9090 --skip-kubelets'],
  flags: [
    pool,
    from,
    skipKubelets,
    flag('--serve ADDRESS', '', 'serve metrics there, such as :9090, checking every 30s or --wait-interval', {
      single: true,
    }),
  ],
  groups: ['Waiting', ...READING],
  uses: [...CONNECTION, 'wait.enabled', 'wait.interval'],
  otherFormat: 'prometheus',
  blank: { components: [], findings: [] },
  fleet: 'checks',
  saysNo: 'broken',
  body: () => import('./run.js'),
  preloaded: true,
};
