import type { Descriptor } from '../../descriptor.js';
import { pool, reuse } from '../../flags/common.js';
import { flag } from '../../flags/flag.js';
import { BUILDING } from '../../flags/shared.js';
import { STACK } from '../../uses.js';

export const render: Descriptor = {
  name: 'render',
  knownAs: ['template'],
  argument: '[component...]',
  helpGroup: 'Hand over to other tools',
  summary: 'print the manifests, with no cluster',
  examples: [
    'render rte',
    'render -P kubernetes:v1.33 --output-dir stack',
    'render -f tasd.yaml --helm-chart chart',
  ],
  flags: [
    reuse,
    flag('--show-secrets', '', "with --reuse-config, print the stored Secrets' values"),
    pool,
    flag('--helm-chart DIR', '', 'write a Helm chart'),
    flag('--output-dir DIR', '', 'write one file an object, and a kustomization.yaml'),
  ],
  groups: BUILDING,
  takesConfig: true,
  uses: STACK,
  format: 'yaml',
  body: () => import('./run.js'),
};
