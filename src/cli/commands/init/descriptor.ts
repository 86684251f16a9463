import type { Descriptor } from '../../descriptor.js';
import { READING } from '../../flags/shared.js';
import { CONNECTION } from '../../uses.js';

export const init: Descriptor = {
  name: 'init',
  helpGroup: 'Prepare the nodes',
  summary: "print a tasd.yaml that suits the cluster's nodes",
  details: 'It writes nothing to the cluster. What it found goes to stderr.',
  examples: ['init > tasd.yaml'],
  flags: [],
  groups: READING,
  uses: [...CONNECTION, 'cluster.distribution'],
  blank: { pools: [], next: [] },
  body: () => import('./run.js'),
};
