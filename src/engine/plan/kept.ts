import { partition } from 'es-toolkit';
import { describe, isTerminating, type KubeObject } from '../../kube/objects.js';
import { dependentFinder } from '../state/dependents.js';
import { type GateFacts, isLostWithOwner, lossOf, unknownLossOf } from './losses.js';
import { mentionFinder } from './mentions.js';
import { contains, tierOf } from './order.js';
import { needFinder, protectorFinder } from './uses.js';

// Decides which of the objects that a run wants to delete must stay. An object stays if its deletion would lose data,
// or if an object that stays needs it.

/**
 * The objects that stay, each with the reason. A loop over this Map also visits the entries that are added during the
 * loop.
 */
class KeepReasons extends Map<KubeObject, string> {
  add(objects: readonly KubeObject[], reason: string): void {
    for (const each of objects) if (!this.has(each) && !isTerminating(each)) this.set(each, reason);
  }
}

/**
 * Gives the `others` that the garbage collector would delete with the candidates, and a way to find an object's
 * owners.
 */
function familyOf(candidates: readonly KubeObject[], { dependents }: GateFacts) {
  const uids = new Set(candidates.map(({ metadata }) => metadata.uid));
  const others = dependents?.objects.filter(({ metadata }) => !uids.has(metadata.uid)) ?? [];
  const byUid = new Map([...candidates, ...others].map((each) => [each.metadata.uid, each]));
  const ownersOf = ({ metadata }: KubeObject) =>
    (metadata.ownerReferences ?? []).flatMap(({ uid }) => byUid.get(uid) ?? []);
  /** The owners of an object, their owners, and so on. */
  const ancestorsOf = (object: KubeObject) => {
    const found = new Set(ownersOf(object));
    for (const each of found) for (const owner of ownersOf(each)) found.add(owner);
    return [...found];
  };
  return { others, ancestorsOf };
}

const needed = (user: KubeObject) => `${describe(user)} stays, and needs it`;
const takesAlong = (dependent: KubeObject) => `${describe(dependent)} would be deleted with it`;

/**
 * The candidates and their dependents whose deletion would lose data, in the object itself or in an object that it
 * owns.
 */
export function lossesOf(candidates: readonly KubeObject[], gateFacts: GateFacts): KeepReasons {
  const staying = new KeepReasons();
  if (gateFacts.deleteData) return staying;
  const { others, ancestorsOf } = familyOf(candidates, gateFacts);
  for (const each of candidates) {
    const loss = lossOf(each, gateFacts);
    if (loss) staying.add([each], loss);
  }
  staying.add(others.filter(isLostWithOwner), 'it is no part of the run');
  for (const each of [...staying.keys()]) staying.add(ancestorsOf(each), takesAlong(each));
  for (const each of candidates) {
    const doubt = unknownLossOf(each, gateFacts);
    if (doubt) staying.add([each], doubt);
  }
  return staying;
}

/**
 * Every object that must stay, with the reason. It starts from `lossesOf`, and adds what those objects need or are
 * protected by, and what the other components need.
 */
export function reasonsToKeep(
  candidates: readonly KubeObject[],
  gateFacts: GateFacts,
): ReadonlyMap<KubeObject, string> {
  const staying = lossesOf(candidates, gateFacts);
  const { kept = [], neighbours = [], remaining = [], deleteData } = gateFacts;
  if (deleteData || candidates.length === 0) return staying;
  // The config may take a permission or a protecting object away from a workload that it declares. It may not take away an object
  // that the workload's pods need in order to start.
  const mentionedBy = mentionFinder(candidates);
  for (const each of remaining)
    staying.add(
      mentionedBy(each).flatMap(({ target, isOptional }) => (isOptional ? [] : target)),
      needed(each),
    );
  if (staying.size + kept.length + neighbours.length === 0) return staying;

  const { others, ancestorsOf } = familyOf(candidates, gateFacts);
  const [needsOf, guardsOf, dependentsOf] = [
    needFinder(candidates),
    protectorFinder(candidates),
    dependentFinder(others),
  ];
  const containers = candidates.filter((each) => tierOf(each) === 'container');

  staying.add(kept, 'it is no part of the run');
  for (const each of neighbours) {
    // A neighbour's own namespace and CRD are not kept here. The delete step's `keep` rule finds that they are in
    // use, with or without --delete-data.
    const [around, needs] = partition(needsOf(each), (need) => contains(need, each));
    staying.add([...needs, ...around.flatMap(needsOf)], needed(each));
  }
  for (const each of staying.keys()) {
    staying.add(ancestorsOf(each), takesAlong(each));
    staying.add(dependentsOf(each), 'its owner stays');
    staying.add(
      containers.filter((container) => contains(container, each)),
      `it holds ${describe(each)}`,
    );
    const pods = gateFacts.pods?.get(each.metadata.uid ?? '') ?? [];
    staying.add([...[each, ...pods].flatMap(needsOf), ...guardsOf(each)], needed(each));
  }
  return staying;
}
