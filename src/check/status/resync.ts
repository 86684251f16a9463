import { groupBy } from '../../base/data.js';
import type { Fingerprint } from '../../numa/fingerprint.js';
import type { TopologyObject } from '../../numa/zones.js';
import { fingerprintIn, saysExclusiveOnly } from '../../stack/schedulers/cache.js';
import type { CacheSettings } from '../../stack/schedulers/settings.js';
import { type BoundPod, isExclusive } from './bound-pod.js';

// A caching scheduler reloads a node only while its own fingerprint of the node's pods equals the updater's.
// tasd computes the scheduler's fingerprint from the pods in the API.
// It finds which pods the updater counted by trying sets of pods until one gives the published fingerprint.

/** How many pods `differences` tries singly, and how many in pairs. This bounds the search on a crowded node. */
const MOST_SINGLES = 250;
const MOST_PAIRED = 30;

/** Why the scheduler counts a pod and the updater does not, or the other way round. */
export type PodCause =
  /** Only the updater counts a pod that is bound and Pending. */
  | 'pending'
  /** With a Dedicated informer, the scheduler counts a finished pod that the kubelet has dropped. */
  | 'finished'
  /** With a Shared informer, the scheduler drops a finished pod that the kubelet still lists. */
  | 'lingering'
  /** The pod is Guaranteed without whole CPUs, and its memory is not pinned. */
  | 'unpinned'
  /** The pod's only exclusive resource is a device that has no zone, or that only an init container had. */
  | 'device'
  /** The pod runs, and the updater leaves it out for another reason. */
  | 'unlisted';

export interface Culprit {
  readonly pod: BoundPod;
  readonly cause: PodCause;
}

export type Mismatch =
  | { readonly kind: 'pods'; readonly culprits: readonly Culprit[] }
  /** The scheduler's resyncMethod covers other pods than the updater's method. */
  | { readonly kind: 'method' }
  /** The fingerprint covers all pods, but an attribute left by an earlier updater says "exclusive pods only". */
  | { readonly kind: 'leftover' }
  | { readonly kind: 'unexplained'; readonly fingerprints: string };

/** One node, as it was at one moment. */
export interface NodeReading {
  readonly topology: TopologyObject;
  readonly pods: readonly BoundPod[];
}

function isCounted({ phase }: BoundPod, { informerMode }: CacheSettings): boolean {
  return informerMode === 'Shared' ? phase === 'Running' : phase !== 'Pending';
}

function causeOf(
  pod: BoundPod,
  { topology }: NodeReading,
  cache: CacheSettings,
  exclusiveOnly: boolean,
): PodCause {
  if (pod.phase === 'Pending') return 'pending';
  if (pod.phase !== 'Running') return isCounted(pod, cache) ? 'finished' : 'lingering';
  const inZone = topology.zones?.some(({ resources }) =>
    resources?.some(({ name }) => pod.devices.includes(name)),
  );
  if (!exclusiveOnly || pod.pins === 'cpus' || inZone) return 'unlisted';
  return pod.pins ? 'unpinned' : 'device';
}

function unionsOf<T>(groups: readonly T[][]): T[][] {
  return groups.reduce<T[][]>(
    (unions, group) => [...unions, ...unions.map((each) => [...each, ...group])],
    [[]],
  );
}

/**
 * Yields the sets of pods on which the scheduler and the updater may disagree, the likeliest first.
 * It starts with whole groups of pods that share a cause, then adds or removes one pod, and ends with pairs of pods.
 */
function* differences(candidates: readonly Culprit[]): Generator<ReadonlySet<Culprit>> {
  const groups = groupBy(candidates, ({ pod, cause }) => `${cause} ${pod.phase}`);
  const unions = unionsOf([...groups.values()]);
  const toggled = (union: Culprit[], ...others: Culprit[]) => {
    const set = new Set(union);
    for (const other of others) if (!set.delete(other)) set.add(other);
    return set;
  };
  const ranked = candidates.toSorted(
    (a, b) => Number(a.cause === 'unlisted') - Number(b.cause === 'unlisted'),
  );
  for (const union of unions) yield toggled(union);
  for (const union of unions) for (const one of ranked.slice(0, MOST_SINGLES)) yield toggled(union, one);
  const paired = ranked.slice(0, MOST_PAIRED);
  for (const [index, one] of paired.entries())
    for (const other of paired.slice(0, index)) yield toggled([], one, other);
}

