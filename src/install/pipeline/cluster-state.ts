import type { Fact } from '../../base/fact.js';
import type { Finding } from '../../base/finding.js';
import type { Comparison } from '../../engine/plan/comparison.js';
import type { StackWithExtras } from '../../stack/build.js';
import type { Part } from '../revisions/format.js';
import type { MissingUpdater } from '../updaters/coverage.js';
import type { DeletionFacts, Effects } from './observe/effects.js';
import type { StoredParts } from './observe/objects.js';
import type { Records } from './observe/records.js';
import type { Scope } from './scope.js';

/** Everything that a run has read from the cluster. `decide` needs no further read. */
export interface ClusterState extends Records, DeletionFacts, Effects {
  readonly scope: Scope;
  readonly desired: StackWithExtras;
  /** What the run would record for each component. */
  readonly declared: ReadonlyMap<string, Part>;
  readonly stored: Fact<StoredParts>;
  readonly comparison: Comparison;
  readonly missingUpdaters: readonly MissingUpdater[];
  readonly missingPermissions: readonly Finding[];
}
