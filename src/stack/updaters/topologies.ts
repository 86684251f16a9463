import { all } from '../../base/errors.js';
import { type Updater, UPDATERS } from '../../components/registry.js';
import type { Removal } from '../../engine/plan/change-set.js';
import { type PlanPhase, type Step, stepId } from '../../engine/plan/plan.js';
import { waitStep } from '../../engine/plan/steps.js';
import { inventoryObject } from '../../engine/state/inventory.js';
import { isInstalled } from '../../engine/state/recovery.js';
import { awaitGone } from '../../engine/wait/gone.js';
import type { Api } from '../../kube/client/api.js';
import { retryOnConflict, when } from '../../kube/client/errors.js';
import { TOPOLOGY } from '../../kube/kinds.js';
import { listNodes } from '../../kube/nodes.js';
import { type KubeObject, refOf } from '../../kube/objects.js';
import { serves } from '../../kube/placement.js';
import type { Workload } from '../../kube/types.js';
import { listUpdaters, updaterIn } from './recognise.js';

/** Keeps of a NodeResourceTopology's metadata what tells its age, owner and writer. */
export function slimTopology<T extends KubeObject>(topology: T): T {
  const managedFields = topology.metadata.managedFields?.map(({ manager, time }) => ({ manager, time }));
  return { ...topology, metadata: { ...topology.metadata, annotations: undefined, managedFields } };
}

/** Which updater last wrote a NodeResourceTopology, and when. */
export function writerOf({
  metadata: { managedFields = [] },
}: KubeObject): { updater: Updater; time: string } | undefined {
  const writes = managedFields.flatMap(({ manager = '', time = '' }) =>
    UPDATERS.filter(({ updater }) => updater.managers.includes(manager)).map((updater) => ({
      updater,
      time,
    })),
  );
  return writes.sort((a, b) => a.time.localeCompare(b.time)).at(-1);
}

/** Another install of the same updater writes under the same manager, so its nodes and its time rule it out. */
async function writtenBy(
  api: Api,
  updater: Updater,
  daemonSets: readonly Workload[],
  since: string,
  successors: readonly Workload[],
): Promise<KubeObject[]> {
  const [topologies, updaters] = await all([
    api.list(TOPOLOGY, { metadataOnly: true, slim: slimTopology }),
    listUpdaters(api),
  ]);
  const others = [...updaters, ...successors].filter(
    ({ metadata }) => !daemonSets.some((own) => own.metadata.uid === metadata.uid),
  );
  const candidates = topologies.filter((topology) => writerOf(topology)?.updater === updater);
  const isRecent = (topology: KubeObject) => (writerOf(topology)?.time ?? '') >= since;
  if (others.length === 0 && candidates.every(isRecent)) return candidates;

  const nodes = new Map((await listNodes(api)).map((node) => [node.metadata.name, node]));
  return candidates.filter((topology) => {
    const node = nodes.get(topology.metadata.name);
    const servedBy = (workloads: readonly Workload[]) =>
      node !== undefined && workloads.some((workload) => serves(workload, node));
    return !servedBy(others) && (isRecent(topology) || servedBy(daemonSets));
  });
}

/** NFD makes its namespace the owner, and the garbage collector would take the object with that. */
async function disown(api: Api, read: KubeObject): Promise<void> {
  await retryOnConflict(async (attempt) => {
    const live = attempt === 1 ? read : await api.get(refOf(read));
    const owners = live?.metadata.ownerReferences ?? [];
    const ownerReferences = owners.filter(({ kind }) => kind !== 'Namespace');
    if (live && ownerReferences.length < owners.length)
      await api.patch(live, { metadata: { ownerReferences } });
  }).catch(when([404], undefined));
}

/**
 * Deletes the NodeResourceTopology objects of the updaters that go, once their pods are gone, since a pod that
 * still ran would write its object again. With `keep`, they are saved from the garbage collector instead.
 * So are those of the nodes that one of the `wanted` updaters of the same type goes on serving.
 */
export function sweepSteps(
  { targets, ending }: Pick<Removal, 'targets' | 'ending'>,
  keep: boolean,
  phase: PlanPhase,
  blocks: readonly string[],
  wanted: readonly Workload[] = [],
): Step[] {
  return UPDATERS.flatMap((updater) => {
    const { name: component } = updater;
    const inventory = ending.find((each) => each.component === component && isInstalled(each));
    const successors = wanted.filter((each) => updaterIn(each) === updater);
    const own = targets.filter(({ live }) => updaterIn(live) === updater);
    if ((!inventory && own.length === 0) || (keep && !updater.updater.ownsTopologies)) return [];
    const daemonSets = own.map(({ live }) => live as Workload);
    const [since = ''] = [inventory?.live, ...daemonSets]
      .flatMap((each) => each?.metadata.creationTimestamp ?? [])
      .sort();
    const object = inventoryObject(component);
    const id = stepId('sweep', object);
    const find = (api: Api) => writtenBy(api, updater, daemonSets, since, successors);
    const gone = own.map((target) =>
      waitStep('gone', phase, target, awaitGone, { needs: [stepId('delete', target.live)] }),
    );
    const needs = gone.map((step) => step.id);
    const sweep = { type: 'sweep', phase, component, object, needs, blocks } as const;
    const findAll = (api: Api) => writtenBy(api, updater, daemonSets, since, []);
    const handsOver = successors.length > 0 && updater.updater.ownsTopologies;
    return [
      ...gone,
      { ...sweep, id, find, spare: keep ? disown : undefined },
      ...(handsOver
        ? [{ ...sweep, id: stepId('disown', object), find: findAll, spare: disown, needs: [id] }]
        : []),
    ];
  });
}
