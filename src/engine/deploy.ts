import { all } from '../base/problem.js';
import { keyOf, type KubeObject, type Ref, refOf } from '../kube/objects.js';
import { applySteps, type Journal } from './apply.js';
import { deleteAll, type Outcome } from './delete.js';
import type { Inventory } from './inventory.js';
import type { Run, Target } from './model.js';
import { stageOf } from './order.js';
import { ownerOf } from './ownership.js';
import type { Plan } from './plan.js';
import type { WaitOptions } from './rollout.js';
import { awaitReady } from './wait-ready.js';

function wantedBy(plan: Plan, { component }: Inventory): Ref[] {
  const own = plan.steps.filter(
    ({ verb, waitable }) => verb !== 'borrow' && waitable.component === component,
  );
  return own.map(({ manifest }) => refOf(manifest));
}

/** Lists what is about to be made before making it, so that a run which is killed leaks nothing. */
export async function recordIntent({ api }: Run, plan: Plan): Promise<void> {
  await all(
    plan.inventories.map(async (inventory) => {
      const wanted = wantedBy(plan, inventory);
      if (wanted.length === 0) return;
      await inventory.write(api, {
        members: [...wanted, ...inventory.content.members],
        canary: inventory.content.canary,
      });
    }),
  );
}

/** A rollback could not bring these back with their contents, so they are pruned last. */
function holdsData(object: KubeObject): boolean {
  return stageOf(object) === 'container' || object.kind.startsWith('PersistentVolume');
}

/** Runs a plan: apply, prune, wait. It stops after the first of these in which something fails. */
export async function executePlan(
  run: Run,
  plan: Plan,
  journal: Journal,
  wait: WaitOptions | undefined,
): Promise<void> {
  const { api, ledger } = run;
  const failed = () => !ledger.ok;
  await recordIntent(run, plan);
  const { applied, displaced } = await applySteps(run, plan, journal);
  if (failed()) return;

  const outcomes: Outcome[] = [...displaced];
  const prune = async (matches: (target: Target) => boolean, ending: readonly Inventory[] = []) => {
    const targets = plan.prune.targets.filter(
      (target) => matches(target) && !displaced.some(({ live }) => keyOf(live) === keyOf(target.live)),
    );
    if (targets.length + ending.length === 0) return;
    outcomes.push(
      ...(await deleteAll(
        run,
        { targets, ending },
        { wait: wait !== undefined, before: journal.noteDeletion },
      )),
    );
  };
  // An old quota or network policy may be the very thing that keeps the new pods from turning ready.
  await prune(({ live }) => !holdsData(live), plan.prune.ending);
  if (wait && !failed())
    await awaitReady(
      run,
      plan.steps.map(({ waitable }) => waitable),
      applied,
      wait,
    );
  if (failed()) return;
  await prune(({ live }) => holdsData(live));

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
