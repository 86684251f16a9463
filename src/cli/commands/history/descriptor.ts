import type { Descriptor } from '../../descriptor.js';
import { READING } from '../../flags/shared.js';
import { CONNECTION } from '../../uses.js';

export const history: Descriptor = {
  name: 'history',
  helpGroup: 'Install and change',
  summary: 'list the revisions',
  examples: ['history', 'history -o json'],
  groups: READING,
  uses: CONNECTION,
  blank: { revisions: [] },
  fleet: 'lists',
  body: () => import('./run.js'),
};
