import { defineCommand } from '../command.js';
import { DEPLOY_FLAGS } from '../flags/common.js';
import { BUILDING } from '../flags/shared.js';
import { DEPLOYING } from '../uses.js';

export const deployCommand = defineCommand({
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
  emptyReport: { objects: [] },
  preloaded: true,
  load: async () => ({
    ...(await import('../../install/deploy.js')),
    ...(await import('../views/changes.js')),
  }),
  fleet: ({ DEPLOY_OPTIONS }) => DEPLOY_OPTIONS,

  async run(call, { deploy, followChanges, presentChanges }) {
    followChanges(call);
    return presentChanges(call, await deploy(await call.options()));
  },
});
