import { countBy } from 'es-toolkit';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { pool, selector } from '../flags/common.js';
import { flag } from '../flags/flag.js';
import { READING } from '../flags/shared.js';
import { CONNECTION } from '../uses.js';

export const verifyCommand = defineCommand({
  name: 'verify',
  argument: '[node...]',
  helpGroup: 'Check and explain',
  summary: 'prove with probe pods that pods get aligned',
  details:
    'By default it tries one node of each pool and kubelet policy. Exits 3 if a node is misaligned, and 1 if one is unproven. --wait-timeout bounds each probe.',
  examples: ['verify', 'verify worker-0', 'verify --all'],
  flags: [
    selector,
    pool,
    flag('--all', '', 'try every node that has an updater'),
    flag('--probe-image IMAGE', '', 'an image with sh, grep and sleep'),
    flag('-n, --namespace NAME', '', "where the probes run (default: the scheduler's)"),
  ],
  groups: READING,
  uses: [...CONNECTION, 'wait.interval', 'images.registry', 'images.pullSecrets', 'scheduler.profileName'],
  writes: true,
  emptyReport: { nodes: [] },
  negativeOutcome: 'unaligned',
  load: async () => ({ ...(await import('../../check/verify.js')), ...(await import('../views/proofs.js')) }),
  fleet: ({ VERIFY_OPTIONS }) => VERIFY_OPTIONS,

  async run(call, { verify, printProofs }) {
    const report = await verify({
      ...(await call.options()),
      nodes: call.names,
      all: call.has('all'),
      probeImage: call.text('probe-image'),
      namespace: call.text('namespace'),
    });
    const outcomes = countBy(report.nodes, ({ outcome }) => outcome);
    await call.present(
      report,
      () => printProofs(call.terminal.out, report.nodes),
      Object.entries(outcomes)
        .map(([outcome, n]) => `${n} ${outcome}`)
        .join(', '),
    );
    return 'misaligned' in outcomes ? EXIT.no : report.ok ? EXIT.done : EXIT.failed;
  },
});
