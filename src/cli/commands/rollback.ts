import { usageError } from '../../base/errors.js';
import { defineCommand } from '../command.js';
import { DEPLOY_FLAGS } from '../flags/common.js';
import { READING } from '../flags/shared.js';
import { CONNECTION } from '../uses.js';

export const rollbackCommand = defineCommand({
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
  emptyReport: { objects: [] },
  load: async () => ({
    ...(await import('../../install/rollback.js')),
    ...(await import('../views/changes.js')),
  }),
  fleet: ({ ROLLBACK_OPTIONS }) => ROLLBACK_OPTIONS,

  async run(call, { rollback, followChanges, presentChanges }) {
    const [word] = call.args;
    if (word !== undefined && !/^\d+$/.test(word))
      throw usageError(`"${word}" is not a revision.`, 'Give its number; "tasd history" lists them.');
    const revision = word === undefined ? undefined : Number(word);
    followChanges(call);
    return presentChanges(call, await rollback({ ...(await call.options()), revision }));
  },
});
