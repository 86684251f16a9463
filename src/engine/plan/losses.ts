import { valueAt } from '../../base/data.js';
import { keepMarkIn } from '../../base/keep-marks.js';
import { nameSome } from '../../base/text.js';
import {
  CONFIG_MAP,
  is,
  isCustomResource,
  isVolume,
  JOB,
  SECRET,
  STATEFUL_SET,
  VOLUME,
} from '../../kube/kinds.js';
import { controllerOf, describe, isTerminating, type KubeObject } from '../../kube/objects.js';
import { type Dependents, servesPods } from '../state/dependents.js';
import { keysOfOthers, valueOfKey, writersOfKey } from '../state/keys.js';
import { ownerOf } from '../state/ownership.js';
import type { Change } from './change.js';
import { tierOf } from './order.js';

// What deleting or writing one object would lose. A loss is anything that no revision could bring back.

/** What the gate needs to know besides the objects that it judges. */
export interface GateFacts {
  /** The user has passed --delete-data. */
  readonly deleteData?: boolean;
  /** The user has passed --adopt. */
  readonly adopt?: boolean;
  /** The user has passed --take-ownership. */
  readonly takeOwnership?: boolean;
  /** The field managers of earlier installs. What they wrote is part of the install. */
  readonly installers?: RegExp;
  /** What the garbage collector would delete along with the objects. */
  readonly dependents?: Dependents;
  /** The objects of other components that an earlier run kept, and the workloads that another tool has taken over. */
  readonly kept?: readonly KubeObject[];
  /**
   * The workloads and custom resources of the components that the run leaves alone. It also has other people's custom
   * resources of the CRDs that the run deletes.
   */
  readonly neighbours?: readonly KubeObject[];
  /** The workloads of the run's own components that it does not delete, as they will be. */
  readonly remaining?: readonly KubeObject[];
  /**
   * The pods of each workload with an unfinished rollout, by the workload's UID. An old pod may need an object that
   * the template does not name.
   */
  readonly pods?: ReadonlyMap<string, readonly KubeObject[]>;
  /** By the UID of a CRD, the fields that its update would drop from other people's resources. */
  readonly prunedFields?: ReadonlyMap<string, readonly string[]>;
  /** The UIDs of the claims that are known to have no volume. */
  readonly emptyClaims?: ReadonlySet<string>;
}

/** Gives the reason why deleting an object would lose data, or false. */
type LossRule = (live: KubeObject, gateFacts: GateFacts) => string | false;

const retention = (object: KubeObject, when: 'whenDeleted' | 'whenScaled') =>
  is(object, STATEFUL_SET) && valueAt(object, ['spec', 'persistentVolumeClaimRetentionPolicy', when]);

const markedToKeep: LossRule = ({ metadata }) => {
  const mark = keepMarkIn(metadata.annotations);
  return mark !== undefined && `it is marked ${mark}`;
};

const holdsData: LossRule = (live, { emptyClaims }) => {
  const isEmpty = emptyClaims?.has(live.metadata.uid ?? '') && !valueAt(live, ['spec', 'volumeName']);
  return isVolume(live) && !isEmpty && 'it holds data';
};

export function deletesVolumesWithIt(object: KubeObject): boolean {
  return retention(object, 'whenDeleted') === 'Delete';
}

const deletesItsVolumes: LossRule = (live) =>
  deletesVolumesWithIt(live) && 'its volumes would be deleted with it';

/**
 * Whether the control plane made this Secret for a ServiceAccount or a Service. It can make a new Secret at any time.
 */
function isIssued({ type, metadata: { annotations = {} } }: KubeObject): boolean {
  return (
    type === 'kubernetes.io/service-account-token' ||
    'openshift.io/internal-registry-auth-token.service-account' in annotations ||
    'service.beta.openshift.io/originating-service-name' in annotations
  );
}

const hasKeysOfOthers: LossRule = (live, { installers }) => {
  const keys = is(live, SECRET, CONFIG_MAP) && !isIssued(live) ? keysOfOthers(live, installers) : [];
  return keys.length > 0 && `someone else wrote ${nameSome(keys, 3)} in it`;
};

const RULES = [markedToKeep, holdsData, deletesItsVolumes, hasKeysOfOthers];

/** Why deleting this object would lose data, if it would. Its dependents and its users are not considered. */
export function lossOf(live: KubeObject, gateFacts: GateFacts): string | undefined {
  if (gateFacts.deleteData || isTerminating(live)) return undefined;
  return RULES.map((rule) => rule(live, gateFacts)).find((reason) => reason !== false);
}

