import { canonical } from '../../base/data.js';
import { all } from '../../base/errors.js';
import { fault, type Finding } from '../../base/finding.js';
import { nameNodes } from '../../base/text.js';
import { deleteAndAwaitSteps } from '../../engine/plan/delete-steps.js';
import type { Deletion, Target } from '../../engine/plan/gate.js';
import { type Step, stepId } from '../../engine/plan/plan.js';
import { waitStep } from '../../engine/plan/steps.js';
import { claimantOf, describeOwner, ownerOf } from '../../engine/state/ownership.js';
import { awaitGone, awaitVacated } from '../../engine/wait/gone.js';
import { COMPONENT_LABEL } from '../../kube/labels.js';
import { namesOf } from '../../kube/nodes.js';
import { describe, isTerminating, keyOf, type KubeObject } from '../../kube/objects.js';
import { HOSTNAME, matchesSelector, serves } from '../../kube/placement.js';
import type { Run } from '../../kube/recorder.js';
import type { Node, Workload } from '../../kube/types.js';
import { poolOf } from '../../stack/components/parts/pool.js';
import { isInherited } from '../../stack/predecessor.js';
import { isUpdater } from '../../stack/updaters/recognise.js';

/** The cluster's nodes, and all of its updaters, tasd's or not. */
export interface NodesAndUpdaters {
  readonly nodes: readonly Node[];
  readonly updaters: readonly Workload[];
}

/** The write of one updater's DaemonSet, and what must happen before that write. */
export interface Move {
  readonly updater: Workload;
  /** The updaters that give up nodes to this updater, and so are written first. */
  readonly after: readonly Workload[];
  /** The nodes that this updater gains. The pods of the `others` must have left these nodes first. */
  readonly gains: readonly string[];
  readonly others: readonly Workload[];
}

/**
 * The way from one set of updaters to another. The deletions come first, and the moves follow once the deleted pods are
 * gone. If there is a refusal, none of this may run.
 */
export interface Transition {
  readonly deletions: readonly Workload[];
  readonly moves: readonly Move[];
  readonly refusals: readonly Finding[];
}

const same = (a: Workload, b: Workload) => keyOf(a) === keyOf(b);

/** Whether the first updater's pod anti-affinity keeps its pods off every node that has a pod of the `other`. */
function avoids({ metadata, spec }: Workload, other: Workload): boolean {
  const terms =
    spec.template.spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const labels = other.spec.template.metadata?.labels ?? {};
  return terms.some(
    ({ topologyKey, labelSelector, namespaceSelector, namespaces = [metadata.namespace] }) =>
      topologyKey === HOSTNAME &&
      (canonical(namespaceSelector) === '{}' || namespaces.includes(other.metadata.namespace ?? '')) &&
      labelSelector &&
      matchesSelector(labelSelector, labels),
  );
}

function overlappingPools(
  pool: string,
  other: string,
  installed: boolean,
  nodes: readonly string[],
): Finding {
  const message = `The pool ${pool} and the ${installed ? 'installed ' : ''}pool ${other} both select ${nameNodes(nodes)}, and a node takes one updater.`;
  const hint = installed
    ? 'Deploy all pools in one run, without --pool or the name of an updater, so that the nodes can move.'
    : 'Narrow a nodeSelector, or relabel those nodes.';
  return fault('PoolOverlap', message, hint, { nodes, subject: 'pools' });
}

function secondUpdater(updater: Workload, other: Workload, nodes: readonly string[]): Finding {
  const [pool, otherPool] = [poolOf(updater), poolOf(other)];
  if (pool && otherPool && (!other.metadata.uid || ownerOf(other)))
    return overlappingPools(pool, otherPool, !!other.metadata.uid, nodes);
  const whose = other.metadata.uid ? `, which belongs to ${describeOwner(other)}` : '';
  const message = `${describe(updater)} would be a second topology updater on ${nameNodes(nodes)}, beside ${describe(other)}${whose}.`;
  const apart = pool
    ? `leave those nodes to the other one. For that, narrow pools.${pool}.nodeSelector, or give the pool "updater: none" and no other setting but its selector.`
    : 'give them different nodes with --node-selector.';
  if (ownerOf(other)) {
    const hint = `Pass --replace-updater to swap them, or ${apart}`;
    return fault('UpdaterInstalled', message, hint, { nodes, liftedBy: '--replace-updater' });
  }
  if (other.metadata.uid && isInherited(other) && !claimantOf(other)) {
    const hint =
      'It comes from an earlier install. Pass --adopt to replace it, with --replace-updater if it is the other kind.';
    return fault('UpdaterInstalled', message, hint, { nodes, liftedBy: '--adopt' });
  }
  const hint = `Two updaters overwrite each other. Keep one, or ${apart}`;
  return fault('SecondUpdater', message, hint, { nodes, subject: 'topology updater' });
}

function tradeOfNodes(stuck: readonly Move[]): Finding {
  const message = `${stuck.map(({ updater }) => describe(updater)).join(' and ')} would trade nodes, so both would run there for a while.`;
  const hint = 'Remove one of them first, or move the nodes in one direction at a time.';
  return fault('SecondUpdater', message, hint, { subject: 'topology updater' });
}

