import { uniq } from 'es-toolkit';
import { Recorder } from '../kube/recorder.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { STACK, type StackOptions } from '../stack/command/options.js';
import { imageOf } from '../stack/components/parts/images.js';
import { type Component, COMPONENTS } from '../stack/components/registry.js';
import { resolvePools } from '../stack/config/pools.js';
import { ASSUMED_PLATFORM, offlineFacts } from '../stack/platform/facts.js';
import { PROBE_IMAGE } from '../stack/probes.js';
import { configuredUpdaters } from '../stack/selection.js';
import { readSelection } from './stack-request.js';

export interface Images {
  readonly scheduler: string;
  /** The updater images of all pools, each listed once. */
  readonly updaters: readonly string[];
  /** The image of the probe pods. Only `verify` and `audit --measure` need it. */
  readonly probe: string;
}

export const IMAGES_OPTIONS = optionsSchema<StackOptions>('images')(STACK);

/** The images that a deploy would use. It needs no cluster. */
export async function images(options: StackOptions = {}): Promise<Images> {
  options = checkOptions(IMAGES_OPTIONS, options);
  const { spec, named, pools, onEvent, warnings = [] } = await readSelection(options);
  const { warn } = new Recorder(onEvent);
  warnings.forEach(warn);
  const { minor } = offlineFacts(spec).platform;
  if (!spec.cluster.platform && !spec.scheduler.image) warn(ASSUMED_PLATFORM);
  const imagesOf = (components: readonly Component[]) =>
    uniq(
      components.flatMap((component) =>
        resolvePools(spec, component, pools).map(({ settings }) =>
          imageOf(component.image, settings.image, spec.images, minor, warn),
        ),
      ),
    );
  const chosen = named.filter(({ updater }) => updater);
  const updaters = imagesOf(chosen.length > 0 ? chosen : configuredUpdaters(spec));
  const [scheduler = ''] = imagesOf(COMPONENTS.filter(({ name }) => name === 'scheduler'));
  return {
    scheduler,
    updaters,
    probe: imageOf(PROBE_IMAGE, undefined, { ...spec.images, digests: false }, minor, warn),
  };
}
