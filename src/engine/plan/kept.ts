import { partition } from 'es-toolkit';
import { describe, isTerminating, type KubeObject } from '../../kube/objects.js';
import { dependentFinder } from '../state/dependents.js';
import { type GateFacts, isLostWithOwner, lossOf, unknownLossOf } from './losses.js';
import { mentionFinder } from './mentions.js';
import { contains, tierOf } from './order.js';
import { guardFinder, needFinder } from './uses.js';

// Which of the objects that a run wants to delete must stay: those that would lose data, and all that keeps those usable.

/** The objects that stay, each with the reason. A Map is iterated in order, also over what is added meanwhile. */
class Staying extends Map<KubeObject, string> {
  add(objects: readonly KubeObject[], reason: string): void {
    for (const each of objects) if (!this.has(each) && !isTerminating(each)) this.set(each, reason);
  }
}

/** The candidates, and the objects that would be deleted with them. */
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

/** The candidates and their dependents whose deletion would lose data, be it their own or that of what they own. */
export function lossesOf(candidates: readonly KubeObject[], gateFacts: GateFacts): Staying {
  const staying = new Staying();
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

/** The same, with whatever those objects need or are guarded by, and with what the other components need. */
export function reasonsToKeep(
  candidates: readonly KubeObject[],
  gateFacts: GateFacts,
): ReadonlyMap<KubeObject, string> {
  const staying = lossesOf(candidates, gateFacts);
  const { kept = [], neighbours = [], remaining = [], deleteData } = gateFacts;
  if (deleteData || candidates.length === 0) return staying;
  // The config may take a right or a guard from a workload that it declares, but nothing that its pods need to start.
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
    guardFinder(candidates),
    dependentFinder(others),
  ];
  const containers = candidates.filter((each) => tierOf(each) === 'container');

  staying.add(kept, 'it is no part of the run');
  for (const each of neighbours) {
    // Its own namespace and CRD are found to be in use just before they would be deleted, with or without consent.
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
