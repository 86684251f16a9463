import { hasCode } from '../../kube/client/errors.js';
import { CRD, is, runsPods } from '../../kube/kinds.js';
import { describe, isTerminating, keyOf, type KubeObject, refOf } from '../../kube/objects.js';
import { reasonToKeep } from '../../stack/guards/contents.js';
import type { Removal, Run, Target } from '../model.js';
import { contains, type Stage, stageOf } from '../plan/order.js';
import type { Action } from '../recorder.js';
import { claimantOf, describeOwner, ownerOf } from '../state/ownership.js';
import { awaitGone } from '../wait/gone.js';

export interface DeleteOptions {
  readonly wait: boolean;
  /** Only record what would happen. */
  readonly preview?: boolean;
  /** Delete a CRD even if that takes others' instances along. */
  readonly force?: boolean;
  /** Told of each object just before it is deleted. */
  readonly before?: (target: Target) => void;
}

export interface Outcome extends Target {
  readonly action: Action;
  /** Its deletion was accepted, but it is still there. */
  readonly lingers: boolean;
}

type Result = Pick<Outcome, 'action' | 'lingers' | 'live'> & { readonly reason?: string };

const PINNED_ATTEMPTS = 5;

/** Deletes one object by UID, unless it has changed hands since it was read. */
export async function deleteOne({ api }: Pick<Run, 'api'>, read: KubeObject): Promise<Result> {
  let live = read;
  for (let attempt = 1; !isTerminating(live); attempt++) {
    try {
      // Status updates change the version too, so a busy object is in the end deleted by its UID alone.
      const rest = await api.delete(live, {
        propagation: runsPods(live) ? 'Foreground' : 'Background',
        unchanged: attempt < PINNED_ATTEMPTS,
      });
      return { action: 'deleted', lingers: rest !== undefined, live: rest ?? live };
    } catch (error) {
      if (!hasCode(error, 409) || attempt > PINNED_ATTEMPTS) throw error;
    }
    const now = await api.get(refOf(read));
    if (!now) return { action: 'deleted', lingers: false, live };
    if (
      now.metadata.uid !== read.metadata.uid ||
      ownerOf(now) !== ownerOf(read) ||
      claimantOf(now) !== claimantOf(read)
    ) {
      return { action: 'kept', lingers: false, live: now, reason: `it now belongs to ${describeOwner(now)}` };
    }
    live = now;
  }
  return { action: 'deleted', lingers: true, live };
}

/** Deletes the targets in the reverse of apply order, and goes on past failures. `swept` says whether the stack's own clearing up worked. */
export async function deleteAll(
  run: Run,
  removal: Removal,
  options: DeleteOptions,
): Promise<{ outcomes: Outcome[]; swept: boolean }> {
  const { recorder, rules } = run;
  const outcomes = new Map<string, Outcome>();
  const leaving = new Set(removal.targets.map(({ live }) => live.metadata.uid ?? ''));
  const failures = () => [...outcomes.values()].filter(({ action }) => action === 'failed');
  const attempt = async (target: Target, work: () => Promise<Result | undefined>) => {
    try {
      const result = await work();
      if (!result) return;
      outcomes.set(keyOf(target.live), { ...target, ...result });
      recorder.record(target.component, target.live, result.action, { reason: result.reason });
      if (result.action === 'kept') leaving.delete(target.live.metadata.uid ?? '');
    } catch (error) {
      outcomes.set(keyOf(target.live), { ...target, action: 'failed', lingers: false });
      recorder.failObject(target.component, target.live, error);
    }
  };
  const remove = async (target: Target): Promise<Result> => {
    if (options.preview) return { action: 'deleted', lingers: false, live: target.live };
    options.before?.(target);
    return deleteOne(run, target.live);
  };
  const stage = async (name: Stage, work = remove) => {
    const targets = run.api.signal.aborted
      ? []
      : removal.targets.filter(({ live }) => stageOf(live) === name);
    await Promise.all(targets.map((target) => attempt(target, () => work(target))));
  };

  await stage('workload');
  const stopped = failures().length === 0;
  const sweep = async () => {
    const gone = removal.targets.map((target) => outcomes.get(keyOf(target.live)) ?? target);
    const running = new Set(
      [...outcomes.values()].filter(({ action }) => action !== 'deleted').map(({ component }) => component),
    );
    const done = ({ component }: { component: string }) => !running.has(component);
    await rules.sweep(run, { targets: gone.filter(done), ending: removal.ending.filter(done) });
  };
  const [swept] = await Promise.allSettled([sweep(), stage('binding').then(() => stage('plain'))]);
  if (swept.status === 'rejected') recorder.fail(swept.reason);

  await stage('container', async (target) => {
    const { live } = target;
    const blocker = failures().find((failed) => contains(live, failed.live));
    const skip = (reason: string): Result => ({ action: 'skipped', lingers: false, live, reason });
    if (blocker) return skip(`${describe(blocker.live)} could not be deleted`);
    if (swept.status === 'rejected' || (is(live, CRD) && !stopped)) return skip('what uses it is not gone');
    const unchecked = isTerminating(live) || (options.force && is(live, CRD));
    const reason = unchecked ? undefined : await reasonToKeep(run, live, leaving);
    return reason ? { action: 'kept', lingers: false, live, reason } : remove(target);
  });

  if (options.wait && !options.preview) {
    const deleted = [...outcomes.values()].filter(({ action }) => action === 'deleted');
    await Promise.all(
      deleted.map((outcome) =>
        attempt(outcome, async () => {
          if (outcome.lingers) await awaitGone(run, [outcome.live]);
          await rules.settle(run, outcome.live, 'deleted');
          outcomes.set(keyOf(outcome.live), { ...outcome, lingers: false });
          return undefined;
        }),
      ),
    );
  }
  if (recorder.ok) run.api.signal.throwIfAborted();
  return {
    outcomes: removal.targets.map(
      (target) => outcomes.get(keyOf(target.live)) ?? { ...target, action: 'skipped', lingers: false },
    ),
    swept: swept.status === 'fulfilled',
  };
}
