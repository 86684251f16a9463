import { sortBy, uniq } from 'es-toolkit';
import { command } from '../../base/command.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { byName } from '../../base/text.js';
import { poolOf } from '../../components/parts/pool.js';
import { ownerOf } from '../../engine/state/ownership.js';
import { isWorker, namesOf } from '../../kube/nodes.js';
import { isTerminating, isTrue, keyOf } from '../../kube/objects.js';
import { runsDaemon, selects, serves } from '../../kube/placement.js';
import { nodeOf } from '../../kube/pods.js';
import type { Node, Pod } from '../../kube/types.js';
import type { KubeletConfig } from '../../kubelet/config.js';
import { disagreements, missingDevices, RESTART } from '../../kubelet/published.js';
import { hasRecord } from '../../maintenance/record.js';
import {
  ALIGNING_POLICY,
  fatalNumbering,
  readTopology,
  type Topology,
  type TopologyObject,
} from '../../numa/zones.js';
import type { TargetPolicy } from '../../settings/shared.js';
import { renderedAs } from '../../stack/rendered.js';
import type { Scheduler } from '../../stack/schedulers/recognise.js';
import { mayUse } from '../../stack/schedulers/settings.js';
import { installedPools, targetOn } from '../../stack/updaters/pools.js';
import { poolRecordsIn, type StackSnapshot } from '../snapshot/stack.js';

interface NodeState {
  readonly node: Node;
  readonly topology?: TopologyObject;
  readonly kubelet?: KubeletConfig;
  /** Whether an updater is meant to run there, and its pod if it has one. */
  readonly served: boolean;
  /** Its pool is installed, but someone has deleted the pool's DaemonSet. That has a finding of its own. */
  readonly recorded: boolean;
  readonly pod?: Pod;
  /** Whether pods that rely on alignment could land there although no updater is meant to run there. */
  readonly exposed: boolean;
  /** The pools that are meant to run there. Absent if there are none anywhere. */
  readonly pools?: readonly string[];
  readonly target: TargetPolicy;
  readonly strategy: string;
}

/** There is no heartbeat, so an object is fresh only if the node and its updater pod are both well. */
function staleness({ node, pod, served }: NodeState): Finding | undefined {
  const stale = (cause: string, hint: string) =>
    fault('StaleTopology', `Its NodeResourceTopology is stale: ${cause}.`, hint);
  if (!pod && !served)
    return stale(
      'its updater is gone',
      `Deploy an updater there, or delete the object: ${command`kubectl delete noderesourcetopology ${node.metadata.name}`}`,
    );
  if (!isTrue(node, 'Ready')) return stale('the node is NotReady', 'Repair the node.');
  const working =
    pod &&
    isTrue(pod, 'Ready') &&
    (pod.spec?.readinessGates ?? []).every(({ conditionType }) => isTrue(pod, conditionType));
  return working
    ? undefined
    : stale(
        pod ? 'its updater pod is not working' : 'its updater pod is gone',
        `Run "${command`tasd deploy --reuse-config --wait`}", which says why.`,
      );
}

function coverage({ node, pools, served, recorded, pod }: NodeState): Finding[] {
  if (pools && !served && !recorded && isWorker(node)) {
    const hint =
      'Label it for a pool, tolerate its taints there, or add a pool with "updater: none" to leave it alone.';
    return [
      warning('Uncovered', 'No pool covers the node, so the scheduler learns nothing of its zones.', hint),
    ];
  }
  if (!pools || pools.length < 2) return [];
  const writer = pod?.spec?.nodeName ? poolOf(pod) : undefined;
  const message = `The pools ${pools.join(' and ')} all select the node. ${writer ? `The pod of ${writer} runs there, and keeps` : 'Only one of their pods can run there, which keeps'} the others Pending.`;
  return [fault('PoolOverlap', message, 'Relabel the node, or narrow a nodeSelector and deploy.')];
}

function noTopology({ served, exposed, pools }: NodeState): Finding[] {
  const message = 'The node has no NodeResourceTopology, so the scheduler lets any pod onto it.';
  if (served) return [fault('NoTopology', message, `${RESTART} If no object comes, read that pod's log.`)];
  const hint = 'Cover it with --node-selector or --toleration, or keep aligned pods off it.';
  return exposed && !pools ? [warning('NoTopology', message, hint)] : [];
}

function offTarget({ policy }: Topology, { kubelet, target }: NodeState): Finding[] {
  const { topologyManagerPolicy: wanted = ALIGNING_POLICY } = target;
  if (policy === wanted || (kubelet && kubelet.topologyManagerPolicy !== policy)) return [];
  const message =
    wanted === ALIGNING_POLICY
      ? `The policy is ${policy}, so the scheduler checks nothing there.`
      : `The policy is ${policy}, and the node's target is ${wanted}.`;
  return [warning('NotAligning', message, `Run "${command`tasd validate`}" for the kubelet settings.`)];
}

