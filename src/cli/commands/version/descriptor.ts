import type { Descriptor } from '../../descriptor.js';
import { flag } from '../../flags/flag.js';

export const version: Descriptor = {
  name: 'version',
  helpGroup: 'Other',
  summary: "print tasd's version",
  examples: ['version --full'],
  flags: [flag('--full', '', 'the version and the commit'), flag('--hash', '', 'the commit')],
  groups: [],
  uses: [],
  body: () => import('./run.js'),
};
