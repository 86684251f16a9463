import { failure } from '../../base/errors.js';
import { ApiError, isAllowed } from '../../kube/client/errors.js';
import { CRD, is, POD, runsPods } from '../../kube/kinds.js';
import { describe, isTerminating, keyOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import type { WritingRun } from '../../kube/recorder.js';
import type { Workload } from '../../kube/types.js';
import { actionOf } from '../plan/change.js';
import type { Target } from '../plan/gate.js';
import { contains, tierOf } from '../plan/order.js';
import { PHASES, type Plan, type PlanPhase, type Step, stepId } from '../plan/plan.js';
import { leavingIn } from '../plan/preview.js';
import { type Inventory, writeInventory } from '../state/inventory.js';
import { ownerOf } from '../state/ownership.js';
import type { Repair } from '../wait/repair.js';
import { mayBeTooEarly, retryWhileTooEarly } from '../wait/too-early.js';
import { applyChange } from './apply.js';
import { deleteOne, type DeleteResult, orphanOne, sweep } from './delete.js';
import { Journal } from './journal.js';
import { restore } from './restore.js';

/** A step is `unneeded` if it had nothing to do. An example is the wait for the deletion of an object that was kept. */
type Result = 'done' | 'unneeded' | 'failed';

/** The phases after which a plan that is not atomic goes on despite a failure. A failure in any other phase ends it. */
const GOES_ON = /^(delete .*|retire|clean up|await gone)$/;
/** The phases in which one failed wait ends the other waits too. */
const ENDS_EARLY = /^await (clear way|side effects|ready)$/;
/** How long the other waits may go on after a wait has failed. Waiting for the deadline would only delay the error. */
const AFTER_FAILURE_MS = 1000;

/** The state of a plan while it is carried out. */
class Execution {
  private readonly steps: ReadonlyMap<string, Step>;
  private readonly results = new Map<string, Promise<Result>>();
  /** Each object as it was last written. This map and the next two are indexed by the object's key. */
  private readonly written = new Map<string, KubeObject>();
  private readonly outcomes = new Map<string, DeleteResult>();
  private readonly inventories = new Map<string, Inventory>();
  /** The UIDs of the objects that the plan deletes, without the objects that were kept after all. */
  private readonly leaving: Set<string>;

  constructor(
    plan: Plan,
    private readonly journal: Journal,
  ) {
    this.steps = new Map(plan.steps.map((step) => [step.id, step]));
    this.leaving = leavingIn(plan);
  }

  /** Returns whether no step of the phase failed. */
  async runPhase(run: WritingRun, phase: PlanPhase): Promise<boolean> {
    const otherWaits = new AbortController();
    const within = { ...run, api: run.api.until(otherWaits.signal) };
    const fail = ({ type, component, object }: Step, error: unknown): Result => {
      if (error === otherWaits.signal.reason) return 'failed';
      if (component && type !== 'record' && type !== 'sweep')
        run.recorder.failObject(component, object, error);
      else run.recorder.fail(error);
      if (ENDS_EARLY.test(phase)) setTimeout(() => otherWaits.abort(), AFTER_FAILURE_MS).unref();
      return 'failed';
    };
    const steps = [...this.steps.values()].filter((step) => step.phase === phase);
    for (const step of steps) {
      // A step may need a step that is later in the list, so no step starts before all are in `results`.
      const result = Promise.resolve().then(() => this.runStep(within, step));
      this.results.set(
        step.id,
        result.catch((error: unknown) => fail(step, error)),
      );
    }
    return !(await this.resultsOf(steps.map(({ id }) => id))).includes('failed');
  }

  private resultsOf(ids: readonly string[]): Promise<(Result | undefined)[]> {
    return Promise.all(ids.map(async (id) => this.results.get(id)));
  }

  private async runStep(run: WritingRun, step: Step): Promise<Result> {
    const { needs = [], type, component = '', object } = step;
    const results = await this.resultsOf(needs);
    if (run.api.signal.aborted) return 'failed';
    const [failed, unneeded] = (['failed', 'unneeded'] as const).map((result) =>
      this.steps.get(needs[results.indexOf(result)] ?? ''),
    );
    if (failed) {
      const reported =
        type !== 'wait' && type !== 'sweep' && type !== 'task' && keyOf(failed.object) !== keyOf(object);
      if (reported) run.recorder.record(component, object, 'skipped', { reason: whySkipped(step, failed) });
      return 'failed';
    }
    // A delete step runs even if an object that it waited for was kept. If that object is in a namespace that is to
    // be deleted, the step's `keep` rule finds it and keeps the namespace too.
    if (!unneeded || type === 'delete') return this.work(run, step);
    if (type === 'wait' || type === 'sweep') return 'unneeded';
    const message = `${describe(unneeded.object)} changed hands, and is in the way of ${describe(object)}.`;
    throw failure('InTheWay', message, 'Run the command again.');
  }

  private async work(run: WritingRun, step: Step): Promise<Result> {
    const { component = '', object } = step;
    const key = keyOf(object);
    switch (step.type) {
      case 'apply': {
        const { made, live } = await this.retryEarlyWrite(run, step, () =>
          applyChange(run, step, this.journal),
        );
        this.written.set(key, live);
        run.recorder.record(component, object, actionOf(made), {
          reason: made.verb === 'create' ? undefined : made.note,
        });
        break;
      }
      case 'restore': {
        const { changed, live, note } = await this.retryEarlyWrite(run, step, () =>
          restore(run, object, step.gateFacts),
        );
        this.written.set(key, live);
        if (changed)
          run.recorder.record(component, object, 'configured', {
            reason: note ? `restored; ${note}` : 'restored',
          });
        else run.recorder.record(component, object, 'unchanged', note ? { reason: note } : {});
        break;
      }
      case 'delete':
        return this.delete(run, step);
      case 'orphan':
        await orphanOne(run, object);
        run.recorder.record(component, object, 'orphaned');
        break;
      case 'keep':
        run.recorder.record(component, object, 'kept', { reason: step.reason });
        break;
      case 'wait':
        await this.wait(run, step);
        break;
      case 'task':
        await step.perform(run, this.written.get(key) ?? object);
        break;
      case 'sweep':
        await sweep(run, step);
        break;
      case 'record': {
        const sweepFailed = (await this.results.get(stepId('sweep', object))) === 'failed';
        const content = {
          ...step.content,
          members: [...step.content.members, ...this.stillListed(step, sweepFailed)],
          kept: [...(step.content.kept ?? []), ...this.keptLate(step)],
        };
        this.inventories.set(
          key,
          await writeInventory(run.api, this.inventories.get(key) ?? step.inventory, content),
        );
      }
    }
    return 'done';
  }

  /**
   * Repeats a write that may have come too early for another object which this run has written. A webhook may also deny
   * a deletion while the object is in use, so that deletion is repeated while the run's other objects are going.
   */
  private retryEarlyWrite<T>(
    run: WritingRun,
    { object, phase, outwaits }: Step,
    write: () => Promise<T>,
  ): Promise<T> {
    const mayBeInUse = (error: unknown) =>
      phase === 'release operators' && error instanceof ApiError && error.isDenial;
    return retryWhileTooEarly(run.api.signal, write, {
      isEarlyError: (error) =>
        mayBeInUse(error) || this.journal.entries.some(({ ref }) => mayBeTooEarly(error, object, ref)),
      isAwaitedError: (error) =>
        outwaits?.(error) ??
        (mayBeInUse(error) && [...this.outcomes.values()].some(({ lingers }) => lingers)),
    });
  }

  private async delete(run: WritingRun, step: Extract<Step, { type: 'delete' }>): Promise<Result> {
    const { component = '', object, keep, target, onlyIf } = step;
    if (this.outcomes.get(keyOf(object))?.action === 'deleted' || (onlyIf && !(await onlyIf(run.api))))
      return 'done';
    const reason = await keep?.(run.api, object, this.leaving);
    if (!reason && !isTerminating(object)) this.journal.note(component, object, object);
    const outcome: DeleteResult = reason
      ? { action: 'kept', lingers: false, live: object, reason }
      : await this.retryEarlyWrite(run, step, () => deleteOne(run, object, target.warrantFor));
    this.outcomes.set(keyOf(object), outcome);
    run.recorder.record(component, outcome.live, outcome.action, { reason: outcome.reason });
    if (outcome.action === 'deleted') return 'done';
    this.leaving.delete(object.metadata.uid ?? '');
    return 'unneeded';
  }

  private async wait(
    run: WritingRun,
    { id, object, until, repair }: Extract<Step, { type: 'wait' }>,
  ): Promise<void> {
    const key = keyOf(object);
    const outcome = this.outcomes.get(key);
    const awaitsDeletion = outcome && id === stepId('gone', object);
    if (awaitsDeletion && !outcome.lingers) return;
    const live = outcome?.live ?? this.written.get(key) ?? object;
    const ask = repair && ((wanted: Repair) => isAllowed(repair(run.api, live as Workload, wanted)));
    await until(run, live, ask);
    if (awaitsDeletion) this.outcomes.set(key, { ...outcome, lingers: false });
  }

  /**
   * The component's objects that the plan was to delete, but that were kept at the last moment. A removed component's
   * namespaces and CRDs are left out, since a later run finds them by their labels.
   */
  private keptLate({ inventory, leaving = [], removesComponent }: Extract<Step, { type: 'record' }>): Ref[] {
    return leaving
      .flatMap(({ live }) => this.outcomes.get(keyOf(live)) ?? [])
      .filter(({ action, live }) => action === 'kept' && ownerOf(live) === inventory.component)
      .filter(({ live }) => !(removesComponent && tierOf(live) === 'container'))
      .map(({ live }) => refOf(live));
  }

  /** The objects that the plan was to delete, but that the inventory must go on listing so that a rerun finds them. */
  private stillListed(
    { inventory, content, leaving = [] }: Extract<Step, { type: 'record' }>,
    sweepFailed: boolean,
  ): Ref[] {
    const stays = ({ component, live }: Target) => {
      const outcome = this.outcomes.get(keyOf(live));
      if (component !== inventory.component || !outcome) return component === inventory.component;
      // Workloads, namespaces and CRDs often take a while to go. They are not listed, since their labels identify
      // them.
      return !!content.removing && outcome.lingers && (tierOf(live) === 'plain' || is(live, POD));
    };
    return [
      ...leaving.filter(stays).map(({ live }) => refOf(live)),
      ...(sweepFailed ? inventory.content.members.filter(runsPods) : []),
    ];
  }
}

function whySkipped(step: Step, failed: Step): string {
  const name = describe(failed.object);
  if (failed.type === 'sweep') return 'what uses it is not gone';
  if (failed.id === stepId('admitted', failed.object)) return `the pods of ${name} are not admitted`;
  if (step.type === 'delete')
    return contains(step.object, failed.object) ? `${name} could not be deleted` : 'what uses it is not gone';
  return failed.type === 'wait' && !is(failed.object, CRD) ? `${name} is in its way` : `it needs ${name}`;
}

/** Carries out a plan. Failures are recorded, not thrown, and every change is noted in the journal first. */
export async function executePlan(run: WritingRun, plan: Plan, journal = new Journal()): Promise<void> {
  const execution = new Execution(plan, journal);
  for (const phase of PHASES) {
    const succeeded = await execution.runPhase(run, phase);
    if (run.api.signal.aborted || !(succeeded || (GOES_ON.test(phase) && !plan.atomic))) break;
  }
  if (run.recorder.ok) run.api.signal.throwIfAborted();
}
