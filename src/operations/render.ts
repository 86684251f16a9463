import type { KubeObject } from '../kube/objects.js';
import { ASSUMED_PLATFORM, offlineFacts } from '../platform/facts.js';
import { buildStack } from '../stack/build.js';
import { scopeExtras } from '../stack/customise/extras.js';
import { readRequest, type StackOptions } from './request.js';
import { recorderFor } from './session.js';

/** The objects that a deploy would apply, in apply order. It needs no cluster. */
export async function render(options: StackOptions = {}): Promise<KubeObject[]> {
  const recorder = recorderFor(options);
  const { config, components, extras } = await readRequest(options, recorder);
  const facts = offlineFacts(config);
  if (
    !config.cluster.platform &&
    components.some((component) => component === 'scheduler' || component === 'nfd')
  ) {
    recorder.warn(ASSUMED_PLATFORM);
  }
  return buildStack(components, { config, facts, warn: recorder.warn }, scopeExtras(extras, config)).map(
    ({ object }) => object,
  );
}
