import { runExplain } from '../../operations/explain.js';
import { printExplanations } from '../../output/explanation.js';
import { type Call, EXIT } from '../call.js';

export async function run(call: Call): Promise<number> {
  const [pod = ''] = call.args;
  const report = await runExplain(await call.request(), {
    pod,
    namespace: call.text('namespace'),
    selector: call.text('selector'),
    from: call.text('from'),
    pools: call.list('pool'),
    count: call.integer('count'),
  });
  const answered = report.errors.length === 0;
  await call.present(
    report,
    () => answered && printExplanations(call.terminal.out, report.subjects, call.integer('count')),
  );
  return !answered ? EXIT.failed : report.ok ? EXIT.done : EXIT.no;
}
