import type { Pod } from '../cluster/models.js';
import { eventually } from '../cluster/processes.js';
import { PAUSE, REGISTRY } from '../node/images.js';
import { NODE_NAME, PATIENCE_MS, type Machine } from './machine.js';

const PODS = '/api/v1/namespaces/default/pods';

export type Amounts = Readonly<Record<string, string>>;

export interface ContainerShape {
  readonly limits?: Amounts;
  /** The default is the limits. */
  readonly requests?: Amounts;
}

/** What of a pod counts for admission. */
export interface PodShape {
  readonly apps: readonly ContainerShape[];
  readonly inits?: readonly (ContainerShape & { readonly sidecar?: boolean })[];
  /** Pod-level limits and requests. */
  readonly pod?: Amounts;
}

/** The kubelet's answer. An admitted pod has neither field. */
export interface Verdict {
  readonly reason?: string;
  readonly message?: string;
}

function container(name: string, { limits, requests = limits }: ContainerShape) {
  return { name, image: `${REGISTRY}/${PAUSE.name}`, resources: { limits, requests } };
}

/** A pod in `default`, whose plain init containers end at once and whose other containers sleep. */
export function podOf(name: string, { apps, inits = [], pod }: PodShape, more: object = {}) {
  const initContainers = inits.map((shape, index) => ({
    ...container(`init-${index}`, shape),
    ...(shape.sidecar ? { restartPolicy: 'Always' } : { command: ['true'] }),
  }));
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, namespace: 'default' },
    spec: {
      automountServiceAccountToken: false,
      terminationGracePeriodSeconds: 1,
      initContainers,
      containers: apps.map((shape, index) => container(`app-${index}`, shape)),
      ...(pod && { resources: { limits: pod, requests: pod } }),
      ...more,
    },
  };
}

let made = 0;

/** Binds a pod to the node without a scheduler, and waits for such a status. */
async function bind(
  { client }: Machine,
  shape: PodShape,
  more: object,
  isAnswer: (pod: Pod) => unknown,
): Promise<Pod> {
  const name = `pod-${made++}`;
  await client.send('POST', PODS, podOf(name, shape, { nodeName: NODE_NAME, ...more }));
  const answered = async () => {
    const pod = await client.send<Pod>('GET', `${PODS}/${name}`);
    return isAnswer(pod) ? pod : undefined;
  };
  return eventually(answered, `the kubelet's answer to ${JSON.stringify(shape)}`, PATIENCE_MS);
}

/** Returns once the pod runs, and throws if the kubelet refuses it. */
export async function runPod(machine: Machine, shape: PodShape): Promise<Pod> {
  // A pod's network takes long to set up, and none of these pods needs one.
  const pod = await bind(machine, shape, { hostNetwork: true }, ({ status }) => status?.phase !== 'Pending');
  if (pod.status?.phase !== 'Running')
    throw new Error(`${JSON.stringify(shape)} did not run: ${pod.status?.message ?? ''}`);
  return pod;
}

/** Whether the kubelet admits a pod now. The pod waits for a Secret that does not exist, so it never starts. */
export async function askKubelet(machine: Machine, shape: PodShape): Promise<Verdict> {
  const volumes = [{ name: 'absent', secret: { secretName: 'absent' } }];
  const volumeMounts = [{ name: 'absent', mountPath: '/absent' }];
  const containers = podOf('', shape).spec.containers.map((each) => ({ ...each, volumeMounts }));
  const { metadata, status } = await bind(
    machine,
    shape,
    { volumes, containers },
    // A kubelet that has just started holds a refusal back, and reports only a start time. An admitted pod has more.
    (pod) => pod.status?.reason ?? pod.status?.containerStatuses,
  );
  // The kubelet sees this deletion before it sees the next pod, and then frees what the pod held.
  await machine.client.send('DELETE', `${PODS}/${metadata.name}?gracePeriodSeconds=0`);
  return { reason: status?.reason, message: status?.message };
}

/** Deletes the pods in `default`, and returns once the kubelet has stopped them. */
export async function clearPods({ client }: Machine): Promise<void> {
  await client.send('DELETE', PODS);
  const areGone = async () => (await client.send<{ items: Pod[] }>('GET', PODS)).items.length === 0;
  await eventually(areGone, 'the pods to end', PATIENCE_MS);
}
