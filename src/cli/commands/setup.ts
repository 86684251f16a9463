import type { ValidateReport } from '../../prepare/validate.js';
import { defineCommand } from '../command.js';
import { DEPLOY_FLAGS, selector } from '../flags/common.js';
import { BUILDING } from '../flags/shared.js';
import { DEPLOYING } from '../uses.js';

export const setupCommand = defineCommand({
  name: 'setup',
  argument: '[component...]',
  helpGroup: 'Prepare the nodes',
  summary: 'validate, then deploy if that passed',
  examples: ['setup --wait'],
  flags: [...DEPLOY_FLAGS, selector],
  groups: ['Waiting', ...BUILDING],
  takesConfig: true,
  uses: DEPLOYING,
  writes: true,
  emptyReport: { success: false, fixes: [], objects: [] },
  load: async () => ({
    ...(await import('../../prepare/setup.js')),
    ...(await import('../views/changes.js')),
    ...(await import('../views/validation.js')),
  }),

  async run(call, { setup, followChanges, presentChanges, presentValidation, printValidation }) {
    const onValid = (report: ValidateReport) => {
      // The warnings about the cluster are left out here, since the deploy gives them too.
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
  },
});
