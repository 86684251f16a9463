import { init } from '../../../library/init.js';
import { type Call, EXIT } from '../../call.js';
import { printFindings } from '../../views/init.js';

export async function run(call: Call): Promise<number> {
  const report = await init(await call.options());
  await call.present(report, () => {
    if (report.text === undefined) return;
    call.terminal.out.write(report.text);
    printFindings(call.terminal.err, report);
  });
  return report.ok ? EXIT.done : EXIT.failed;
}
