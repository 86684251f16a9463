import { defineCommand } from '../command.js';
import { from, pool, reuse, selector } from '../flags/common.js';
import { flag } from '../flags/flag.js';
import { READING } from '../flags/shared.js';
import { CONNECTION, STACK } from '../uses.js';

export const validateCommand = defineCommand({
  name: 'validate',
  helpGroup: 'Prepare the nodes',
  summary: 'check the cluster and its kubelets',
  details: 'Exits 3 on errors, and 1 if a node could not be read.',
  examples: [
    'validate',
    'validate -l pool=numa',
    'validate --offline --fleet fleet.yaml',
    'validate --kubelet-config config.yaml',
  ],
  flags: [
    selector,
    pool,
    from,
    reuse,
    flag('--offline', '', 'check the config, or a whole fleet, with no cluster'),
    flag(
      '--kubelet-config FILE',
      '',
      'check the kubelet settings in this file or folder, with no cluster; repeat it for drop-ins',
      { repeats: true, single: true },
    ),
  ],
  groups: READING,
  takesConfig: true,
  uses: [...CONNECTION, ...STACK, 'deploy'],
  emptyReport: { success: false, fixes: [] },
  negativeOutcome: 'unfit',
  load: async () => ({
    ...(await import('../../prepare/validate.js')),
    ...(await import('../views/validation.js')),
  }),
  fleet: ({ VALIDATE_OPTIONS }) => VALIDATE_OPTIONS,

  async run(call, { validate, presentValidation }) {
    const from = call.each('from');
    if (from !== undefined && (await call.layers()).paths.some((path) => !path.startsWith('cluster.')))
      call.warn([
        'With --from, the config that took the snapshot chooses the nodes, and is the one checked as a deploy.',
      ]);
    const report = await validate({
      ...(await call.options()),
      kubeletConfig: call.each('kubelet-config'),
    });
    return presentValidation(call, report);
  },
});
