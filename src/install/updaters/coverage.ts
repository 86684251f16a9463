import { partition } from 'es-toolkit';
import type { Member } from '../../engine/plan/comparison.js';
import type { Target } from '../../engine/plan/gate.js';
import type { Inventory } from '../../engine/state/inventory.js';
import { isInstalled } from '../../engine/state/recovery.js';
import { is, NAMESPACE } from '../../kube/kinds.js';
import { namesOf } from '../../kube/nodes.js';
import { keyOf, type KubeObject, type Ref } from '../../kube/objects.js';
import { serves, staysOn } from '../../kube/placement.js';
import type { Node, Workload } from '../../kube/types.js';
import { type Updater, UPDATERS } from '../../stack/components/registry.js';
import { isUpdater, updaterIn } from '../../stack/updaters/recognise.js';
import { writerOf } from '../../stack/updaters/topologies.js';
import type { NodesAndUpdaters } from './transition.js';

// A NodeResourceTopology belongs to its node. It is deleted exactly when no updater covers that node any more.

/**
 * A DaemonSet that an inventory lists, but that someone has deleted. It still counts as covering the nodes that it is
 * meant for.
 */
export interface MissingUpdater {
  readonly ref: Ref;
  /** The DaemonSet as the history stores it. It is absent if the history does not have it. */
  readonly recorded?: Workload;
}

/** The nodes, their NodeResourceTopology objects, and the updaters that publish these objects or are meant to. */
export interface TopologyPublishers extends NodesAndUpdaters {
  readonly missingUpdaters: readonly MissingUpdater[];
  /** The metadata of the NodeResourceTopology objects. */
  readonly topologies: readonly KubeObject[];
}

/** What a run writes, what it deletes, what it finds deleted already, and the inventories of its components. */
export interface UpdaterChanges {
  readonly wanted: readonly KubeObject[];
  readonly leaving: readonly Target[];
  readonly absent: readonly Member[];
  readonly inventories: readonly Inventory[];
}

/** What a run does to the nodes of one type of updater. */
export interface UpdaterCoverage {
  readonly updater: Updater;
  /** The DaemonSets of this type that the run changes or deletes, as they are before the run. */
  readonly before: readonly Workload[];
  /** Whether the run removes the last DaemonSet of this type from the cluster. */
  readonly ends: boolean;
  /** The nodes that the `before` DaemonSets served, and that have no updater after the run. */
  readonly uncovered: readonly string[];
  /** The nodes that the `before` DaemonSets served, and that go to an updater of another type. */
  readonly handedOver: readonly string[];
  /** Whether this updater leaves a NodeResourceTopology behind that no updater covers, so that it must be deleted. */
  readonly abandons: (topology: KubeObject) => boolean;
  /** Whether the run gives the node to another type of updater. */
  readonly isReplacedOn: (node: string) => boolean;
}

export interface Coverage {
  readonly byUpdater: readonly UpdaterCoverage[];
  /** The namespaces that the run takes an updater out of, or deletes. */
  readonly leftNamespaces: ReadonlySet<string>;
}

function nodesOf(nodes: readonly Node[], daemonSets: readonly Workload[], runs: typeof serves): Set<string> {
  return new Set(namesOf(nodes.filter((node) => daemonSets.some((each) => runs(each, node)))));
}

/**
 * The time at which an updater was installed. An NRT that was written earlier comes from another install, and is not
 * this updater's to delete.
 */
function installTime(inventory: Inventory | undefined, before: readonly Workload[]): string | undefined {
  const times = [inventory?.live, ...before].flatMap((each) => each?.metadata.creationTimestamp ?? []);
  return times.sort()[0] ?? (inventory?.lost ? '' : undefined);
}

export function coverageOf(
  { wanted, leaving, absent, inventories }: UpdaterChanges,
  { nodes, updaters, missingUpdaters }: TopologyPublishers,
): Coverage {
  const deleted = leaving.map(({ live }) => live);
  const touched = new Set([...wanted, ...deleted, ...absent.map(({ ref }) => ref)].map(keyOf));
  const recorded = missingUpdaters.flatMap((each) => each.recorded ?? []);
  const [changed, untouched] = partition([...updaters, ...recorded], (each) => touched.has(keyOf(each)));
  const written = wanted.filter(isUpdater);
  const after = [...written, ...untouched];
  const running = new Set(updaters.map(keyOf));
  // A taint that was added later keeps new pods off a node, but does not evict the pods that run there.
  const covers = (daemonSet: Workload, node: Node) =>
    (running.has(keyOf(daemonSet)) ? staysOn : serves)(daemonSet, node);
  const covered = nodesOf(nodes, after, covers);
  const existing = new Set(namesOf(nodes));
  // A missing DaemonSet that the history does not have may be meant for any node.
  const knowsAll = missingUpdaters.every((each) => each.recorded ?? touched.has(keyOf(each.ref)));

  const ofUpdater = (updater: Updater): UpdaterCoverage => {
    const isOfType = (daemonSet: Workload) => updaterIn(daemonSet) === updater;
    const inventory = inventories.find((each) => each.component === updater.name && isInstalled(each));
    const [before, staying] = [changed.filter(isOfType), after.filter(isOfType)];
    const served = nodesOf(nodes, before, staysOn);
    // A DaemonSet that someone deleted does not hold its nodes against another updater.
    const stillServed = nodesOf(
      nodes,
      staying.filter((each) => !recorded.includes(each)),
      covers,
    );
    const taken = nodesOf(
      nodes,
      written.filter((each) => !isOfType(each)),
      covers,
    );
    const ends = staying.length === 0 && (inventory !== undefined || before.length > 0);
    const since = installTime(inventory, before);
    const isReplacedOn = (node: string) => taken.has(node) && !stillServed.has(node);
    const abandons = (topology: KubeObject) => {
      const [node, writer] = [topology.metadata.name, writerOf(topology)];
      if (!writer || covered.has(node)) return false;
      const isOwn = writer.updater === updater && since !== undefined && writer.time >= since;
      return served.has(node) || (isOwn && knowsAll && (ends || existing.has(node)));
    };
    const uncovered = [...served].filter((node) => !covered.has(node));
    return {
      updater,
      before,
      ends,
      uncovered,
      handedOver: [...served].filter(isReplacedOn),
      abandons,
      isReplacedOn,
    };
  };
  const homes = [
    ...changed.map(({ metadata }) => metadata.namespace ?? ''),
    ...deleted.filter((live) => is(live, NAMESPACE)).map(({ metadata }) => metadata.name),
  ];
  return {
    byUpdater: UPDATERS.map(ofUpdater),
    leftNamespaces: new Set(
      homes.filter((home) => !after.some(({ metadata }) => metadata.namespace === home)),
    ),
  };
}
