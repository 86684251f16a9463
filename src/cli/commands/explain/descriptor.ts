import type { Descriptor } from '../../descriptor.js';
import { from, pool, selector } from '../../flags/common.js';
import { flag } from '../../flags/flag.js';
import { READING } from '../../flags/shared.js';
import { CONNECTION } from '../../uses.js';

export const explain: Descriptor = {
  name: 'explain',
  argument: '[pod] [name]',
  takesFile: true,
  helpGroup: 'Check and explain',
  summary: 'say where a pod fits, and why not',
  details:
    'Takes Pods or workloads: a file, - for stdin, or KIND/NAME in the cluster. With none of those, -f names the file. Exits 3 if one fits no node, or wants alignment and would not get it.',
  examples: ['explain pod.yaml', 'explain deploy db -n prod --count 3'],
  flags: [
    flag('-n, --namespace NAME', '', 'the namespace of KIND/NAME'),
    flag('--count N', '', 'exit 3 unless this many replicas fit together'),
    selector,
    pool,
    from,
  ],
  groups: READING,
  uses: [
    ...CONNECTION,
    'pools',
    'cluster.platform',
    'scheduler.scoring',
    'scheduler.profileName',
    'scheduler.image',
  ],
  blank: { nodes: [] },
  body: () => import('./run.js'),
};
