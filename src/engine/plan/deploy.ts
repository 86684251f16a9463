import { all } from '../../base/problem.js';
import { keyOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import { applySteps, type Journal } from '../execute/apply.js';
import { deleteAll, type Outcome } from '../execute/delete.js';
import type { Run, Target } from '../model.js';
import type { Content, Inventory } from '../state/inventory.js';
import { ownerOf } from '../state/ownership.js';
import { awaitReady } from '../wait/ready.js';
import type { WaitOptions } from '../wait/rollout.js';
import type { Plan } from './change-set.js';
import { stageOf } from './order.js';

/** What an inventory lists once the plan is carried out, apart from what could not be pruned. */
function wantedBy(plan: Plan, { component, content }: Inventory): Ref[] {
  const own = plan.steps.filter(
    ({ verb, waitable }) => verb !== 'borrow' && waitable.component === component,
  );
  return [
    ...own.map(({ manifest }) => refOf(manifest)),
    ...(plan.implied.includes(component) ? content.members : []),
  ];
}

/**
 * Lists what is about to be made before making it, so that a run which is killed leaks nothing.
 * `canary` says what becomes of the record of an unfinished canary.
 */
export async function recordIntent(
  { api }: Run,
  plan: Plan,
  canary: (record: NonNullable<Content['canary']>) => Content['canary'] = (record) => record,
): Promise<void> {
  await all(
    plan.inventories.map(async (inventory) => {
      const wanted = wantedBy(plan, inventory);
      const { content } = inventory;
      if (wanted.length === 0) return;
      await inventory.write(api, {
        members: [...wanted, ...content.members],
        canary: content.canary && canary(content.canary),
      });
    }),
  );
}

/** A rollback could not bring these back with their contents, so they are pruned last. */
function holdsData(object: KubeObject): boolean {
  return stageOf(object) === 'container' || object.kind.startsWith('PersistentVolume');
}

/** Runs a plan: apply, prune, wait. Only a failed prune lets it go on, unless a rollback is to follow. */
export async function executePlan(
  run: Run,
  plan: Plan,
  journal: Journal,
  wait: WaitOptions | undefined,
): Promise<void> {
  const { api, recorder } = run;
  const failed = () => !recorder.ok;
  // From here on the change may reach every node, so no later run may go back to before a canary.
  await recordIntent(run, plan, ({ nodes }) => ({ nodes, changes: [] }));
  const { applied, displaced } = await applySteps(run, plan, journal);
  if (failed()) return;
  await recordIntent(run, plan, () => undefined);

  const outcomes: Outcome[] = [...displaced];
  const prune = async (matches: (target: Target) => boolean, ending: readonly Inventory[] = []) => {
    const targets = plan.prune.targets.filter(
      (target) => matches(target) && !displaced.some(({ live }) => keyOf(live) === keyOf(target.live)),
    );
    if (targets.length + ending.length === 0) return;
    const options = { wait: wait !== undefined, before: journal.noteDeletion };
    outcomes.push(...(await deleteAll(run, { targets, ending }, options)).outcomes);
  };
  // An old quota or network policy may be the very thing that keeps the new pods from turning ready.
  await prune(({ live }) => !holdsData(live), plan.prune.ending);
  if (failed() && (plan.policy.atomic || api.signal.aborted)) return;
  const waitables = plan.steps.map(({ waitable }) => waitable);
  if (wait && !(await awaitReady(run, waitables, applied, wait))) return;
  await prune(({ live }) => holdsData(live));
  if (failed()) return;

  await all(
    plan.inventories.map(async (inventory) => {
      const stayed = outcomes.filter(
        ({ action, live }) => action !== 'deleted' && ownerOf(live) === inventory.component,
      );
      // A kept namespace of a component that is gone is found again by its marks.
      const listed = plan.prune.ending.includes(inventory)
        ? stayed.filter(({ action }) => action !== 'kept')
        : stayed;
      await inventory.narrow(api, {
        members: [...wantedBy(plan, inventory), ...listed.map(({ live }) => refOf(live))],
      });
    }),
  );
}
