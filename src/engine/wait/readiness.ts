import { command } from '../../base/command.js';
import {
  CRD,
  DAEMON_SET,
  DEPLOYMENT,
  is,
  isApiService,
  isWorkload,
  POD,
  STATEFUL_SET,
} from '../../kube/kinds.js';
import {
  type Condition,
  condition,
  groupKind,
  isTerminating,
  isTrue,
  type KubeObject,
} from '../../kube/objects.js';
import type { Pod, Workload } from '../../kube/types.js';
import { type Claim, isBeingBound, isClaim } from './claims.js';

export interface Readiness {
  readonly state: 'ready' | 'progressing' | 'failed';
  readonly message: string;
}

const READY: Readiness = { state: 'ready', message: 'ready' };
const progressing = (message: string): Readiness => ({ state: 'progressing', message });
const explain = ({ type, status, reason, message }: Condition) => message || reason || `${type} is ${status}`;
const failed = (cause: Condition): Readiness => ({ state: 'failed', message: explain(cause) });

/** The conditions that decide the readiness of a kind for which this file has no rule, and of an APIService. */
export const READINESS_CONDITIONS = ['Stalled', 'Reconciling', 'Ready', 'Available'];

export const UNOBSERVED = 'not yet seen by its controller';

/** Whether the controller has seen the current spec. Until then, the status describes an older spec. */
export function isObserved(object: KubeObject): boolean {
  const observed = (object.status as { observedGeneration?: unknown } | undefined)?.observedGeneration;
  const { generation } = object.metadata;
  return typeof observed === 'number' ? observed >= (generation ?? 0) : !isWorkload(object);
}

export function rollsByItself({ spec }: Workload): boolean {
  return spec.updateStrategy?.type !== 'OnDelete';
}

export function desiredPods(workload: Workload): number {
  return is(workload, DAEMON_SET)
    ? (workload.status?.desiredNumberScheduled ?? 0)
    : (workload.spec.replicas ?? 1);
}

/** How many pods need no update. The pods below a StatefulSet's partition count, since they are meant to stay old. */
function upToDatePods(workload: Workload): number {
  if (!rollsByItself(workload)) return desiredPods(workload);
  const { status = {} } = workload;
  const held = workload.spec.updateStrategy?.rollingUpdate?.partition ?? 0;
  return (status.updatedNumberScheduled ?? status.updatedReplicas ?? 0) + held;
}

function paused({ metadata }: Workload, message: string): Readiness {
  const resume = command`kubectl rollout resume deployment/${metadata.name} -n ${metadata.namespace ?? ''}`;
  return { state: 'failed', message: `${message}, and paused until "${resume}"` };
}

function workloadReadiness(workload: Workload): Readiness {
  const { status = {} } = workload;
  const progress = condition(workload, 'Progressing');
  if (progress?.reason === 'ProgressDeadlineExceeded') return failed(progress);
  const desired = desiredPods(workload);
  const updated = upToDatePods(workload);
  const available = status.numberAvailable ?? status.availableReplicas ?? 0;
  // While a Deployment has old pods, they may be among its available pods, so they are subtracted.
  const old = is(workload, DEPLOYMENT) ? Math.max(0, (status.replicas ?? 0) - updated) : 0;
  const surplus = is(workload, STATEFUL_SET) && (status.replicas ?? 0) > desired;
  const ready = Math.max(0, Math.min(updated, available - old, desired));
  const message = `ready ${ready}/${desired}`;
  if (ready >= desired && old === 0 && !surplus) return { state: 'ready', message };
  return progress?.reason === 'DeploymentPaused' && updated < desired
    ? paused(workload, message)
    : progressing(message);
}

function crdReadiness(definition: KubeObject): Readiness {
  const [names, established] = [condition(definition, 'NamesAccepted'), condition(definition, 'Established')];
  if (names?.status === 'False') return failed(names);
  if (established?.status === 'False' && established.reason !== 'Installing') return failed(established);
  return established?.status === 'True' ? READY : progressing('not established');
}

function apiServiceReadiness(service: KubeObject): Readiness {
  const available = condition(service, 'Available');
  if (available?.status === 'True') return READY;
  return progressing(available ? `not Available: ${explain(available)}` : 'not Available');
}

function jobReadiness(job: KubeObject): Readiness {
  const failure = condition(job, 'Failed');
  if (failure?.status === 'True') return failed(failure);
  return isTrue(job, 'Complete') || isTrue(job, 'Suspended') ? READY : progressing('not complete');
}

function podReadiness(pod: Pod): Readiness {
  if (pod.status?.phase === 'Failed') return { state: 'failed', message: pod.status.message ?? 'it failed' };
  return pod.status?.phase === 'Succeeded' || isTrue(pod, 'Ready') ? READY : progressing('not ready');
}

/** A claim that may be waiting for its first consumer counts as ready, since that pod may never come. */
function claimReadiness(claim: Claim, bindsAtOnce: boolean): Readiness {
  const phase = claim.status?.phase;
  if (phase === 'Lost') return { state: 'failed', message: 'its volume is lost' };
  return phase !== 'Bound' && (bindsAtOnce || isBeingBound(claim)) ? progressing('not bound') : READY;
}

/**
 * Judges an object by its status alone. A kind with no rule and no Ready condition is ready once it exists.
 * `bindsAtOnce` is true for a claim whose StorageClass is known not to wait for a first consumer.
 */
export function readiness(object: KubeObject, bindsAtOnce = false): Readiness {
  if (isTerminating(object)) return { state: 'failed', message: 'it is being deleted' };
  if (!isObserved(object)) return progressing(UNOBSERVED);
  if (isWorkload(object)) return workloadReadiness(object);
  if (is(object, CRD)) return crdReadiness(object);
  if (isApiService(object)) return apiServiceReadiness(object);
  if (is(object, POD)) return podReadiness(object);
  if (isClaim(object)) return claimReadiness(object, bindsAtOnce);
  if (groupKind(object) === 'Job.batch') return jobReadiness(object);
  const [stalled, reconciling, ready] = READINESS_CONDITIONS.map((type) => condition(object, type));
  if (reconciling?.status === 'True') return progressing(explain(reconciling));
  const deciding = stalled?.status === 'True' ? stalled : ready;
  if (!deciding) return READY;
  // A condition may say which generation it describes. Zero is Go's value for a field that was never set.
  const { observedGeneration: observed } = deciding;
  if (observed && observed < (object.metadata.generation ?? 0)) return progressing(UNOBSERVED);
  if (deciding === stalled) return failed(deciding);
  return deciding.status === 'True' ? READY : progressing(explain(deciding));
}
