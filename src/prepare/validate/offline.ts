import { usageError } from '../../base/errors.js';
import { known } from '../../base/fact.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { refuseUnroutable } from '../../install/render.js';
import type { StackRequest } from '../../install/stack-request.js';
import { matchesSelector } from '../../kube/placement.js';
import { buildOffline } from '../../stack/build.js';
import { type Component, UPDATERS } from '../../stack/components/registry.js';
import { nestedPools } from '../../stack/config/pool-checks.js';
import { hasPools, settingsOf } from '../../stack/config/pools.js';
import type { Spec } from '../../stack/config/spec.js';
import { offlineFacts } from '../../stack/platform/facts.js';
import { withDependencies } from '../../stack/selection.js';
import type { UpdaterSettings } from '../../stack/settings/component.js';

/**
 * Reports a config without pools that has both RTE and NFD, where one selects every node of the other.
 * It reports nothing if either has a patch, since a patch might give them different nodes.
 */
function secondUpdater(spec: Spec, components: readonly Component[]): Finding[] {
  const [rte, nfd] = UPDATERS.map((updater) => settingsOf(spec, updater)) as [
    UpdaterSettings,
    UpdaterSettings,
  ];
  const covers = (outer: typeof nfd, inner: typeof nfd) =>
    matchesSelector({ matchLabels: outer.nodeSelector }, inner.nodeSelector);
  const hasBoth = !hasPools(spec) && components.filter(({ updater }) => updater).length > 1;
  if (!hasBoth || rte.patches.length + nfd.patches.length > 0 || !(covers(rte, nfd) || covers(nfd, rte)))
    return [];
  const hint = 'Keep one of them, or give each a nodeSelector that excludes the other.';
  return [fault('SecondUpdater', 'rte and nfd select the same nodes.', hint, { subject: 'updater' })];
}

/** Builds every object as a deploy would, with its extras and patches. A mistake in the config is thrown. */
export function checkOffline(request: StackRequest): Finding[] {
  const { spec, named, provenance, warnings = [] } = request;
  // A cluster of a fleet passes this check even without a config file, since its context counts as a setting.
  if (!provenance.fromFile && provenance.paths.length === 0)
    throw usageError('There is no config to check.', 'Give one with -f FILE, or a fleet with --fleet FILE.');
  const components = withDependencies(named, spec, false);
  refuseUnroutable(spec, components);
  const notes = new Set(warnings);
  // An empty list stands in for the nodes. A setting that depends on the nodes is valid, since a deploy can read them.
  const facts = { ...offlineFacts(spec), nodes: known([]) };
  buildOffline(spec, components, (message) => notes.add(message), facts);
  const assumed = spec.cluster.platform
    ? ''
    : ` Kubernetes 1.${facts.platform.minor} was assumed; set cluster.platform for another.`;
  return [
    ...nestedPools(spec),
    ...secondUpdater(spec, components),
    ...[...notes].map((message) => warning('Warning', message, '')),
    warning(
      'Unchecked',
      `Not checked: the cluster, its kubelets, and whether its API server accepts the objects.${assumed}`,
      'Run validate without --offline for those.',
    ),
  ];
}
