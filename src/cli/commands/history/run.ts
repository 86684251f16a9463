import { history } from '../../../library/history.js';
import { type Call, EXIT } from '../../call.js';
import { printHistory } from '../../views/history.js';

export async function run(call: Call): Promise<number> {
  const report = await history(await call.options());
  const last = report.revisions.at(-1);
  const summary = last ? `revision ${last.revision}, ${last.outcome}` : 'no revisions';
  await call.present(
    report,
    () => report.ok && printHistory(call.terminal.out, report.revisions),
    report.ok ? summary : '',
  );
  return report.ok ? EXIT.done : EXIT.failed;
}
