import { findingsOf } from '../../base/errors.js';
import type { Fact } from '../../base/fact.js';
import type { Finding } from '../../base/finding.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { isForbidden } from '../../kube/client/errors.js';
import { isUpdaterName } from '../../stack/components/registry.js';
import { keepsTopology } from '../../stack/config/spec.js';
import type { ClusterState } from '../pipeline/cluster-state.js';
import type { ChangeRequest, Purpose } from '../pipeline/request.js';
import { deploysCache } from '../pipeline/stack-change.js';

/** Refuses a run if the user lacks a right, or if an object could not be compared with the cluster. */
export function guardRightsAndComparison({ missingPermissions, comparison }: ClusterState): Finding[] {
  const unexplained = comparison.refused.filter(
    ({ error }) => missingPermissions.length === 0 || !isForbidden(error),
  );
  return [...missingPermissions, ...unexplained.flatMap(({ error }) => findingsOf(error))];
}

/** Finds a forbidden read that the guards depend on. Without its result, they would pass what they have not seen. */
function forbiddenRead(
  { spec, options, removing }: ChangeRequest,
  state: ClusterState,
  changeSet: ChangeSet,
  purpose: Purpose,
): Fact<unknown> | undefined {
  const components = [...changeSet.inventories, ...changeSet.prune.targets].map(({ component }) => component);
  const movesUpdaters = components.some(isUpdaterName) && !(removing && keepsTopology(options));
  const caches = deploysCache(spec, changeSet);
  return [
    ...(movesUpdaters ? [state.facts.nodes] : []),
    ...(movesUpdaters || caches ? [state.updaters] : []),
    ...(purpose === 'apply' || purpose === 'dry run' ? [state.history, state.stored] : []),
    ...[state.crdUse, state.schedulers, state.unfingerprinted, state.poolConfigs, state.helmRecords],
    ...(state.canary ? [state.canary] : []),
  ].find(({ known }) => !known);
}

/** Refuses a run that could not read what the other guards need. */
export function guardForbiddenReads(
  request: ChangeRequest,
  state: ClusterState,
  changeSet: ChangeSet,
  purpose: Purpose,
): Finding[] {
  const unread = forbiddenRead(request, state, changeSet, purpose);
  if (!unread || unread.known) return [];
  // Prefer the list of missing rights. It names all of them, while the failed read names only the first.
  const missing = guardRightsAndComparison(state);
  return missing.length > 0 ? missing : findingsOf(unread.cause);
}
