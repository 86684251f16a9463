import { ONE, parseQuantity } from '../../kube/quantity.js';
import type { Container, Pod } from '../../kube/types.js';
import type { PodName } from '../../numa/fingerprint.js';
import { isNative } from '../../numa/zones.js';

/** A pod may take this long to pull its images and run its init containers, before it counts as stuck. */
const STARTING_MS = 120_000;

/**
 * The facts that decide whether a pod is in its node's fingerprint.
 * A large cluster has too many pods to keep whole Pod objects in memory.
 */
export interface BoundPod extends PodName {
  readonly uid?: string;
  readonly node: string;
  readonly phase: string;
  /** Whether the pod is starting normally: it has been Pending for only a short time, and nothing has failed. */
  readonly starting: boolean;
  /** What the static CPU or memory manager would pin for the pod. Undefined unless the pod is Guaranteed. */
  readonly pins?: 'cpus' | 'memory';
  /** The extended resources of its app containers and sidecars. */
  readonly devices: readonly string[];
  /** Whether any container requests an extended resource. Unlike `devices`, this includes init containers. */
  readonly anyDevice: boolean;
}

function requestsOf(containers: readonly Container[]): [name: string, amount: string][] {
  return containers.flatMap(({ resources }) => Object.entries(resources?.requests ?? {}));
}

function devicesOf(containers: readonly Container[]): string[] {
  return requestsOf(containers)
    .map(([name]) => name)
    .filter((name) => !isNative(name));
}

function pinsOf(containers: readonly Container[]): BoundPod['pins'] {
  const requests = requestsOf(containers)
    .map(([name, amount]) => ({ name, amount: parseQuantity(amount) }))
    .filter(({ amount }) => amount > 0n);
  if (requests.some(({ name, amount }) => name === 'cpu' && amount % ONE === 0n)) return 'cpus';
  return requests.some(({ name }) => /^(memory$|hugepages-)/.test(name)) ? 'memory' : undefined;
}

function isStarting({ metadata, status = {} }: Pod, now: number): boolean {
  if (status.phase !== 'Pending') return false;
  const reasons = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])].flatMap(
    ({ state }) => state?.waiting?.reason ?? [],
  );
  return (
    reasons.length > 0 &&
    reasons.every((reason) => reason === 'ContainerCreating' || reason === 'PodInitializing') &&
    now - Date.parse(status.startTime ?? metadata.creationTimestamp ?? '') < STARTING_MS
  );
}

export function boundPodOf(pod: Pod, now: number): BoundPod {
  const { metadata, spec, status } = pod;
  const [inits = [], apps = []] = [spec?.initContainers, spec?.containers];
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name,
    uid: metadata.uid,
    node: spec?.nodeName ?? '',
    phase: status?.phase ?? 'Pending',
    starting: isStarting(pod, now),
    pins: status?.qosClass === 'Guaranteed' ? pinsOf([...inits, ...apps]) : undefined,
    devices: devicesOf([...inits.filter(({ restartPolicy }) => restartPolicy === 'Always'), ...apps]),
    anyDevice: devicesOf([...inits, ...apps]).length > 0,
  };
}

/**
 * Whether the scheduler counts the pod as having exclusive resources.
 * Up to v0.34 it goes by the pod's requests, whatever the kubelet has allocated.
 */
export function isExclusive({ pins, anyDevice }: BoundPod): boolean {
  return pins !== undefined || anyDevice;
}
