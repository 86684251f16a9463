import { partition } from 'es-toolkit';
import { Failure } from '../../base/errors.js';
import { fault, type Finding } from '../../base/finding.js';
import { Warrant } from '../../kube/client/warrant.js';
import { describe, type KubeObject } from '../../kube/objects.js';
import { isAdoptable, ownerOf } from '../state/ownership.js';
import { isStray, refuseUnlessAllowed } from '../state/warrants.js';
import type { Change } from './change.js';
import { lossesOf, reasonsToKeep } from './kept.js';
import { deletesObject, type GateFacts, lossByUpdate, lossOf, type Update } from './losses.js';
import { keysTakenAway, supportTakenAway, volumesTaken } from './taken.js';

// The gate checks every deletion and update of a component's object: who owns the object, and what data would be
// lost. It is asked while the run is planned, and again just before each write, when it makes the warrant for that
// write.

/** A live object that a run no longer wants. */
export interface Target {
  readonly component: string;
  readonly live: KubeObject;
}

declare const PASSED: unique symbol;

/**
 * A target that the gate allows to be deleted. A delete step accepts only this type, and only this file can make it.
 */
export interface Deletion extends Target {
  readonly [PASSED]: true;
  /** Judges the object's latest state. Returns the warrant to delete it, or the reason to keep it after all. */
  readonly warrantFor: (live: KubeObject) => Warrant<'delete'> | string;
}

export interface Kept extends Target {
  readonly reason: string;
}

export interface Gated {
  readonly targets: readonly Deletion[];
  readonly kept: readonly Kept[];
}

function isOwnOrAdopted(live: KubeObject, { adopt = false, takeOwnership }: GateFacts): boolean {
  return ownerOf(live) !== undefined || (adopt && isAdoptable(live, takeOwnership));
}

/** Splits the candidates into the objects that may be deleted and the objects that must be kept. */
export function gate(candidates: readonly Target[], gateFacts: GateFacts = {}): Gated {
  const reasons = reasonsToKeep(
    candidates.map(({ live }) => live),
    gateFacts,
  );
  const warrantFor = (live: KubeObject) => {
    refuseUnlessAllowed(isOwnOrAdopted(live, gateFacts) || isStray(live), live);
    return lossOf(live, gateFacts) ?? new Warrant('delete', live);
  };
  const [kept, passed] = partition(candidates, ({ live }) => reasons.has(live));
  return {
    kept: kept.map(({ component, live }) => ({ component, live, reason: reasons.get(live) ?? '' })),
    targets: passed.map(({ component, live }) => ({ component, live, warrantFor }) as Deletion),
  };
}

function dataLoss(message: string): Finding {
  return fault('DataLoss', message, 'Undo that change, or pass --delete-data.', {
    liftedBy: '--delete-data',
  });
}

/**
 * A sentence on what is lost if a write deletes the object, either to recreate it or through a Job's TTL. Only what
 * the object holds or owns counts. What needs it does not, since a recreated object comes back at once.
 */
function lossByDeletion(live: KubeObject, gateFacts: GateFacts, isRecreated = true): string | undefined {
  const reason = lossesOf([live], gateFacts).get(live);
  const fate = isRecreated ? 'have to be deleted and created anew' : 'be deleted once it has finished';
  return reason && `${describe(live)} would ${fate}, but ${reason}.`;
}

/** An error for each write that would lose data, or take away what a remaining workload needs. */
export function gateWrites(
  changes: readonly Change[],
  gateFacts: GateFacts,
  kept: readonly Kept[] = [],
): Finding[] {
  if (gateFacts.deleteData) return [];
  const staying = [...kept.map(({ live }) => live), ...(gateFacts.kept ?? [])];
  const losses = changes.flatMap(({ live, ...change }) => {
    if (!live || !['update', 'adopt', 'recreate'].includes(change.verb)) return [];
    const loss =
      deletesObject({ ...change, live }) && lossByDeletion(live, gateFacts, change.verb === 'recreate');
    return (loss || lossByUpdate({ ...change, live }, gateFacts)) ?? [];
  });
  return [
    ...losses,
    ...volumesTaken(changes, staying),
    ...keysTakenAway(changes, [...staying, ...(gateFacts.remaining ?? [])]),
    ...supportTakenAway(changes, staying.filter(ownerOf)),
  ].map(dataLoss);
}

function requireSafe(live: KubeObject, gateFacts: GateFacts, loss: string | undefined): void {
  refuseUnlessAllowed(isOwnOrAdopted(live, gateFacts), live);
  if (loss) throw new Failure(dataLoss(loss));
}

export function toUpdate(update: Update, gateFacts: GateFacts): Warrant<'update'> {
  requireSafe(update.live, gateFacts, lossByUpdate(update, gateFacts));
  return new Warrant('update', update.live);
}

/** The warrant to delete an object in order to create it anew. Throws if that would lose data. */
export function toRecreate(live: KubeObject, gateFacts: GateFacts): Warrant<'delete'> {
  requireSafe(live, gateFacts, lossByDeletion(live, gateFacts));
  return new Warrant('delete', live);
}
