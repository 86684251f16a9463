import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { pool, reuse } from '../flags/common.js';
import { flag } from '../flags/flag.js';
import { READING } from '../flags/shared.js';
import { EACH_COMPONENT } from '../uses.js';

export const imagesCommand = defineCommand({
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
  load: () => import('../../install/images.js'),

  async run(call, { images }) {
    const { out } = call.terminal;
    const options = await call.options();
    const onlyProbe = call.has('probe');
    const { scheduler, updaters, probe } = await images({
      ...options,
      // With --probe the warnings are dropped, since they are about the stack's images and not the probe's.
      onEvent: (event) => !(onlyProbe && event.type === 'warning') && options.onEvent?.(event),
    });
    const list = onlyProbe ? [probe] : call.has('raw') && [scheduler, ...updaters];
    const [updater = ''] = updaters;
    // These are the formats of k8stopologyawareschedwg/deployer.
    // tasd deploys no scheduler controller, so that key is empty.
    if (call.json)
      out.json(list || { topology_updater: updater, scheduler_plugin: scheduler, scheduler_controller: '' });
    else if (list) out.line(list.join('\n'));
    else out.line(`TAS_SCHEDULER_PLUGIN_IMAGE=${scheduler}\nTAS_RESOURCE_EXPORTER_IMAGE=${updater}`);
    return EXIT.done;
  },
});
