import { Recorder } from '../engine/recorder.js';
import type { KubeObject } from '../kube/objects.js';
import { ASSUMED_PLATFORM } from '../platform/facts.js';
import { buildOffline } from '../stack/build.js';
import { withDependencies } from '../stack/selection.js';
import type { StackRequest } from './request.js';

/** The objects that a deploy would apply, in apply order. It needs no cluster. */
export function runRender({ spec, named, onEvent }: StackRequest): KubeObject[] {
  const { warn } = new Recorder(onEvent);
  if (!spec.cluster.platform && named.some(({ name }) => name === 'scheduler' || name === 'nfd'))
    warn(ASSUMED_PLATFORM);
  return buildOffline(spec, withDependencies(named, spec, false), warn);
}
