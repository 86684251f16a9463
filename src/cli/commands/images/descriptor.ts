import type { Descriptor } from '../../descriptor.js';
import { pool, reuse } from '../../flags/common.js';
import { flag } from '../../flags/flag.js';
import { READING } from '../../flags/shared.js';
import { EACH_COMPONENT } from '../../uses.js';

export const images: Descriptor = {
  name: 'images',
  helpGroup: 'Hand over to other tools',
  summary: 'list the images that deploy would use',
  examples: ['images -r -P kubernetes:v1.33', 'images --sha'],
  flags: [
    reuse,
    pool,
    flag('--probe', '', 'print only the image that verify uses'),
    flag('-r, --raw', '', 'one image a line'),
    flag('-S, --sha', 'images.digests', 'use digests where they are known'),
  ],
  groups: ['Stack', ...READING],
  takesConfig: true,
  uses: [
    'cluster.platform',
    'components',
    'pools',
    'images.registry',
    'images.digests',
    'updater.type',
    `${EACH_COMPONENT}.image`,
  ],
  body: () => import('./run.js'),
};
