import { defineCommand } from '../command.js';
import { allowReboot, allowStranded, deleteData, dryRun, pool } from '../flags/common.js';
import { flag } from '../flags/flag.js';
import { READING } from '../flags/shared.js';
import { CONNECTION } from '../uses.js';

export const removeCommand = defineCommand({
  name: 'remove',
  knownAs: ['uninstall', 'delete'],
  argument: '[component...]',
  helpGroup: 'Install and change',
  summary: 'delete what tasd owns',
  details: `The default is all that tasd installed. It needs none of the flags that deploy had.`,
  examples: ['remove nfd', 'remove --wait', 'remove --dry-run', 'remove --orphan'],
  flags: [
    dryRun,
    pool,
    flag('--orphan', '', 'give the objects up, and leave them running'),
    deleteData,
    allowStranded,
    flag('--keep-topology', 'remove.keepTopology', 'keep the NodeResourceTopology objects and their CRD'),
    flag('--force', 'remove.force', 'delete the CRD even though it is in use'),
    flag(
      '--adopt',
      'remove.adopt',
      'also remove an install by kubectl or by k8stopologyawareschedwg/deployer',
    ),
    allowReboot('remove'),
  ],
  groups: ['Waiting', ...READING],
  uses: [
    ...CONNECTION,
    'wait.enabled',
    'wait.interval',
    'remove',
    'components',
    'pools',
    'updater.type',
    '--node-selector',
  ],
  writes: true,
  emptyReport: { objects: [] },
  preloaded: true,
  load: async () => ({
    ...(await import('../../install/remove.js')),
    ...(await import('../views/changes.js')),
  }),
  fleet: ({ REMOVE_OPTIONS }) => REMOVE_OPTIONS,

  async run(call, { remove, followChanges, presentChanges }) {
    const nodeSelector = call.wasGiven('node-selector') ? (await call.config()).rte.nodeSelector : undefined;
    followChanges(call);
    const report = await remove({ ...(await call.options()), nodeSelector, orphan: call.has('orphan') });
    return presentChanges(call, report, { onlyDeletes: true });
  },
});