/** A node of a pool without an updater is only checked for being left alone. */
function intrusions(
  node: Node,
  pool: string,
  { served, pools = [] }: NodeState,
  { schedulers }: StackSnapshot,
): Finding[] {
  if (served) {
    const message = `The pool ${pools.join(' and ')} selects the node, which the pool ${pool} is to leave alone.`;
    return [fault('PoolOverlap', message, 'Relabel the node, or narrow a nodeSelector and deploy.')];
  }
  return isWorker(node) && schedulers.filter(isOurs).some(({ settings }) => mayUse(settings, node))
    ? [outdatedProfile('The scheduler may put pods on the node, which is to be left alone.')]
    : [];
}

function isOurs({ deployment }: Scheduler): boolean {
  return (ownerOf(deployment) ?? renderedAs(deployment)) !== undefined;
}

function outdatedProfile(message: string): Finding {
  const hint = `Run "${command`tasd deploy --reuse-config`}", which tells the scheduler of the pools.`;
  return warning('OutdatedProfile', message, hint);
}

function avoidedBySchedulers({ node, served }: NodeState, { schedulers }: StackSnapshot): Finding[] {
  return served && schedulers.filter(isOurs).some(({ settings }) => !mayUse(settings, node))
    ? [outdatedProfile('The scheduler puts no pod on the node, although an updater serves it.')]
    : [];
}

function fatalZones(topology: Topology, strategy: string): Finding[] {
  const message = fatalNumbering(topology, strategy);
  const hint =
    'Keep the updater off the node and delete its object. For a gap, --sched-scoring LeastNUMANodes or None also helps.';
  return message ? [fault('FatalZones', message, hint)] : [];
}

function checkNode(state: NodeState): Finding[] {
  const { node, topology: object, kubelet, strategy } = state;
  if (!object) return noTopology(state);
  const topology = readTopology(object);
  return [
    staleness(state) ?? [],
    disagreements(object, node, kubelet),
    offTarget(topology, state),
    missingDevices(topology, node),
    fatalZones(topology, strategy),
  ].flat();
}

function unfinishedMaintenance(node: string): Finding {
  const hint = `Run "${command`tasd maintain ${node}`}" to go on, or add --abort.`;
  return warning('UnfinishedMaintenance', 'Its maintenance is unfinished.', hint, { node });
}

function outlivedNode(node: string): Finding {
  const hint = `Delete it: ${command`kubectl delete noderesourcetopology ${node}`}`;
  return warning('NoSuchNode', 'Its NodeResourceTopology outlived the node.', hint, { node });
}

/** What is wrong with each node, its updater pod or its NodeResourceTopology. */
export function nodeFindings(snapshot: StackSnapshot): Finding[] {
  const { nodes, topologies, updaters, schedulers, pods, kubelets } = snapshot;
  const installed = installedPools(poolRecordsIn(snapshot));
  const running = updaters
    .flatMap((updater) => pods.get(keyOf(updater)) ?? [])
    .filter((pod) => !isTerminating(pod));
  // A pod that is bound comes last, and so counts in place of one that it keeps Pending.
  const podOn = new Map(
    sortBy(running, [(pod) => (pod.spec?.nodeName ? 1 : 0)]).map((pod) => [nodeOf(pod), pod]),
  );
  const specs = updaters.map(({ spec }) => spec.template.spec);
  const pooled = updaters.filter(poolOf);
  const names = new Set(namesOf(nodes));
  const ofNodes = nodes.flatMap((node) => {
    const { name } = node.metadata;
    const state = {
      node,
      topology: topologies.get(name),
      kubelet: kubelets.configs.get(name),
      pod: podOn.get(name),
      served: specs.some((spec) => runsDaemon(spec, node)),
      recorded: installed.some(
        (pool) => pool.has(node) && !pooled.some((each) => poolOf(each) === pool.name),
      ),
      exposed: isWorker(node) && specs.some((spec) => schedulers.length > 0 || selects(spec, node)),
      pools:
        pooled.length > 0
          ? uniq(pooled.filter((each) => serves(each, node)).map((each) => poolOf(each) ?? '')).sort(byName)
          : undefined,
      target: targetOn(node, installed),
      strategy: schedulers[0]?.settings.scoring.type ?? 'LeastAllocated',
    };
    const alone = installed.find((pool) => !pool.kubelet && pool.has(node));
    const findings = alone
      ? intrusions(node, alone.name, state, snapshot)
      : [...coverage(state), ...checkNode(state), ...avoidedBySchedulers(state, snapshot)];
    return findings.map((finding) => ({ ...finding, node: name }));
  });
  return [
    ...ofNodes,
    ...namesOf(nodes.filter(hasRecord)).map(unfinishedMaintenance),
    ...[...topologies.keys()].filter((name) => !names.has(name)).map(outlivedNode),
  ];
}
