import { count } from '../../base/text.js';
import { runValidate, type ValidateReport } from '../../operations/validate.js';
import { printValidation } from '../../output/validation.js';
import { type Call, EXIT } from '../call.js';

export async function check(call: Call, deploys = false): Promise<ValidateReport> {
  const choice = {
    selector: call.text('selector'),
    pools: call.list('pool'),
    from: call.text('from'),
    kubeletConfig: call.each('kubelet-config'),
  };
  const request = await call.stackRequest();
  if (choice.from !== undefined && request.provenance.paths.some((path) => !path.startsWith('cluster.')))
    call.warn([
      'With --from, the config that took the snapshot chooses the nodes, and is the one checked as a deploy.',
    ]);
  return runValidate(request, choice, deploys);
}

export async function conclude(call: Call, report: ValidateReport, more: object = {}): Promise<number> {
  await call.progress.close();
  call.conclude(
    { ok: report.success, ...report, ...more },
    `${count(report.checked, 'kubelet')} checked, ${count(report.errors.length, 'error')}`,
  );
  if (!call.json) printValidation(call.terminal.out, report);
  return !report.complete ? EXIT.failed : report.success ? EXIT.done : EXIT.no;
}

export async function run(call: Call): Promise<number> {
  return conclude(call, await check(call));
}
