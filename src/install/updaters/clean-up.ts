import { uniq } from 'es-toolkit';
import { asJson } from '../../base/data.js';
import type { Target } from '../../engine/plan/gate.js';
import { tierOf } from '../../engine/plan/order.js';
import { need, type Need } from '../../engine/plan/permissions.js';
import { type PlanPhase, type Step, stepId } from '../../engine/plan/plan.js';
import { waitStep } from '../../engine/plan/steps.js';
import { inventoryObject } from '../../engine/state/inventory.js';
import { awaitGone, awaitVacated } from '../../engine/wait/gone.js';
import { retryOnConflict, when } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { NAMESPACE, POD, TOPOLOGY } from '../../kube/kinds.js';
import { namesOf } from '../../kube/nodes.js';
import { isTrue, type KubeObject, refOf } from '../../kube/objects.js';
import type { TopologyObject } from '../../numa/zones.js';
import { listTopologies, writerOf } from '../../stack/updaters/topologies.js';
import type { Coverage, TopologyPublishers, UpdaterCoverage } from './coverage.js';
import { toDeleteTopology, toReleaseTopology } from './warrants.js';

/** The kubelet's settings, which stay true whichever updater has published them. */
const LASTING_ATTRIBUTES = ['topologyManagerPolicy', 'topologyManagerScope'];

export interface CleanUp {
  /** What the run deletes. */
  readonly leaving: readonly Target[];
  /** The phase in which abandoned NodeResourceTopology objects are deleted. If it is absent, they all stay. */
  readonly deleteIn?: PlanPhase;
}

/**
 * The merge patch that removes a former updater's annotations, attributes and owner references from a
 * NodeResourceTopology. It is undefined if there are none.
 */
function releasePatch({ byUpdater, leftNamespaces }: Coverage, topology: TopologyObject) {
  const { name, annotations = {}, ownerReferences: owners = [] } = topology.metadata;
  const former = byUpdater
    .filter(({ isReplacedOn }) => isReplacedOn(name))
    .map(({ updater }) => updater.updater);
  const isStale = former.some((each) => each === writerOf(topology)?.updater.updater);
  const marks = former.flatMap((each) => each.annotations).filter((key) => key in annotations);
  // The garbage collector would delete the object with the namespace that owns it.
  const isFormerOwner = (owner: { kind: string; name: string }) =>
    owner.kind === NAMESPACE.kind &&
    (leftNamespaces.has(owner.name) || former.some((each) => each.ownsTopologies));
  const lasts = (attribute: { name: string }) =>
    isStale
      ? LASTING_ATTRIBUTES.includes(attribute.name)
      : !former.some(({ attributes }) => attributes.includes(attribute.name));
  const { attributes = [] } = topology;
  if (marks.length === 0 && !owners.some(isFormerOwner) && attributes.every(lasts)) return undefined;
  return asJson({
    attributes: topology.attributes?.filter(lasts),
    metadata: {
      annotations: Object.fromEntries(marks.map((key) => [key, null])),
      ownerReferences: owners.filter((owner) => !isFormerOwner(owner)),
    },
  });
}

async function release(api: Writer, coverage: Coverage, found: KubeObject): Promise<void> {
  await retryOnConflict(async () => {
    const live = await api.get<TopologyObject>(refOf(found));
    const patch = live && releasePatch(coverage, live);
    if (patch) await api.patch(toReleaseTopology(live, coverage), patch);
  }).catch(when([404], undefined));
}

/**
 * The steps that wait until an updater's pods have left the nodes in `left`. A pod that still ran would write its NRT
 * again. A node that is down cannot confirm that its pod has ended, but it writes nothing either.
 */
function podsLeftSteps(
  { updater, before, ends }: UpdaterCoverage,
  left: readonly string[],
  { nodes }: TopologyPublishers,
): Step[] {
  const leftNodes = new Set(left);
  const up = namesOf(nodes.filter((node) => leftNodes.has(node.metadata.name) && isTrue(node, 'Ready')));
  return before
    .filter(({ metadata }) => metadata.uid !== undefined && (ends || up.length > 0))
    .map((live) => {
      const target = { component: updater.name, live };
      const edges = { needs: [stepId('write', live), stepId('delete', live)] };
      return ends
        ? waitStep('gone', 'clean up', target, awaitGone, edges)
        : waitStep('left', 'clean up', target, (run) => awaitVacated(run, live, up), edges);
    });
}

/**
 * The steps that delete the NodeResourceTopology objects of the nodes that lose their last updater, and remove a former
 * updater's traces from the other NRTs. They depend only on the cluster's state, so a rerun finishes what a killed run
 * began.
 */
export function cleanUpSteps(
  coverage: Coverage,
  cluster: TopologyPublishers,
  { leaving, deleteIn }: CleanUp,
): Step[] {
  const blocks = leaving
    .filter(({ live }) => tierOf(live) === 'container')
    .map(({ live }) => stepId('delete', live));
  const isDeleted = (topology: KubeObject) =>
    !!deleteIn && coverage.byUpdater.some(({ abandons }) => abandons(topology));
  const hasTraces = (topology: KubeObject) =>
    releasePatch(coverage, topology) !== undefined && !isDeleted(topology);

  const stepsOf = (own: UpdaterCoverage): Step[] => {
    const { updater, before, ends, uncovered, handedOver, abandons, isReplacedOn } = own;
    const isOwnTrace = (topology: KubeObject) =>
      isReplacedOn(topology.metadata.name)
        ? writerOf(topology)?.updater === updater || hasTraces(topology)
        : !!updater.updater.ownsTopologies && hasTraces(topology);
    const abandoned = cluster.topologies.filter(abandons).map(({ metadata }) => metadata.name);
    const deletes = deleteIn !== undefined && (ends || uncovered.length + abandoned.length > 0);
    const leavesHome =
      updater.updater.ownsTopologies &&
      before.some(({ metadata }) => coverage.leftNamespaces.has(metadata.namespace ?? ''));
    const releases = handedOver.length > 0 || leavesHome === true || cluster.topologies.some(isOwnTrace);
    if (!deletes && !releases) return [];

    const waits = podsLeftSteps(own, uniq([...uncovered, ...abandoned, ...handedOver]), cluster);
    const object = inventoryObject(updater.name);
    const sweep = {
      type: 'sweep',
      component: updater.name,
      object,
      needs: waits.map(({ id }) => id),
      blocks,
      warrantFor: (found: KubeObject) => toDeleteTopology(found, own),
    } as const;
    const deletion = (phase: PlanPhase): Step => ({
      ...sweep,
      id: stepId('sweep', object),
      phase,
      find: (api) => listTopologies(api, abandons),
    });
    const releasing: Step = {
      ...sweep,
      id: stepId('release', object),
      phase: 'clean up',
      find: (api) => listTopologies(api, isOwnTrace),
      insteadOfDelete: (api, found) => release(api, coverage, found),
    };
    return [...waits, ...(deletes ? [deletion(deleteIn)] : []), ...(releases ? [releasing] : [])];
  };
  return coverage.byUpdater.flatMap(stepsOf);
}

/** The rights that the steps from `cleanUpSteps` need. */
export function cleanUpNeeds(steps: readonly Step[]): Need[] {
  return steps.map((step) =>
    step.type === 'sweep'
      ? need(step.insteadOfDelete ? 'list get patch' : 'list delete', TOPOLOGY)
      : need('list', { ...POD, namespace: step.object.metadata.namespace }),
  );
}
