import { Recorder } from '../engine/recorder.js';
import { unmasked } from '../history/masking.js';
import type { KubeObject } from '../kube/objects.js';
import { ASSUMED_PLATFORM } from '../platform/facts.js';
import { buildOffline } from '../stack/build.js';
import { withDependencies } from '../stack/selection.js';
import type { StackRequest } from './request.js';

/** The objects that a deploy would apply, in apply order. It needs no cluster. */
export function runRender({ spec, named, onEvent, warnings = [] }: StackRequest): KubeObject[] {
  const { warn } = new Recorder(onEvent);
  warnings.forEach(warn);
  if (!spec.cluster.platform && named.some(({ name }) => name === 'scheduler' || name === 'nfd'))
    warn(ASSUMED_PLATFORM);
  // Whoever applied a mask would overwrite the value, so it is refused.
  return buildOffline(spec, withDependencies(named, spec, false), warn).map((object) =>
    unmasked(object, undefined),
  );
}