/** Sorts the moves so that each comes after the moves that it needs. The `stuck` moves wait on a dependency cycle. */
function inOrder(moves: readonly Move[]): { ordered: Move[]; stuck: readonly Move[] } {
  const free = moves.filter(({ after }) => !moves.some(({ updater }) => after.includes(updater)));
  if (free.length === 0) return { ordered: [], stuck: moves };
  const { ordered, stuck } = inOrder(moves.filter((move) => !free.includes(move)));
  return { ordered: [...free, ...ordered], stuck };
}

/**
 * Works out how to get from the updaters `before` to the updaters `after`, with never two updaters on a node. An
 * updater that the run leaves alone must be the same object in both lists. A terminating updater counts as a deletion
 * if it is in the way.
 */
export function transition(
  before: readonly Workload[],
  after: readonly Workload[],
  nodes: readonly Node[],
): Transition {
  const served = new Map(
    [...before, ...after].map((each) => [each, new Set(namesOf(nodes.filter((node) => serves(each, node))))]),
  );
  const nodesOf = (updater?: Workload) => (updater && served.get(updater)) ?? new Set<string>();
  const sharedBy = (a: Workload, b: Workload) => [...nodesOf(a)].filter((node) => nodesOf(b).has(node));
  const running = before.filter((updater) => !isTerminating(updater));
  const written = after.filter((updater) => !before.includes(updater));
  const inTheWay = (old: Workload) =>
    written.some((updater) => !same(updater, old) && sharedBy(updater, old).length > 0);
  const deletions = before.filter((old) =>
    isTerminating(old) ? inTheWay(old) : !after.some((updater) => same(updater, old)),
  );
  const untouched = after.filter((updater) => running.includes(updater));

  const overlaps = written.flatMap((updater, index) =>
    [...written.slice(index + 1), ...untouched].flatMap((other) => {
      const shared = sharedBy(updater, other);
      return shared.length > 0 ? secondUpdater(updater, other, shared) : [];
    }),
  );
  /** `relying` lists the updaters that rely on anti-affinity alone to keep them off another pool's nodes. */
  const moveOf = (updater: Workload, relying: readonly Workload[]): Move => {
    const isKeptFrom = (other: Workload) =>
      avoids(updater, other) && (poolOf(updater) === poolOf(other) || relying.includes(updater));
    const had = nodesOf(running.find((old) => same(old, updater)));
    const gains = [...nodesOf(updater)].filter((node) => !had.has(node));
    const others = before.filter(
      (other) => !same(other, updater) && !deletions.includes(other) && !isKeptFrom(other),
    );
    const givers = others.filter((other) => gains.some((node) => nodesOf(other).has(node)));
    const first = written.filter((each) => givers.some((giver) => same(giver, each)));
    // If anti-affinity keeps this updater away from another pool, wait for that pool only if it has the gained nodes.
    return {
      updater,
      gains,
      others: others.filter((other) => givers.includes(other) || !avoids(updater, other)),
      after: first,
    };
  };
  const trading = inOrder(written.map((updater) => moveOf(updater, []))).stuck.map(({ updater }) => updater);
  const { ordered, stuck } = inOrder(written.map((updater) => moveOf(updater, trading)));
  return {
    deletions,
    moves: ordered,
    refusals: [...overlaps, ...(stuck.length > 0 ? [tradeOfNodes(stuck)] : [])],
  };
}

/** The updaters once the `wanted` ones are written and the `leaving` ones deleted. */
export function updatersOnceWritten(
  wanted: readonly KubeObject[],
  leaving: readonly Target[],
  updaters: readonly Workload[],
): Workload[] {
  const touched = new Set([...wanted, ...leaving.map(({ live }) => live)].map(keyOf));
  return [...wanted.filter(isUpdater), ...updaters.filter((updater) => !touched.has(keyOf(updater)))];
}

export function transitionTo(
  wanted: readonly KubeObject[],
  leaving: readonly Target[],
  { updaters, nodes }: NodesAndUpdaters,
): Transition {
  return transition(updaters, updatersOnceWritten(wanted, leaving, updaters), nodes);
}

/** The deletions and waits that a transition adds to the writes of a plan. `targets` are that plan's deletions. */
export function transitionSteps({ deletions, moves }: Transition, targets: readonly Deletion[]): Step[] {
  const writes = moves.map(({ updater }) => stepId('write', updater));
  const displaced = (moves.length > 0 ? deletions : []).flatMap((live) => {
    const target = targets.find((each) => keyOf(each.live) === keyOf(live));
    return target
      ? deleteAndAwaitSteps(target, 'apply', writes)
      : waitStep('gone', 'apply', { live }, awaitGone, { blocks: writes });
  });
  const handovers = moves.map(({ updater, after, gains, others }) => {
    const until = (run: Run) =>
      all(gains.length > 0 ? others.map((other) => awaitVacated(run, other, gains)) : []);
    const edges = { needs: after.map((giver) => stepId('write', giver)), blocks: [stepId('write', updater)] };
    const target = { component: updater.metadata.labels?.[COMPONENT_LABEL], live: updater };
    return waitStep('vacated', 'apply', target, until, edges);
  });
  return [...displaced, ...handovers];
}
