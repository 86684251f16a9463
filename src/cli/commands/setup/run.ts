import { setup } from '../../../prepare/setup.js';
import type { ValidateReport } from '../../../prepare/validate.js';
import type { Call } from '../../call.js';
import { followChanges, presentChanges } from '../../changes.js';
import { printValidation } from '../../views/validation.js';
import { presentValidation } from '../validate/run.js';

export async function run(call: Call): Promise<number> {
  const onValid = (report: ValidateReport) => {
    // The deploy warns about the cluster itself.
    const warnings = report.warnings.filter(
      ({ area, reason }) => area === 'kubelet' || reason === 'Unchecked',
    );
    if (!call.json) printValidation(call.terminal.out, { ...report, warnings });
    followChanges(call);
  };
  const { validation, deploy } = await setup({ ...(await call.options()), onValid });
  return deploy
    ? presentChanges(call, deploy, { more: { success: true, fixes: [], validation } })
    : presentValidation(call, validation, { objects: [] });
}
