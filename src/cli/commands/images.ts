import { imageOf } from '../../components/parts/images.js';
import { ASSUMED_PLATFORM, offlineFacts } from '../../platform/facts.js';
import { configuredUpdater } from '../../stack/build.js';
import { type Call, EXIT } from '../call.js';

export async function run(call: Call): Promise<number> {
  const { out } = call.terminal;
  const config = await call.config();
  const { platform } = offlineFacts(config);
  const warn = (message: string) => {
    call.progress.show({ type: 'warning', message });
  };
  if (!config.cluster.platform && !config.scheduler.image) warn(ASSUMED_PLATFORM);
  const [scheduler, updater] = [
    imageOf(config, 'scheduler', platform.minor, warn),
    imageOf(config, configuredUpdater(config), platform.minor, warn),
  ];
  // These are the predecessor's formats. Its controller is not part of the stack.
  if (call.json)
    out.json(
      call.has('raw')
        ? [scheduler, updater]
        : { topology_updater: updater, scheduler_plugin: scheduler, scheduler_controller: '' },
    );
  else if (call.has('raw')) out.line(`${scheduler}\n${updater}`);
  else out.line(`TAS_SCHEDULER_PLUGIN_IMAGE=${scheduler}\nTAS_RESOURCE_EXPORTER_IMAGE=${updater}`);
  return EXIT.done;
}
