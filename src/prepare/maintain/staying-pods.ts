import { mapValues, sumBy } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { all, refuseIfAny } from '../../base/errors.js';
import { errorsIn, fault, type Finding, warning } from '../../base/finding.js';
import { nameNodes, nameSome } from '../../base/text.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import { DAEMON_SET, is, NODE, POD, TOPOLOGY } from '../../kube/kinds.js';
import { namesOf } from '../../kube/nodes.js';
import { controllerOf } from '../../kube/objects.js';
import { divideUp, formatAmount, ONE, parseQuantity, sum } from '../../kube/quantity.js';
import type { Run } from '../../kube/recorder.js';
import type { Node, Pod } from '../../kube/types.js';
import type { KubeletConfig } from '../../kubelet/config.js';
import { amountOf } from '../../kubelet/findings.js';
import { withFix } from '../../kubelet/obstacles.js';
import type { NodeFix } from '../../kubelet/preflight.js';
import { place } from '../../numa/admission/admit.js';
import { DOUBTS, explore } from '../../numa/admission/doubts.js';
import { type Reserved, withManagersOn } from '../../numa/admission/empty-node.js';
import { threadsPerCore } from '../../numa/admission/threads.js';
import { machineOf } from '../../numa/admission/unseen.js';
import { type Demand, demandOf } from '../../numa/demand.js';
import { nodeRequests } from '../../numa/eligibility.js';
import { isPinnable, needsAdmission } from '../../numa/pinning.js';
import { readTopology, type Topology, type TopologyObject } from '../../numa/zones.js';
import { podName } from './eviction.js';

// A drain leaves DaemonSet pods and static pods on their node, so the changed kubelet must admit them again.

interface StayingPod {
  readonly name: string;
  readonly demand: Demand;
}

interface FixFinding extends Finding {
  /** Findings with the same key are reported as one. Without a key, their messages must be the same. */
  readonly groupKey?: string;
}

export const UNSUITABLE_POD =
  'Change the resources of the DaemonSet or static pod, or keep it off the node. Then run the command again.';

export function stays(pod: Pod): boolean {
  const controller = controllerOf(pod);
  return controller !== undefined && is(controller, DAEMON_SET, NODE);
}

/** The pods that stay on each of these nodes. */
async function readStaying(api: Api, nodes: readonly string[]): Promise<Map<string, StayingPod[]>> {
  const staying = new Map(nodes.map((node) => [node, new Map<string, StayingPod>()]));
  const matching = (pod: Pod) => {
    const name = podName(pod);
    if (pod.spec && stays(pod))
      staying.get(pod.spec.nodeName ?? '')?.set(name, { name, demand: demandOf(pod.spec) });
    return false;
  };
  const where = nodes.length === 1 ? `spec.nodeName=${nodes.join()},` : '';
  await api.list<Pod>(POD, { fields: `${where}status.phase!=Succeeded,status.phase!=Failed`, matching });
  return new Map([...staying].map(([node, pods]) => [node, [...pods.values()]]));
}

function reservedBy(config: KubeletConfig): Reserved {
  const listed = sumBy(config.reservedSystemCPUs.split(',').filter(Boolean), (part) => {
    const [first = 0, last = first] = part.split('-').map(Number);
    return last - first + 1;
  });
  const counted = amountOf(config.kubeReserved?.cpu) + amountOf(config.systemReserved?.cpu);
  const memory = new Map(
    config.reservedMemory.map(({ numaNode, limits }) => [numaNode, amountOf(limits.memory)]),
  );
  return { cpu: listed > 0 ? BigInt(listed) * ONE : counted, memory };
}

/**
 * Says so if the fix would leave too little allocatable CPU for the pods.
 * Reserving CPUs lowers the allocatable amount, and a kubelet that starts checks its pods against it.
 */
function outOfCpu(
  { node, config }: NodeFix,
  fixed: KubeletConfig,
  pods: readonly StayingPod[],
): string | undefined {
  const allocatable = node.status?.allocatable?.cpu;
  const more = reservedBy(fixed).cpu - reservedBy(config).cpu;
  if (allocatable === undefined || more <= 0n) return undefined;
  const [left, needed] = [
    parseQuantity(allocatable) - more,
    sum(pods.map(({ demand }) => nodeRequests(demand).get('cpu') ?? 0n)),
  ];
  return needed > left
    ? `Its DaemonSet pods request ${formatAmount('cpu', needed)} cpu and ${formatAmount('cpu', left)} would be left, so the kubelet would refuse one with OutOfcpu.`
    : undefined;
}

