import type { ChangeSet } from '../engine/plan/change-set.js';
import type { KubeObject } from '../kube/objects.js';
import type { Rendered } from './machine-pools.js';
import { type Surroundings, type Transition, transitionTo } from './updaters/transition.js';

/** A change set, with what else was read for planning it. */
export interface Situation extends Surroundings {
  readonly changeSet: ChangeSet;
  readonly rendered: Rendered;
}

/** An object that the server found malformed is no updater to reckon with. */
export function wantedIn({ changes, refused }: ChangeSet): KubeObject[] {
  return [...changes, ...refused.filter(({ waitable }) => !waitable.custom)].map(
    ({ waitable }) => waitable.object,
  );
}

export function transitionIn(situation: Situation): Transition {
  return transitionTo(wantedIn(situation.changeSet), situation.changeSet.prune.targets, situation);
}
