import type { Descriptor } from '../../descriptor.js';
import { planning, pool, reuse } from '../../flags/common.js';
import { BUILDING } from '../../flags/shared.js';
import { CONNECTION, STACK } from '../../uses.js';

export const diff: Descriptor = {
  name: 'diff',
  argument: '[component...]',
  helpGroup: 'Install and change',
  summary: 'show what deploy would change',
  details: 'Exits 3 if there are changes. It writes nothing.',
  examples: ['diff -f tasd.yaml', 'diff rte --updater-sync-period 30s'],
  flags: [pool, reuse, ...planning],
  groups: BUILDING,
  takesConfig: true,
  uses: [...CONNECTION, ...STACK, 'deploy'],
  blank: { objects: [] },
  fleet: 'checks',
  saysNo: 'differs',
  body: () => import('./run.js'),
  preloaded: true,
};
