import { usageError } from '../base/errors.js';
import { isForScheduling, type Component } from '../components/registry.js';
import type { Spec } from '../config/spec.js';
import { Recorder } from '../engine/recorder.js';
import { unmasked } from '../history/masking.js';
import { POLICY_HINT } from '../kube/client/discovery.js';
import type { KubeObject } from '../kube/objects.js';
import { FIRST_POLICY_MINOR } from '../kube/routing-policy.js';
import { ASSUMED_PLATFORM, offlineFacts } from '../platform/facts.js';
import { cacheIsOn } from '../settings/scheduler.js';
import { isFor } from '../stack/build.js';
import { nestedPools } from '../stack/guards/pools.js';
import { buildForHandover } from '../stack/handover.js';
import { withDependencies } from '../stack/selection.js';
import type { StackRequest } from './request.js';

const CACHE_ORDER =
  'A caching scheduler never sees a NodeResourceTopology that is created after it starts, and lets any pod onto that node. Start the scheduler after every node has its NodeResourceTopology, and restart it when a node joins.';

/** Without a cluster, only the config's platform can tell whether the API server has the kind that routing needs. */
export function refuseUnroutable(spec: Spec, components: readonly Component[]): void {
  const { minor } = offlineFacts(spec).platform;
  if (minor < FIRST_POLICY_MINOR && components.some(({ name }) => name === 'routing'))
    throw usageError(`Kubernetes 1.${minor} cannot route pods.`, POLICY_HINT);
}

/** The stack's objects for another tool to apply, in apply order. It needs no cluster. */
export function runRender({ spec, named, pools, onEvent, warnings = [] }: StackRequest): KubeObject[] {
  const { warn } = new Recorder(onEvent);
  warnings.forEach(warn);
  if (!spec.cluster.platform && named.some(({ name }) => isForScheduling(name) || name === 'nfd'))
    warn(ASSUMED_PLATFORM);
  if (cacheIsOn(spec.scheduler) && named.some(({ name }) => name === 'scheduler')) warn(CACHE_ORDER);
  nestedPools(spec).forEach(warn);
  const components = withDependencies(named, spec, false);
  refuseUnroutable(spec, components);
  // Whoever applied a mask would overwrite the value, so it is refused.
  return buildForHandover(spec, components, warn)
    .filter((object) => isFor(pools, object))
    .map((object) => unmasked(object, undefined));
}
