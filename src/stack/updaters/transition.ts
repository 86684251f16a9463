import { all, type Problem } from '../../base/problem.js';
import type { Handover, Run } from '../../engine/model.js';
import { type Step, writes } from '../../engine/plan/change.js';
import type { Plan } from '../../engine/plan/change-set.js';
import type { JournalEntry } from '../../engine/state/inventory.js';
import { ownerOf } from '../../engine/state/ownership.js';
import { listNodes } from '../../kube/nodes.js';
import { describe, keyOf } from '../../kube/objects.js';
import { serves } from '../../kube/placement.js';
import type { Workload } from '../../kube/types.js';
import { type Surroundings, updaterIn } from './recognise.js';

// Nodes can pass from one updater to another while both DaemonSets stay, as when a node selector narrows.

function withHandover(step: Step, plan: Plan, { nodes, updaters }: Surroundings): Step {
  const { waitable, manifest, live } = step;
  if (!updaterIn(manifest) || !writes(step)) return step;
  // One that is pruned is deleted first, and a component's own DaemonSets keep apart by anti-affinity.
  const from = updaters.filter(
    (other) =>
      keyOf(other) !== keyOf(manifest) &&
      ownerOf(other) !== waitable.component &&
      !plan.prune.targets.some((target) => keyOf(target.live) === keyOf(other)),
  );
  if (from.length === 0) return step;
  const gained = nodes.filter(
    (node) => serves(manifest as Workload, node) && !(live && serves(live as Workload, node)),
  );
  if (gained.length === 0) return step;
  const narrowing = from.filter((other) => gained.some((node) => serves(other, node)));
  return {
    ...step,
    waitable: { ...waitable, needs: [...waitable.needs, ...narrowing.map(keyOf)] },
    handover: { from, nodes: gained.map(({ metadata }) => metadata.name) },
  };
}

/** The plan, with each updater held back until the others' pods have left the nodes that it gains. */
export function withHandovers(plan: Plan, surroundings: Surroundings): Plan {
  return { ...plan, steps: plan.steps.map((step) => withHandover(step, plan, surroundings)) };
}

/** The nodes that an updater gets back in a rollback, from those that took them in the run. */
export async function handback(
  { api }: Run,
  change: JournalEntry,
  changes: readonly JournalEntry[],
): Promise<Handover | undefined> {
  const restoresUpdater = (each: JournalEntry): each is JournalEntry & { before: Workload } =>
    each.before !== undefined && updaterIn(each.before) !== undefined;
  const others = changes.filter(restoresUpdater).filter(({ component }) => component !== change.component);
  if (!restoresUpdater(change) || others.length === 0) return undefined;
  const [nodes, found] = await all([listNodes(api), all(others.map(({ ref }) => api.get<Workload>(ref)))]);
  const from = found.filter((live) => live !== undefined);
  const taken = nodes.filter(
    (node) =>
      serves(change.before, node) &&
      from.some((live) => serves(live, node)) &&
      !others.some(({ before }) => serves(before, node)),
  );
  return taken.length > 0 ? { from, nodes: taken.map(({ metadata }) => metadata.name) } : undefined;
}

/** The pairs of steps in which the first updater takes nodes that the second gives up. */
export function handoversIn({ steps }: Plan): [Step, Step][] {
  const updaters = steps.filter(({ manifest }) => updaterIn(manifest));
  return updaters
    .filter(({ handover }) => handover)
    .flatMap((taker) =>
      updaters
        .filter(({ manifest }) => taker.waitable.needs.includes(keyOf(manifest)))
        .map((giver): [Step, Step] => [taker, giver]),
    );
}

/** Two updaters that each wait for the other to go first. */
export function crossedHandovers(plan: Plan): Problem[] {
  const crossed = handoversIn(plan).find(([taker, giver]) =>
    giver.waitable.needs.includes(keyOf(taker.manifest)),
  );
  if (!crossed) return [];
  return [
    {
      reason: 'SecondUpdater',
      message: `${crossed.map(({ manifest }) => describe(manifest)).join(' and ')} would trade nodes, so both would run there for a while.`,
      hint: 'Remove one of them first, or move the nodes in one direction at a time.',
    },
  ];
}
