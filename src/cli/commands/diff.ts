import { defineCommand } from '../command.js';
import { planning, pool, reuse } from '../flags/common.js';
import { BUILDING } from '../flags/shared.js';
import { CONNECTION, STACK } from '../uses.js';

export const diffCommand = defineCommand({
  name: 'diff',
  argument: '[component...]',
  helpGroup: 'Install and change',
  summary: 'show what deploy would change',
  details: 'Exits 3 if there are changes. It writes nothing.',
  examples: ['diff -f tasd.yaml', 'diff rte --updater-sync-period 30s'],
  flags: [pool, reuse, ...planning],
  groups: BUILDING,
  takesConfig: true,
  uses: [...CONNECTION, ...STACK, 'deploy'],
  emptyReport: { objects: [] },
  negativeOutcome: 'differs',
  preloaded: true,
  load: async () => ({
    ...(await import('../../install/diff.js')),
    ...(await import('../views/changes.js')),
  }),
  fleet: ({ DIFF_OPTIONS }) => DIFF_OPTIONS,

  async run(call, { diff, presentDiff }) {
    return presentDiff(call, await diff(await call.options()));
  },
});
