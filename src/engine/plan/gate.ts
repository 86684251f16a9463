import { partition, uniqBy } from 'es-toolkit';
import { valueAt } from '../../base/data.js';
import { known, type Fact } from '../../base/fact.js';
import { fault, type Finding } from '../../base/finding.js';
import { keepMarkIn } from '../../base/keep-marks.js';
import { nameSome } from '../../base/text.js';
import {
  CONFIG_MAP,
  is,
  isCustomResource,
  isVolume,
  isWorkload,
  SECRET,
  STATEFUL_SET,
} from '../../kube/kinds.js';
import { describe, groupOf, isTerminating, keyOf, type KubeObject } from '../../kube/objects.js';
import { keysOfOthers } from '../state/managed-fields.js';
import type { Change } from './change.js';
import { contains } from './order.js';
import { isNeededBy, operates } from './uses.js';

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
  /** The UIDs of the objects that own a volume or something marked to keep, which the garbage collector would delete with them. */
  readonly dataOwners?: Fact<ReadonlySet<string>>;
  /** The objects that were the component's, and that another tool has claimed since. */
  readonly claimed?: readonly KubeObject[];
  /** The field managers of earlier installs. What they wrote is part of the install. */
  readonly installers?: RegExp;
}

type Rule = (live: KubeObject, stakes: Stakes) => string | false;

const retention = (object: KubeObject, when: 'whenDeleted' | 'whenScaled') =>
  is(object, STATEFUL_SET) && valueAt(object, ['spec', 'persistentVolumeClaimRetentionPolicy', when]);

const markedToKeep: Rule = ({ metadata }) => {
  const mark = keepMarkIn(metadata.annotations);
  return mark !== undefined && `it is marked ${mark}`;
};

const holdsData: Rule = (live) => isVolume(live) && 'it holds data';

export function deletesVolumesWithIt(object: KubeObject): boolean {
  return retention(object, 'whenDeleted') === 'Delete';
}

const deletesItsVolumes: Rule = (live) =>
  deletesVolumesWithIt(live) && 'its volumes would be deleted with it';

const ownsData: Rule = (live, { dataOwners = known(new Set()) }) =>
  dataOwners.known
    ? dataOwners.value.has(live.metadata.uid ?? '') && 'data that it owns would be deleted with it'
    : isCustomResource(live) && 'you may not list the volumes that it might own';

/** Kubernetes fills a ServiceAccount's token in, and makes a new one at any time. */
const hasKeysOfOthers: Rule = (live, { installers }) => {
  if (!is(live, SECRET, CONFIG_MAP) || live.type === 'kubernetes.io/service-account-token') return false;
  const keys = keysOfOthers(live, installers);
  return keys.length > 0 && `someone else wrote ${nameSome(keys, 3)} in it`;
};

const RULES = [markedToKeep, holdsData, deletesItsVolumes, ownsData, hasKeysOfOthers];

/** Why an object must not be deleted, if it must not. */
function lossOf(live: KubeObject, stakes: Stakes): string | undefined {
  if (stakes.deleteData || isTerminating(live) || stakes.madeByRun?.has(keyOf(live))) return undefined;
  return RULES.map((rule) => rule(live, stakes)).find((reason) => reason !== false);
}

/** Why an object must stay for the sake of those that do: a workload needs it, or it is their namespace or CRD. */
function supportFor(
  staying: readonly KubeObject[],
  among: readonly KubeObject[],
): (live: KubeObject) => string | undefined {
  const workloads = staying.filter(isWorkload).map((each) => ({ each, needs: isNeededBy(each, among) }));
  return (live) => {
    if (isTerminating(live)) return undefined;
    const inside = staying.find((each) => contains(live, each));
    const user = workloads.find(({ needs }) => needs(live))?.each;
    return inside ? `it holds ${describe(inside)}` : user && `${describe(user)} stays, and needs it`;
  };
}

/** The workloads that must stay for a kept custom resource, each with the reason. Without its operator, a finalizer stays for ever. */
function operatorsOf(kept: readonly KubeObject[], among: readonly KubeObject[]): Map<KubeObject, string> {
  const resources = uniqBy(
    kept.filter((live) => isCustomResource(live) && live.metadata.finalizers?.length),
    groupOf,
  );
  return new Map(
    among.filter(isWorkload).flatMap((workload) => {
      const resource = !isTerminating(workload) && resources.find((each) => operates(workload, each, among));
      return resource
        ? [[workload, `${describe(resource)} stays, and its finalizer needs this operator`] as const]
        : [];
    }),
  );
}

/** Parts the targets into those that may go and those that are kept. */
export function gate(candidates: readonly Target[], stakes: Stakes = {}): Gated {
  const reasonToKeep = (live: KubeObject) => lossOf(live, stakes);
  const objects = candidates.map(({ live }) => live);
  const claimed = (stakes.claimed ?? []).filter((live) => isWorkload(live) && !isTerminating(live));
  const precious = objects.filter(reasonToKeep);
  const operators = operatorsOf(precious, objects);
  const support = supportFor([...precious, ...operators.keys(), ...claimed], objects);
  const judged = candidates.map(({ component, live }) => ({
    component,
    live,
    reason: reasonToKeep(live) ?? operators.get(live) ?? support(live) ?? '',
  }));
  const [kept, passed] = partition(judged, ({ reason }) => reason !== '');
  return {
    kept,
    targets: passed.map(({ component, live }) => ({ component, live, reasonToKeep }) as Deletion),
  };
}

/** The ordinals of a StatefulSet's pods, from `start` up to, but without, `end`. */
function ordinalsOf({ spec }: KubeObject): { start: number; end: number } {
  const start = Number(valueAt(spec, ['ordinals', 'start']) ?? 0);
  return { start, end: start + Number(valueAt(spec, ['replicas']) ?? 1) };
}

function dropsPods(live: KubeObject, result: KubeObject): boolean {
  const [before, after] = [ordinalsOf(live), ordinalsOf(result)];
  return before.end > before.start && (after.start > before.start || after.end < before.end);
}

/** A write can lose data too: recreating an object deletes it, and scaling a StatefulSet down may delete volumes. */
function lossByWrite(
  { verb, live, manifest, result = manifest }: Change,
  stakes: Stakes,
): string | undefined {
  if (!live || stakes.deleteData || verb === 'none' || verb === 'borrow') return undefined;
  const reason = verb === 'recreate' && lossOf(live, stakes);
  if (reason) return `${describe(live)} would have to be deleted and created anew, but ${reason}.`;
  return retention(result, 'whenScaled') === 'Delete' && dropsPods(live, result)
    ? `Scaling ${describe(live)} down, or renumbering it, would delete the volumes of the pods that go.`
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
