import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { READING } from '../flags/shared.js';
import { CONNECTION } from '../uses.js';

export const initCommand = defineCommand({
  name: 'init',
  helpGroup: 'Prepare the nodes',
  summary: "print a tasd.yaml that suits the cluster's nodes",
  details: 'It writes nothing to the cluster. What it found goes to stderr.',
  examples: ['init > tasd.yaml'],
  flags: [],
  groups: READING,
  uses: [...CONNECTION, 'cluster.distribution'],
  emptyReport: { pools: [], next: [] },
  load: async () => ({ ...(await import('../../prepare/init.js')), ...(await import('../views/init.js')) }),

  async run(call, { init, printFindings }) {
    const report = await init(await call.options());
    await call.present(report, () => {
      if (report.text === undefined) return;
      call.terminal.out.write(report.text);
      printFindings(call.terminal.err, report);
    });
    return report.ok ? EXIT.done : EXIT.failed;
  },
});
