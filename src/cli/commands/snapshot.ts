import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { reuse, selector } from '../flags/common.js';
import { READING } from '../flags/shared.js';
import { CONNECTION, STACK } from '../uses.js';

export const snapshotCommand = defineCommand({
  name: 'snapshot',
  helpGroup: 'Check and explain',
  summary: 'print one file for a ticket, to check with --from',
  details: "It holds no Secret's value and no environment variable.",
  examples: ['snapshot > snapshot.json', 'status --from snapshot.json'],
  flags: [selector, reuse],
  groups: READING,
  uses: [...CONNECTION, ...STACK, 'deploy'],
  load: () => import('../../check/snapshot.js'),

  async run(call, { snapshot }) {
    const { snapshot: file, ...report } = await snapshot(await call.options());
    if (!file) await call.present(report, () => undefined);
    else await call.progress.close().then(() => call.terminal.out.json(file, ''));
    return file ? EXIT.done : EXIT.failed;
  },
});
