import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { READING } from '../flags/shared.js';
import { CONNECTION } from '../uses.js';

export const historyCommand = defineCommand({
  name: 'history',
  helpGroup: 'Install and change',
  summary: 'list the revisions',
  examples: ['history', 'history -o json'],
  groups: READING,
  uses: CONNECTION,
  emptyReport: { revisions: [] },
  load: async () => ({
    ...(await import('../../install/history.js')),
    ...(await import('../views/history.js')),
  }),
  fleet: ({ HISTORY_OPTIONS }) => HISTORY_OPTIONS,

  async run(call, { history, printHistory }) {
    const report = await history(await call.options());
    const last = report.revisions.at(-1);
    const summary = last ? `revision ${last.revision}, ${last.outcome}` : 'no revisions';
    await call.present(
      report,
      () => report.ok && printHistory(call.terminal.out, report.revisions),
      report.ok ? summary : '',
    );
    return report.ok ? EXIT.done : EXIT.failed;
  },
});