/**
 * A reason to keep a custom resource if some kinds could not be searched for dependents. An operator keeps its data
 * in the objects that the resource owns.
 */
export function unknownLossOf(live: KubeObject, { dependents }: GateFacts): string | undefined {
  const { unsearched = [] } = dependents ?? {};
  return isCustomResource(live) && !isTerminating(live) && unsearched.length > 0
    ? `tasd cannot list ${nameSome(unsearched, 3)}, and so cannot tell what would be deleted with it`
    : undefined;
}

/**
 * Whether a dependent, which the run was not asked to delete, must not go with its owner. It may go if it only reports
 * on its owner, or if it is of one of Kubernetes' own kinds and its controller can make it again.
 */
export function isLostWithOwner(dependent: KubeObject): boolean {
  if (lossOf(dependent, {}) || ownerOf(dependent) || tierOf(dependent) === 'container') return true;
  const isDeclared = dependent.spec !== undefined && !servesPods(dependent);
  return isDeclared && (isCustomResource(dependent) || !controllerOf(dependent));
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

/** The control plane reclaims a volume whose claim is gone as soon as its policy allows that. */
function letsReclaim(live: KubeObject, result: KubeObject): boolean {
  const policyOf = (volume: KubeObject) =>
    valueAt(volume, ['spec', 'persistentVolumeReclaimPolicy']) ?? 'Retain';
  const isReleased = !!valueAt(live, ['spec', 'claimRef']) && valueAt(live, ['status', 'phase']) !== 'Bound';
  return is(live, VOLUME) && isReleased && policyOf(live) === 'Retain' && policyOf(result) !== 'Retain';
}

/** Whether an update gives an object an owner. The garbage collector deletes it at once if that owner does not exist. */
function addsOwner(
  { metadata: { ownerReferences: old = [] } }: KubeObject,
  { metadata }: KubeObject,
): boolean {
  return metadata.ownerReferences?.some(({ uid }) => old.every((each) => each.uid !== uid)) ?? false;
}

/** Whether a change leads to the object's deletion: it recreates the object, or gives a Job a TTL. */
export function deletesObject({ verb, live, result }: Change): boolean {
  const [old, now] = [live, result].map((job) => valueAt(job, ['spec', 'ttlSecondsAfterFinished']));
  return verb === 'recreate' || (!!live && is(live, JOB) && old === undefined && now !== undefined);
}

/** An update of an object that exists. `waitable` is absent where a run is undone. */
export type Update = Pick<Change, 'manifest' | 'result'> &
  Partial<Pick<Change, 'waitable'>> & { live: KubeObject };

/**
 * The keys in which an update would replace what someone else wrote. A ConfigMap that tasd generates, or that a
 * person has edited with kubectl, is only config. For such a ConfigMap, --force-conflicts is consent enough.
 */
function overwrittenKeys({ live, manifest, waitable }: Update, { installers }: GateFacts): string[] {
  if (!is(live, SECRET, CONFIG_MAP)) return [];
  const isConfig = (key: string) =>
    is(live, CONFIG_MAP) &&
    (!waitable?.custom || writersOfKey(live, key).every((manager) => manager.startsWith('kubectl')));
  return keysOfOthers(live, installers).filter(
    (key) => ![undefined, valueOfKey(live, key)].includes(valueOfKey(manifest, key)) && !isConfig(key),
  );
}

/** A sentence on what an update would lose, if it would lose anything. */
export function lossByUpdate(update: Update, gateFacts: GateFacts): string | undefined {
  if (gateFacts.deleteData) return undefined;
  const { live, manifest, result = manifest } = update;
  const keys = overwrittenKeys(update, gateFacts);
  if (keys.length > 0)
    return `Updating ${describe(live)} would overwrite what someone else wrote in ${nameSome(keys, 3)}.`;
  const fields = gateFacts.prunedFields?.get(live.metadata.uid ?? '') ?? [];
  if (fields.length > 0) return `Updating ${describe(live)} would drop ${nameSome(fields, 3)}.`;
  const loss = addsOwner(live, result) && lossOf(live, gateFacts);
  if (loss) return `Updating ${describe(live)} would give it an owner to be deleted with, but ${loss}.`;
  if (letsReclaim(live, result))
    return `Updating ${describe(live)} would end its reclaim policy Retain, and no claim is bound to it.`;
  return retention(result, 'whenScaled') === 'Delete' && dropsPods(live, result)
    ? `Scaling ${describe(live)} down, or renumbering it, would delete the volumes of the pods that go.`
    : undefined;
}
