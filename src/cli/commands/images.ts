import { uniq } from 'es-toolkit';
import { imageOf } from '../../components/parts/images.js';
import { sitesOf } from '../../config/pools.js';
import { PROBE_IMAGE } from '../../health/probe/pod.js';
import { ASSUMED_PLATFORM, offlineFacts } from '../../platform/facts.js';
import { configuredUpdaters, selectComponents } from '../../stack/selection.js';
import { type Call, EXIT } from '../call.js';

export async function run(call: Call): Promise<number> {
  const { out } = call.terminal;
  const { spec, named, pools, warnings = [] } = await call.selection();
  call.warn(warnings);
  const { platform } = offlineFacts(spec);
  const warn = (message: string) => {
    call.progress.show({ type: 'warning', message });
  };
  if (call.has('probe')) {
    const image = imageOf(PROBE_IMAGE, undefined, spec.images, platform.minor, warn);
    if (call.json) out.json([image]);
    else out.line(image);
    return EXIT.done;
  }
  if (!spec.cluster.platform && !spec.scheduler.image) warn(ASSUMED_PLATFORM);
  const updaters = named.some((each) => each.updater)
    ? named.filter((each) => each.updater)
    : configuredUpdaters(spec);
  const components = selectComponents(['scheduler', 'topology-updater'], {
    all: [],
    'topology-updater': updaters,
  });
  const images = uniq(
    components.flatMap((component) =>
      sitesOf(spec, component, pools).map(({ settings }) =>
        imageOf(component.image, settings.image, spec.images, platform.minor, warn),
      ),
    ),
  );
  const [scheduler = '', updater = ''] = [images.pop(), ...images];
  // These are the predecessor's formats. Its controller is not part of the stack.
  if (call.json)
    out.json(
      call.has('raw')
        ? [scheduler, ...images]
        : { topology_updater: updater, scheduler_plugin: scheduler, scheduler_controller: '' },
    );
  else if (call.has('raw')) out.line([scheduler, ...images].join('\n'));
  else out.line(`TAS_SCHEDULER_PLUGIN_IMAGE=${scheduler}\nTAS_RESOURCE_EXPORTER_IMAGE=${updater}`);
  return EXIT.done;
}
