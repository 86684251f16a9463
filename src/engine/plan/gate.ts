import { partition } from 'es-toolkit';
import { type Fact, known } from '../../base/fact.js';
import { fault, type Finding } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import { valueAt } from '../../input/documents.js';
import { CONFIG_MAP, is, isCustomResource, isVolume, SECRET, STATEFUL_SET } from '../../kube/kinds.js';
import { describe, isTerminating, keyOf, type KubeObject } from '../../kube/objects.js';
import { keysOfOthers } from '../state/managed-fields.js';
import type { Change } from './change.js';
import { contains } from './order.js';

// Whatever a run wants to delete passes this gate, which asks what would be lost.

/** A live object that a run no longer wants. */
export interface Target {
  readonly component: string;
  readonly live: KubeObject;
}

declare const PASSED: unique symbol;

/** A target that has passed the gate. A plan takes no other for a deletion, and only this file can make one. */
export interface Deletion extends Target {
  readonly [PASSED]: true;
  /** Asks the gate again, for an object that has changed since it was read. */
  readonly reasonToKeep: (live: KubeObject) => string | undefined;
}

export interface Kept extends Target {
  readonly reason: string;
}

export interface Gated {
  readonly targets: readonly Deletion[];
  readonly kept: readonly Kept[];
}

/** What the gate needs to know besides the objects. */
export interface Stakes {
  /** The user has passed --delete-data. */
  readonly deleteData?: boolean;
  /** The keys of the objects that this very run has made, and is now undoing. */
  readonly madeByRun?: ReadonlySet<string>;
  /** The UIDs of the objects that own a volume, which the garbage collector would delete with them. */
  readonly volumeOwners?: Fact<ReadonlySet<string>>;
  /** The field managers of earlier installs. What they wrote is part of the install. */
  readonly installers?: RegExp;
}

type Rule = (live: KubeObject, stakes: Stakes) => string | false;

const retention = (object: KubeObject, when: 'whenDeleted' | 'whenScaled') =>
  is(object, STATEFUL_SET) && valueAt(object, ['spec', 'persistentVolumeClaimRetentionPolicy', when]);

const markedToKeep: Rule = ({ metadata }) =>
  metadata.annotations?.['helm.sh/resource-policy']?.trim().toLowerCase() === 'keep' &&
  'it is marked helm.sh/resource-policy: keep';

const holdsData: Rule = (live) => isVolume(live) && 'it holds data';

const deletesItsVolumes: Rule = (live) =>
  retention(live, 'whenDeleted') === 'Delete' && 'its volumes would be deleted with it';

const ownsVolumes: Rule = (live, { volumeOwners = known(new Set()) }) =>
  volumeOwners.known
    ? volumeOwners.value.has(live.metadata.uid ?? '') && 'its volumes would be deleted with it'
    : isCustomResource(live) && 'you may not list the volumes that it might own';

/** Kubernetes fills a ServiceAccount's token in, and makes a new one at any time. */
const hasKeysOfOthers: Rule = (live, { installers }) => {
  if (!is(live, SECRET, CONFIG_MAP) || live.type === 'kubernetes.io/service-account-token') return false;
  const keys = keysOfOthers(live, installers);
  return keys.length > 0 && `someone else wrote ${nameSome(keys, 3)} in it`;
};

const RULES = [markedToKeep, holdsData, deletesItsVolumes, ownsVolumes, hasKeysOfOthers];

/** Why an object must not be deleted, if it must not. */
function lossOf(live: KubeObject, stakes: Stakes): string | undefined {
  if (stakes.deleteData || isTerminating(live) || stakes.madeByRun?.has(keyOf(live))) return undefined;
  return RULES.map((rule) => rule(live, stakes)).find((reason) => reason !== false);
}

/** Parts the targets into those that may go and those that are kept. A namespace or CRD stays with what is kept in it. */
export function gate(candidates: readonly Target[], stakes: Stakes = {}): Gated {
  const reasonToKeep = (live: KubeObject) => lossOf(live, stakes);
  const precious = candidates.map(({ live }) => live).filter(reasonToKeep);
  const judged = candidates.map(({ component, live }) => {
    const inside = !isTerminating(live) && precious.find((each) => contains(live, each));
    return { component, live, reason: reasonToKeep(live) ?? (inside ? `it holds ${describe(inside)}` : '') };
  });
  const [kept, passed] = partition(judged, ({ reason }) => reason !== '');
  return {
    kept,
    targets: passed.map(({ component, live }) => ({ component, live, reasonToKeep }) as Deletion),
  };
}

function replicasOf(workload: KubeObject): number {
  return Number(valueAt(workload, ['spec', 'replicas']) ?? 1);
}

/** A write can lose data too: recreating an object deletes it, and scaling a StatefulSet down may delete volumes. */
function lossByWrite(
  { verb, live, manifest, result = manifest }: Change,
  stakes: Stakes,
): string | undefined {
  if (!live || stakes.deleteData || verb === 'none' || verb === 'borrow') return undefined;
  const reason = verb === 'recreate' && lossOf(live, stakes);
  if (reason) return `${describe(live)} would have to be deleted and created anew, but ${reason}.`;
  return retention(result, 'whenScaled') === 'Delete' && replicasOf(result) < replicasOf(live)
    ? `Scaling ${describe(live)} down would delete the volumes of the pods that go.`
    : undefined;
}

/** Refuses each write that would lose what the gate keeps. */
export function gateWrites(changes: readonly Change[], stakes: Stakes): Finding[] {
  const hint = 'Undo that change, or pass --delete-data.';
  return changes.flatMap((change) => {
    const message = lossByWrite(change, stakes);
    return message ? fault('DataLoss', message, hint, { liftedBy: '--delete-data' }) : [];
  });
}
