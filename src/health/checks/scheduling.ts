import { groupBy } from '../../base/data.js';
import { all } from '../../base/problem.js';
import { count, nameSome } from '../../base/text.js';
import { desiredPods } from '../../engine/wait/readiness.js';
import type { Api } from '../../kube/client/api.js';
import { LEASE, POD } from '../../kube/kinds.js';
import { condition, describe, isTerminating } from '../../kube/objects.js';
import { listPods } from '../../kube/pods.js';
import type { Lease, Pod } from '../../kube/types.js';
import { crashesScoring, demandOf } from '../../numa/demand.js';
import { ALIGNING_POLICY, readTopology, type TopologyObject } from '../../numa/zones.js';
import { listMatching, type Scheduler } from '../../stack/updaters/recognise.js';
import { fault, type Finding } from './nodes.js';

/** Allows for a clock that differs from the scheduler's. */
const LEASE_SLACK_MS = 120_000;

const podNames = (pods: readonly Pod[]) =>
  `${count(pods.length, 'pod')} (${nameSome(
    pods.map(({ metadata }) => `${metadata.namespace ?? ''}/${metadata.name}`),
    5,
  )})`;

async function leadership(api: Api, { deployment, settings: { lease: ref } }: Scheduler): Promise<Finding[]> {
  if (!ref) {
    const replicas = desiredPods(deployment);
    const message = `${describe(deployment)} runs ${replicas} replicas that elect no leader, so they overbook zones.`;
    const hint = `Scale it to 1, or run "tasd deploy scheduler --replicas ${replicas}".`;
    return replicas > 1 ? [fault('NoElection', message, hint)] : [];
  }
  const {
    holderIdentity,
    renewTime,
    leaseDurationSeconds = 15,
  } = (await api.get<Lease>({ ...LEASE, ...ref }))?.spec ?? {};
  const lapsed = Date.now() - Date.parse(renewTime ?? '') > leaseDurationSeconds * 1000 + LEASE_SLACK_MS;
  if (holderIdentity && !lapsed) return [];
  const message = `Nobody holds the Lease ${ref.namespace}/${ref.name}, so ${describe(deployment)} schedules nothing.`;
  return [
    fault(
      'NoLeader',
      message,
      'Run "tasd deploy scheduler" to restore its Role, then read the scheduler\'s log.',
    ),
  ];
}

async function unseenTopologies(
  api: Api,
  { deployment, settings }: Scheduler,
  topologies: readonly TopologyObject[],
): Promise<Finding[]> {
  if (!settings.caching) return [];
  const running = (await listPods(api, deployment)).filter((pod) => !isTerminating(pod));
  const [oldest] = running
    .flatMap(({ status }) => status?.containerStatuses?.[0]?.state?.running?.startedAt ?? [])
    .sort();
  const unseen = topologies.filter(({ metadata }) => oldest && (metadata.creationTimestamp ?? '') > oldest);
  const message =
    'The caching scheduler is older than its NodeResourceTopology, so it lets any pod onto the node.';
  return unseen.map(({ metadata }) =>
    fault(
      'SchedulerTooOld',
      message,
      'Run "tasd deploy" with the same config, which restarts the scheduler.',
      metadata.name,
    ),
  );
}

async function refusedPods(api: Api): Promise<Finding[]> {
  const pods = await listMatching<Pod>(
    api,
    POD,
    ({ status }) => status?.reason === 'TopologyAffinityError',
    'status.phase=Failed',
  );
  const hint =
    'Give them the topology-aware scheduler as schedulerName, check them with "tasd explain", and delete the failed pods.';
  return [...groupBy(pods, ({ spec }) => spec?.nodeName ?? '')].map(([node, group]) =>
    fault(
      'TopologyAffinityError',
      `The kubelet refused ${podNames(group)} with TopologyAffinityError.`,
      hint,
      node,
    ),
  );
}

async function waitingPods(
  api: Api,
  schedulers: readonly Scheduler[],
  topologies: readonly TopologyObject[],
): Promise<Finding[]> {
  const unaligned = (pod: Pod) =>
    /cannot align|invalid node topology data/.test(condition(pod, 'PodScheduled')?.message ?? '');
  const scopes = [
    ...new Set(
      topologies
        .map(readTopology)
        .filter(({ policy }) => policy === ALIGNING_POLICY)
        .map(({ scope }) => scope),
    ),
  ];
  const fatal = ({ spec, status }: Pod) =>
    schedulers.some(
      ({ settings }) =>
        spec?.schedulerName === settings.profile &&
        scopes.some((scope) =>
          crashesScoring(demandOf(spec, status?.qosClass), scope, settings.scoring.type),
        ),
    );
  const pods = await listMatching<Pod>(
    api,
    POD,
    (pod) => unaligned(pod) || fatal(pod),
    'status.phase=Pending,spec.nodeName=',
  );
  const [pending, crashing] = [pods.filter(unaligned), pods.filter(fatal)];
  const explain = `See why: tasd explain pod/${pending[0]?.metadata.name ?? ''} -n ${pending[0]?.metadata.namespace ?? ''}`;
  const crash = `The scheduler crashes on ${podNames(crashing)}: Guaranteed by pod-level resources, with a container that requests nothing.`;
  return [
    ...(pending.length > 0
      ? [fault('PendingAlignment', `No zone has room for ${podNames(pending)}.`, explain)]
      : []),
    ...(crashing.length > 0
      ? [
          fault(
            'FatalPod',
            crash,
            'Delete the pod and give every container requests, or deploy with --sched-scoring None.',
          ),
        ]
      : []),
  ];
}

/** What is wrong with the schedulers, and with the pods that depend on alignment. */
export async function schedulingFindings(
  api: Api,
  schedulers: readonly Scheduler[],
  topologies: readonly TopologyObject[],
): Promise<Finding[]> {
  const ofSchedulers = schedulers.flatMap((scheduler) => [
    leadership(api, scheduler),
    unseenTopologies(api, scheduler, topologies),
  ]);
  return (await all([...ofSchedulers, refusedPods(api), waitingPods(api, schedulers, topologies)])).flat();
}
