import { images } from '../../../library/images.js';
import { type Call, EXIT } from '../../call.js';

export async function run(call: Call): Promise<number> {
  const { out } = call.terminal;
  const options = await call.options();
  const onlyProbe = call.has('probe');
  const { scheduler, updaters, probe } = await images({
    ...options,
    // The warnings are about the other images.
    onEvent: (event) => !(onlyProbe && event.type === 'warning') && options.onEvent?.(event),
  });
  const list = onlyProbe ? [probe] : call.has('raw') && [scheduler, ...updaters];
  const [updater = ''] = updaters;
  // These are the predecessor's formats. Its controller is not part of the stack.
  if (call.json)
    out.json(list || { topology_updater: updater, scheduler_plugin: scheduler, scheduler_controller: '' });
  else if (list) out.line(list.join('\n'));
  else out.line(`TAS_SCHEDULER_PLUGIN_IMAGE=${scheduler}\nTAS_RESOURCE_EXPORTER_IMAGE=${updater}`);
  return EXIT.done;
}
