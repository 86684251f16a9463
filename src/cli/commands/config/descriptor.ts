import type { Descriptor } from '../../descriptor.js';
import { DEPLOY_FLAGS } from '../../flags/common.js';
import { flag } from '../../flags/flag.js';
import { BUILDING } from '../../flags/shared.js';
import { CONNECTION, DEPLOYING } from '../../uses.js';

export const config: Descriptor = {
  name: 'config',
  argument: '<print|schema|get> [component]',
  choices: ['print', 'schema', 'get'],
  helpGroup: 'Hand over to other tools',
  summary: 'print the effective config, its JSON Schema, or the installed config',
  examples: ['config print --updater-type nfd > tasd.yaml', 'config schema', 'config get > tasd.yaml'],
  flags: [
    flag('--revision N', '', "get: that revision's config"),
    flag('--show-secrets', '', "get: print Secrets' values"),
    ...DEPLOY_FLAGS.filter(({ sets }) => sets),
  ],
  groups: ['Waiting', ...BUILDING],
  takesConfig: true,
  uses: ([verb]) => (verb === 'get' ? CONNECTION : [...DEPLOYING, 'remove']),
  format: 'yaml',
  body: () => import('./run.js'),
};
