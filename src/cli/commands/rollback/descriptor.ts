import type { Descriptor } from '../../descriptor.js';
import { DEPLOY_FLAGS } from '../../flags/common.js';
import { READING } from '../../flags/shared.js';
import { CONNECTION } from '../../uses.js';

export const rollback: Descriptor = {
  name: 'rollback',
  argument: '[revision]',
  helpGroup: 'Install and change',
  summary: 'return to an earlier revision',
  details:
    'The default is the good one before the current. It runs like a deploy of the objects that the revision had. On a fleet, it undoes the last run.',
  examples: ['rollback --wait', 'rollback 3 --dry-run', 'rollback --fleet fleet.yaml --wait'],
  flags: DEPLOY_FLAGS.filter(({ name }) => !/^(pool|reuse-config|reset-config|replace-updater)$/.test(name)),
  groups: ['Waiting', ...READING],
  uses: [...CONNECTION, 'wait', 'deploy'],
  writes: true,
  blank: { objects: [] },
  fleet: 'undoes',
  body: () => import('./run.js'),
};
