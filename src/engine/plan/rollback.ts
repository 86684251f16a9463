import { all } from '../../base/errors.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import { DAEMON_SET, is, isWorkload, runsPods } from '../../kube/kinds.js';
import { listNodes, namesOf } from '../../kube/nodes.js';
import { isTrue, keyOf, type KubeObject } from '../../kube/objects.js';
import type { Journal } from '../execute/journal.js';
import type { Run } from '../recorder.js';
import { readInventory, type Content, type Inventory } from '../state/inventory.js';
import { awaitGone, awaitVacated } from '../wait/gone.js';
import type { Policy } from './change.js';
import { findOwned, readStakes } from './comparison.js';
import { gate, type Gated, type Target } from './gate.js';
import { arrange } from './order.js';
import { stepId, type KeepRule, type Step } from './plan.js';
import { deleteSteps, displaceSteps, keepSteps, needsItsOperator, recordStep, refsOwnedBy } from './steps.js';

/** What a rollback starts from. */
export interface Undo {
  /** What the run created, and is still tasd's. */
  readonly created: Gated;
  /** What it changed or deleted, as it was before. */
  readonly restores: readonly { readonly component: string; readonly object: KubeObject }[];
  /** Each inventory as it is now, with the content that it goes back to. */
  readonly inventories: readonly { readonly inventory: Inventory; readonly content: Content }[];
}

/** `before` are the inventories as the run found them. */
export async function readUndo(
  api: Api,
  journal: Journal,
  before: readonly Inventory[],
  policy: Policy,
): Promise<Undo> {
  const creations = journal.entries.filter((entry) => !entry.before);
  const made = new Set(creations.map(({ ref }) => keyOf(ref)));
  const read = async ({ component, content }: Inventory) => ({
    inventory: await readInventory(api, component),
    content: { ...content, members: content.members.filter((member) => !made.has(keyOf(member))) },
  });
  const [created, inventories] = await all([findOwned(api, creations), all(before.map(read))]);
  const restores = journal.entries.flatMap(({ component, before: object }) =>
    object ? { component, object } : [],
  );
  // What a killed run made may have been filled with data since.
  const inherited = created.map(({ live }) => live).filter((live) => journal.resumed.has(keyOf(live)));
  const madeByRun = new Set([...made].filter((key) => !journal.resumed.has(key)));
  return {
    created: gate(created, { ...(await readStakes(api, inherited, policy)), madeByRun }),
    restores,
    inventories,
  };
}

/** A node that is down cannot confirm that its pod has ended, so only the other nodes are waited for. */
async function awaitStopped(run: Run, live: KubeObject): Promise<void> {
  if (!isWorkload(live)) return awaitGone(run, live);
  const nodes = await listNodes(run.api).catch(when([403], []));
  const up = nodes.filter((node) => isTrue(node, 'Ready'));
  return up.length < nodes.length ? awaitVacated(run, live, namesOf(up)) : awaitGone(run, live);
}

/** Whether a new workload may be doing an old one's job. DaemonSets of different components may share nodes. */
function mayReplace(created: Target, old: Undo['restores'][number]): boolean {
  return is(created.live, old.object) && (created.component === old.component || is(old.object, DAEMON_SET));
}

/** An old workload comes back only once what replaced it has stopped, so the two never run together. */
export function rollbackSteps(
  { created: { targets: created, kept }, restores, inventories }: Undo,
  keep: KeepRule,
): Step[] {
  const writes = (some: Undo['restores']) => some.map(({ object }) => stepId('write', object));
  const foundations = writes(restores.filter(({ object }) => !runsPods(object)));
  const displaced = created
    .filter(({ live }) => runsPods(live))
    .flatMap((target) =>
      displaceSteps(target, 'apply', writes(restores.filter((old) => mayReplace(target, old)))),
    )
    .map((step): Step => (step.type === 'wait' ? { ...step, until: awaitStopped } : step));
  const operators = created.filter(({ live }) => runsPods(live)).map(({ live }) => stepId('delete', live));
  const served = created
    .filter(({ live }) => needsItsOperator(live, created))
    .flatMap((target) => displaceSteps(target, 'apply', operators));
  const restoring = arrange(restores, new Map()).map(({ component, object, needs: keys }): Step => {
    const needs = runsPods(object) ? foundations : keys.map((key) => `write ${key}`);
    return { type: 'restore', id: stepId('write', object), phase: 'apply', component, object, needs };
  });
  const results = inventories.map(({ inventory, content }) => {
    const keeping = [...(content.kept ?? []), ...refsOwnedBy(inventory.component, kept)];
    return recordStep(
      'record result',
      inventory,
      { ...content, kept: keeping },
      { leaving: created, ends: false },
    );
  });
  return [
    ...served,
    ...displaced,
    ...restoring,
    ...deleteSteps(created, keep, false),
    ...keepSteps(kept),
    ...results,
  ];
}
