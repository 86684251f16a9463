import { hasCode } from '../../kube/client/errors.js';
import { CRD, is } from '../../kube/kinds.js';
import { describe, isTerminating, keyOf, type KubeObject, refOf } from '../../kube/objects.js';
import type { Run, Target } from '../model.js';
import { judge, type Policy, type Step, writes } from '../plan/change.js';
import type { Plan } from '../plan/change-set.js';
import type { Action } from '../recorder.js';
import type { JournalEntry } from '../state/inventory.js';
import { transferredFields } from '../state/managed-fields.js';
import { awaitGone, awaitHandover } from '../wait/gone.js';
import { awaitStatus } from '../wait/ready.js';
import { deleteAll, deleteOne, type Outcome } from './delete.js';

/** Every change that a run has begun, in order. An entry is made before the write, whose reply may never come. */
export class Journal {
  private readonly entries = new Map<string, JournalEntry>();

  get changes(): JournalEntry[] {
    return [...this.entries.values()];
  }

  /** Takes over the changes of a run that was killed. */
  resume(changes: readonly JournalEntry[]): void {
    for (const change of changes) this.entries.set(keyOf(change.ref), change);
  }

  note(component: string, object: KubeObject, before: KubeObject | undefined): void {
    if (!this.entries.has(keyOf(object)))
      this.entries.set(keyOf(object), { component, ref: refOf(object), before });
  }

  readonly noteDeletion = ({ component, live }: Target): void => {
    this.note(component, live, live);
  };
}

const ATTEMPTS = 10;

export function actionOf({ verb }: Step): Action {
  return verb === 'create' ? 'created' : verb === 'none' || verb === 'borrow' ? 'unchanged' : 'configured';
}

async function write(run: Run, { verb, manifest, live, force }: Step): Promise<KubeObject> {
  let over = live ?? null;
  if (live && (verb === 'recreate' || isTerminating(live))) {
    const old = await deleteOne(run, live);
    if (old.lingers) await awaitGone(run, [old.live]);
    over = null;
  } else if (live && verb === 'adopt') {
    const managedFields = transferredFields(live);
    if (managedFields) over = await run.api.patch(live, { metadata: { managedFields } });
  }
  return run.api.apply(manifest, { over, force });
}

/** Carries out a step. If the object is no longer as it was read, it is read and judged again. */
async function carryOut(
  run: Run,
  planned: Step,
  policy: Policy,
  journal: Journal,
): Promise<{ step: Step; live: KubeObject }> {
  const { component } = planned.waitable;
  const object = await run.rules.gate(run, planned.waitable.object);
  const waitable = { ...planned.waitable, object };
  const first =
    object === planned.waitable.object ? planned : await judge(run, waitable, planned.live, policy);
  for (let step = first, attempt = 1; ; attempt++) {
    // A write whose reply was lost leaves nothing to do, but it is this run's write all the same.
    if (step.live && !writes(step)) return { step: step.verb === 'none' ? first : step, live: step.live };
    journal.note(component, object, step.live && !isTerminating(step.live) ? step.live : undefined);
    try {
      return { step: first, live: await write(run, step) };
    } catch (error) {
      const replaced = hasCode(error, 422) && error.causes.some(({ field }) => field === 'metadata.uid');
      if (!(hasCode(error, 409) || replaced) || attempt === ATTEMPTS) throw error;
    }
    step = await judge(run, waitable, await run.api.get(refOf(object)), policy);
  }
}

/**
 * Applies each step as soon as those it needs are in place. Returns the live objects, and what
 * became of the old ones that had to make way.
 */
export async function applySteps(
  run: Run,
  plan: Plan,
  journal: Journal,
): Promise<{ applied: Map<string, KubeObject>; displaced: Outcome[] }> {
  const { recorder, rules } = run;
  const applied = new Map<string, KubeObject>();
  const placed = new Map<string, Promise<boolean>>();
  const evictions = new Map<Target, Promise<Outcome[]>>();

  const makeWay = async (object: KubeObject): Promise<Outcome | undefined> => {
    const targets = plan.prune.targets.filter(({ live }) => rules.displaces(object, live));
    const fresh = targets.filter((target) => !evictions.has(target));
    if (fresh.length > 0) {
      const eviction = deleteAll(
        run,
        { targets: fresh, ending: [] },
        { wait: true, before: journal.noteDeletion },
      ).then(({ outcomes }) => outcomes);
      for (const target of fresh) evictions.set(target, eviction);
    }
    const outcomes = await Promise.all(targets.map(async (target) => (await evictions.get(target)) ?? []));
    return outcomes.flat().find(({ action }) => action !== 'deleted');
  };

  const place = async (planned: Step): Promise<boolean> => {
    const { component, object, needs } = planned.waitable;
    const skip = (reason: string) => {
      recorder.record(component, object, 'skipped', { reason });
      return false;
    };
    // A step may need a later one, so every step is started before any looks at the others.
    await Promise.resolve();
    const ready = await Promise.all(needs.map(async (key) => placed.get(key)));
    if (run.api.signal.aborted) return false;
    const missing = plan.steps.find(({ manifest }) => keyOf(manifest) === needs[ready.indexOf(false)]);
    if (missing) return skip(`it needs ${describe(missing.manifest)}`);
    try {
      const obstacle = await makeWay(object);
      if (obstacle) return skip(`${describe(obstacle.live)} is in its way`);
      if (planned.handover) await awaitHandover(run, planned.handover);
      const { step, live } = await carryOut(run, planned, plan.policy, journal);
      applied.set(keyOf(object), live);
      recorder.record(component, object, actionOf(step), {
        reason: step.verb === 'create' ? undefined : step.note,
      });
      if (is(live, CRD)) applied.set(keyOf(object), await awaitStatus(run, live));
      return true;
    } catch (error) {
      recorder.failObject(component, object, error);
      return false;
    }
  };

  for (const step of plan.steps) placed.set(keyOf(step.manifest), place(step));
  await Promise.all(placed.values());
  if (recorder.ok) run.api.signal.throwIfAborted();
  return { applied, displaced: (await Promise.all(new Set(evictions.values()))).flat() };
}
