import type { Descriptor } from '../../descriptor.js';
import { DEPLOY_FLAGS } from '../../flags/common.js';
import { BUILDING } from '../../flags/shared.js';
import { DEPLOYING } from '../../uses.js';

export const deploy: Descriptor = {
  name: 'deploy',
  knownAs: ['install', 'upgrade', 'apply', 'create'],
  argument: '[component...]',
  helpGroup: 'Install and change',
  summary: 'make the cluster match the config',
  details: `The default, all, is api, the configured updater and the scheduler. Each brings what it needs.`,
  examples: [
    'deploy --wait',
    'deploy rte --wait --node-selector pool=numa',
    'deploy -f tasd.yaml --canary 10%',
  ],
  flags: DEPLOY_FLAGS,
  groups: ['Waiting', ...BUILDING],
  takesConfig: true,
  uses: DEPLOYING,
  writes: true,
  blank: { objects: [] },
  fleet: 'changes',
  body: () => import('./run.js'),
  preloaded: true,
};
