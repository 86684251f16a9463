import { uniq } from 'es-toolkit';
import { type Step, stepId } from '../../engine/plan/plan.js';
import { waitStep } from '../../engine/plan/steps.js';
import { type Inventory, inventoryObject } from '../../engine/state/inventory.js';
import { ownerOf } from '../../engine/state/ownership.js';
import { awaitVacated } from '../../engine/wait/gone.js';
import type { Api } from '../../kube/client/api.js';
import { TOPOLOGY } from '../../kube/kinds.js';
import { namesOf } from '../../kube/nodes.js';
import { isTrue, type KubeObject } from '../../kube/objects.js';
import { serves } from '../../kube/placement.js';
import type { Node, Workload } from '../../kube/types.js';
import { slimTopology, writerOf } from './topologies.js';
import type { Surroundings } from './transition.js';

// While other pools of an updater stay, only the NodeResourceTopology objects of the nodes that lose it may go.

/** The nodes that these pools serve now, and that no updater will serve `after`. Without `pools`, as when a DaemonSet is gone, any node. */
export function vacatedNodes(
  pools: readonly Workload[] | undefined,
  after: readonly Workload[],
  nodes: readonly Node[],
): string[] {
  const servedBy = (updaters: readonly Workload[], node: Node) => updaters.some((each) => serves(each, node));
  return namesOf(nodes.filter((node) => (!pools || servedBy(pools, node)) && !servedBy(after, node)));
}

/** The inventory with the nodes that it is to vacate, so that a rerun after a kill still knows them. */
export function vacating(inventory: Inventory, more: readonly string[]): Inventory {
  const vacated = uniq([...(inventory.content.vacated ?? []), ...more]);
  return vacated.length > 0 ? { ...inventory, content: { ...inventory.content, vacated } } : inventory;
}

/** Deletes what the updater published on the vacated nodes, once its pods have left them. */
export function vacateSteps(
  { component, content: { vacated = [] } }: Inventory,
  { updaters, nodes }: Surroundings,
  after: readonly Workload[],
): Step[] {
  const names = new Set(vacated);
  const own = nodes.filter(({ metadata }) => names.has(metadata.name));
  for (const node of own) if (after.some((each) => serves(each, node))) names.delete(node.metadata.name);
  if (names.size === 0) return [];
  // A node that is down cannot confirm that its pod has ended, but it writes nothing either.
  const up = namesOf(own.filter((node) => names.has(node.metadata.name) && isTrue(node, 'Ready')));
  const waits = updaters
    .filter((live) => ownerOf(live) === component)
    .map((live) =>
      waitStep('left', 'clean up', { component, live }, (run) => awaitVacated(run, live, up), {
        needs: [stepId('write', live), stepId('delete', live)],
      }),
    );
  const matching = (topology: KubeObject) =>
    names.has(topology.metadata.name) && writerOf(topology)?.updater.name === component;
  const find = (api: Api) => api.list(TOPOLOGY, { metadataOnly: true, slim: slimTopology, matching });
  const object = inventoryObject(component);
  return [
    ...waits,
    {
      type: 'sweep',
      id: stepId('sweep', object),
      phase: 'clean up',
      component,
      object,
      find,
      needs: waits.map(({ id }) => id),
    },
  ];
}