/**
 * The pods that explain why the published fingerprint differs, or undefined if no set that was tried does.
 * `exclusiveOnly` is the assumption that the updater counts only pods with exclusive resources.
 */
function findCulprits(
  fingerprint: Fingerprint,
  reading: NodeReading,
  cache: CacheSettings,
  exclusiveOnly: boolean,
): Culprit[] | undefined {
  const published = fingerprintIn(reading.topology);
  const candidates = reading.pods
    .filter((pod) => !exclusiveOnly || isExclusive(pod))
    .map((pod) => ({ pod, cause: causeOf(pod, reading, cache, exclusiveOnly) }));
  for (const difference of differences(candidates)) {
    const listed = candidates.filter((each) => isCounted(each.pod, cache) !== difference.has(each));
    if (fingerprint(listed.map(({ pod }) => pod)) === published) return [...difference];
  }
  return undefined;
}

function countsExclusiveOnly({ topology }: NodeReading, { resyncMethod }: CacheSettings): boolean {
  return resyncMethod === 'Autodetect' ? saysExclusiveOnly(topology) : resyncMethod !== 'All';
}

function schedulersFingerprint(fingerprint: Fingerprint, reading: NodeReading, cache: CacheSettings): string {
  const exclusiveOnly = countsExclusiveOnly(reading, cache);
  return fingerprint(
    reading.pods.filter((pod) => isCounted(pod, cache) && (!exclusiveOnly || isExclusive(pod))),
  );
}

/** Whether the scheduler would reload the node now. */
export function canResync(fingerprint: Fingerprint, reading: NodeReading, cache: CacheSettings): boolean {
  return schedulersFingerprint(fingerprint, reading, cache) === fingerprintIn(reading.topology);
}

/** Finds why the scheduler's and the updater's fingerprints differ, for a node on which `canResync` is false. */
export function explainMismatch(
  fingerprint: Fingerprint,
  reading: NodeReading,
  cache: CacheSettings,
): Mismatch {
  const [declared, expected] = [saysExclusiveOnly(reading.topology), countsExclusiveOnly(reading, cache)];
  const methodMatters = reading.pods.some((pod) => isCounted(pod, cache) && !isExclusive(pod));
  for (const exclusiveOnly of declared ? [true, false] : [false]) {
    const culprits = findCulprits(fingerprint, reading, cache, exclusiveOnly);
    if (!culprits) continue;
    if (exclusiveOnly === expected || !methodMatters) return { kind: 'pods', culprits };
    return {
      kind: exclusiveOnly !== declared && cache.resyncMethod === 'Autodetect' ? 'leftover' : 'method',
    };
  }
  if (declared !== expected && methodMatters) return { kind: 'method' };
  const fingerprints = `${fingerprintIn(reading.topology) ?? ''} ${schedulersFingerprint(fingerprint, reading, cache)}`;
  return { kind: 'unexplained', fingerprints };
}

/**
 * Compares the mismatches from before and after a scan of the updater, and returns the part that lasted.
 * The result is "unknown" if the two are of different kinds, or if both are unexplained and a fingerprint changed.
 */
export function whatLasted(before: Mismatch, after: Mismatch): Mismatch | 'nothing' | 'unknown' {
  if (before.kind === 'pods' && after.kind === 'pods') {
    const keyOf = ({ pod, cause }: Culprit) => `${pod.namespace}/${pod.name} ${pod.uid ?? ''} ${cause}`;
    const earlier = new Set(before.culprits.map(keyOf));
    const culprits = after.culprits.filter((each) => earlier.has(keyOf(each)) && !each.pod.starting);
    return culprits.length > 0 ? { kind: 'pods', culprits } : 'nothing';
  }
  if (before.kind === 'unexplained' && after.kind === 'unexplained')
    return before.fingerprints === after.fingerprints ? after : 'unknown';
  return before.kind === after.kind ? after : 'unknown';
}
