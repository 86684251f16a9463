import { usageError } from '../../../base/errors.js';
import { parseReference } from '../../../check/explain/pod-source.js';
import { explain } from '../../../library/explain.js';
import { type Call, EXIT } from '../../call.js';
import { printExplanations } from '../../views/explanation.js';

export async function run(call: Call): Promise<number> {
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
}
