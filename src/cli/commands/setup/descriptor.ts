import type { Descriptor } from '../../descriptor.js';
import { DEPLOY_FLAGS, selector } from '../../flags/common.js';
import { BUILDING } from '../../flags/shared.js';
import { DEPLOYING } from '../../uses.js';

export const setup: Descriptor = {
  name: 'setup',
  argument: '[component...]',
  helpGroup: 'Prepare the nodes',
  summary: 'validate, then deploy if that passed',
  examples: ['setup --wait'],
  flags: [...DEPLOY_FLAGS, selector],
  groups: ['Waiting', ...BUILDING],
  takesConfig: true,
  uses: DEPLOYING,
  writes: true,
  blank: { success: false, fixes: [], objects: [] },
  body: () => import('./run.js'),
};
