import { usageError } from '../../base/errors.js';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { from, pool, selector } from '../flags/common.js';
import { flag } from '../flags/flag.js';
import { READING } from '../flags/shared.js';
import { CONNECTION } from '../uses.js';

export const explainCommand = defineCommand({
  name: 'explain',
  argument: '[pod] [name]',
  takesFile: true,
  helpGroup: 'Check and explain',
  summary: 'say where a pod fits, and why not',
  details:
    'Takes Pods or workloads: a file, - for stdin, or KIND/NAME in the cluster. With none of those, -f names the file. Exits 3 if one fits no node, or wants alignment and would not get it.',
  examples: ['explain pod.yaml', 'explain deploy db -n prod --count 3'],
  flags: [
    flag('-n, --namespace NAME', '', 'the namespace of KIND/NAME'),
    flag('--count N', '', 'exit 3 unless this many replicas fit together'),
    selector,
    pool,
    from,
  ],
  groups: READING,
  uses: [
    ...CONNECTION,
    'pools',
    'cluster.platform',
    'scheduler.scoring',
    'scheduler.profileName',
    'scheduler.image',
  ],
  emptyReport: { nodes: [] },
  load: async () => ({
    ...(await import('../../check/explain.js')),
    ...(await import('../../check/explain/pod-source.js')),
    ...(await import('../views/explanation.js')),
  }),

  async run(call, { explain, parseReference, printExplanations }) {
    const pod = call.args.join('/');
    if (!pod) throw usageError("Missing required argument 'pod'.", 'Give a file, - for stdin, or KIND/NAME.');
    if (call.args.length > 1 && !parseReference(pod))
      throw usageError('explain takes one file, or KIND and NAME.', 'Give a folder for several files.');
    const report = await explain({
      ...(await call.options()),
      pod,
      namespace: call.text('namespace'),
      count: call.integer('count'),
    });
    const answered = report.errors.length === 0;
    await call.present(
      report,
      () => answered && printExplanations(call.terminal.out, report.subjects, call.integer('count')),
    );
    return !answered ? EXIT.failed : report.ok ? EXIT.done : EXIT.no;
  },
});