/** The first pod that the fixed kubelet would refuse on the drained node, with the doubts about that prediction. */
function firstRefused(node: Node, kubelet: KubeletConfig, topology: Topology, pods: readonly StayingPod[]) {
  const capacity = new Map(Object.entries(mapValues(node.status?.capacity ?? {}, parseQuantity)));
  const { cpu, memory } = reservedBy(kubelet);
  const zones = withManagersOn(topology, { cpu: divideUp(cpu, ONE) * ONE, memory }, capacity);
  const facts = { topology: zones, kubelet, residents: [], threadsPerCore: threadsPerCore(node, []) };
  return explore(
    (choose) => {
      const machine = machineOf(facts, zones, choose);
      return pods
        .map(({ name, demand }) => ({ name, refusal: place(machine, demand).refusal }))
        .find(({ refusal }) => refusal);
    },
    (refused) => String(refused !== undefined),
  );
}

function checkFix(
  fix: NodeFix,
  object: TopologyObject | undefined,
  pods: readonly StayingPod[],
): FixFinding[] {
  const fixed = withFix(fix.config, fix.fragment);
  const hint = UNSUITABLE_POD;
  const short = outOfCpu(fix, fixed, pods);
  if (short) return [fault('DaemonSetRefused', short, hint)];
  const pinned = pods.filter(({ demand }) => needsAdmission(demand));
  if (pinned.length === 0) return [];
  const topology = object && readTopology(object);
  const unchecked = (cause: string) => [
    warning(
      'DaemonSetUnchecked',
      `tasd cannot tell whether the fixed kubelet will admit the DaemonSet pods, and will check that after the change. ${cause}`,
      hint,
    ),
  ];
  if (!topology?.zones.some(({ cpus }) => cpus > 0n)) return unchecked(DOUBTS.noZones);
  const { likeliest, doubts } = firstRefused(fix.node, fixed, topology, pinned);
  if (!likeliest?.refusal) return doubts.slice(0, 1).flatMap((doubt) => unchecked(DOUBTS[doubt]));
  const { reason, cause } = likeliest.refusal;
  const message = `Its kubelet would refuse the pod ${likeliest.name} with ${reason}: ${cause}.`;
  const finding = fault(
    'DaemonSetRefused',
    [message, ...doubts.map((doubt) => DOUBTS[doubt])].join(' '),
    hint,
  );
  // The names of a DaemonSet's pods differ only in their suffix, so the findings of all its nodes get one key.
  const nameStem = likeliest.name.replace(/-\w+$/, '');
  return [{ ...finding, groupKey: JSON.stringify([nameStem, reason, cause, doubts]) }];
}

/** Refuses a fix under which a pod that stays on its node would no longer be admitted. */
export async function refuseFixesThatRejectPods(
  { api, recorder }: Run,
  given: readonly NodeFix[],
): Promise<void> {
  const fixes = given.filter(({ fragment }) => Object.keys(fragment).length > 0);
  if (fixes.length === 0) return;
  const [staying, topologies] = await all([
    readStaying(api, namesOf(fixes.map(({ node }) => node))),
    api.list<TopologyObject>(TOPOLOGY).catch(when([403], [])),
  ]);
  const byName = new Map(topologies.map((each) => [each.metadata.name, each]));
  const found = fixes.flatMap((fix) => {
    const { name } = fix.node.metadata;
    return checkFix(fix, byName.get(name), staying.get(name) ?? []).map((finding) => ({
      ...finding,
      node: name,
    }));
  });
  const groups = [...groupBy(found, ({ groupKey, message }) => groupKey ?? message).values()];
  const findings = groups.map((group) => ({ ...group[0], nodes: group.map(({ node }) => node) }));
  for (const { severity, nodes, message } of findings)
    if (severity === 'warning') recorder.warn(`${nameNodes(nodes)}: ${message}`);
  refuseIfAny(
    errorsIn(findings).map((each) => ({
      ...each,
      message: `Nothing was changed, since the fix does not suit ${nameNodes(each.nodes)}. ${each.message}`,
    })),
  );
}

/** Names the pinned pods that stayed on a node through its change. */
export async function warnOfStayingPinnedPods({ api, recorder }: Run, node: string): Promise<void> {
  const pods = (await readStaying(api, [node])).get(node) ?? [];
  const names = pods.filter(({ demand }) => isPinnable(demand)).map(({ name }) => name);
  if (names.length > 0)
    recorder.warn(
      `A drain leaves these pinned pods on ${node}. Those that started before the change keep their old placement until they restart: ${nameSome(names)}. Delete a DaemonSet's pod, and it is made anew. A static pod is made anew when its manifest changes.`,
    );
}
