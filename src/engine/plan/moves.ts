import { is, isWorkload } from '../../kube/kinds.js';
import type { ChangeSet } from './change-set.js';
import type { Change } from './change.js';

/**
 * The workloads that a run takes to another namespace. No rolling update spans two namespaces, so the old pods
 * end before the new ones are ready. Such a run therefore waits for the new pods, and is undone if they fail.
 */
export function movedWorkloads({ changes, prune }: Pick<ChangeSet, 'changes' | 'prune'>): Change[] {
  const leaving = prune.targets.filter(({ live }) => isWorkload(live));
  return changes.filter(({ waitable: { component }, manifest }) =>
    leaving.some(
      (old) =>
        old.component === component &&
        is(old.live, manifest) &&
        old.live.metadata.name === manifest.metadata.name,
    ),
  );
}
