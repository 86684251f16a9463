import { runExplain } from '../../operations/explain.js';
import { printExplanation } from '../../output/explanation.js';
import { type Call, EXIT } from '../call.js';

export async function run(call: Call): Promise<number> {
  const [pod = ''] = call.args;
  const report = await runExplain(await call.request(), {
    pod,
    namespace: call.text('namespace'),
    selector: call.text('selector'),
    from: call.text('from'),
  });
  const answered = report.errors.length === 0;
  await call.present(report, () => answered && printExplanation(call.terminal.out, report));
  return !answered ? EXIT.failed : report.ok ? EXIT.done : EXIT.no;
}
