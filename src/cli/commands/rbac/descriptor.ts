import type { Descriptor } from '../../descriptor.js';
import { reuse, skipKubelets } from '../../flags/common.js';
import { flag } from '../../flags/flag.js';
import { BUILDING } from '../../flags/shared.js';
import { STACK } from '../../uses.js';

export const rbac: Descriptor = {
  name: 'rbac',
  argument: '<command...>',
  helpGroup: 'Hand over to other tools',
  summary: 'print the rights that commands need',
  examples: ['rbac deploy remove -f tasd.yaml', 'rbac status --skip-kubelets --service-account ops/tasd'],
  flags: [
    flag('--service-account NAMESPACE/NAME', '', 'also print bindings for this account'),
    skipKubelets,
    flag('--orphan', '', 'the rights for remove --orphan'),
    flag('--take-ownership', '', 'the rights for deploy --adopt --take-ownership'),
    reuse,
  ],
  groups: BUILDING,
  takesConfig: true,
  uses: [...STACK, 'wait', 'deploy', 'remove'],
  format: 'yaml',
  body: () => import('./run.js'),
};
