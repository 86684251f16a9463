import { count } from '../../../base/text.js';
import { validate } from '../../../library/validate.js';
import type { ValidateReport } from '../../../prepare/validate.js';
import { pathsIn } from '../../../stack/config/load.js';
import { type Call, EXIT } from '../../call.js';
import { printValidation } from '../../views/validation.js';

/** `more` joins the JSON. */
export async function presentValidation(
  call: Call,
  report: ValidateReport,
  more: object = {},
): Promise<number> {
  await call.progress.close();
  const offline = call.has('offline');
  const checked = offline ? 'only the config' : count(report.checked, 'kubelet');
  call.conclude({ ...report, ...more }, `${checked} checked, ${count(report.errors.length, 'error')}`);
  if (!call.json) printValidation(call.terminal.out, report, offline ? 'The config is valid.' : undefined);
  return !report.complete ? EXIT.failed : report.ok ? EXIT.done : EXIT.no;
}

export async function run(call: Call): Promise<number> {
  const from = call.each('from');
  if (from !== undefined && pathsIn(await call.layers()).some((path) => !path.startsWith('cluster.')))
    call.warn([
      'With --from, the config that took the snapshot chooses the nodes, and is the one checked as a deploy.',
    ]);
  const report = await validate({
    ...(await call.options()),
    offline: call.has('offline'),
    kubeletConfig: call.each('kubelet-config'),
  });
  return presentValidation(call, report);
}
