import { uniq } from 'es-toolkit';
import { nameSome } from '../../base/text.js';
import { runStatus } from '../../operations/status.js';
import { printStatus } from '../../output/status.js';
import { type Call, EXIT } from '../call.js';

export async function run(call: Call): Promise<number> {
  const report = await runStatus(await call.request(), { pools: call.list('pool') });
  const reasons = uniq([...report.errors, ...report.findings].map(({ reason }) => reason));
  await call.present(report, () => printStatus(call.terminal.out, report), nameSome(reasons, 3) || 'healthy');
  if (report.findings.some(({ severity }) => severity === 'error')) return EXIT.no;
  return report.ok ? EXIT.done : EXIT.failed;
}
