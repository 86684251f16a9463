import { all } from '../../base/errors.js';
import { isTerminating } from '../../kube/objects.js';
import type { Recorder, Run } from '../../kube/recorder.js';
import { actionOf, type Change, writes } from './change.js';
import { diffInTurn } from './diff.js';
import type { Target } from './gate.js';
import type { Plan, Step } from './plan.js';

/** The UIDs of all that a plan deletes. */
export function leavingIn({ steps }: Plan): Set<string> {
  return new Set(steps.flatMap((step) => (step.type === 'delete' ? (step.object.metadata.uid ?? []) : [])));
}

/** Tells the recorder of each object in advance, which sets the order of the report. */
export function setReportOrder(
  recorder: Recorder,
  changes: readonly Change[],
  targets: readonly Target[],
): void {
  for (const { waitable } of changes) recorder.expect(waitable.component, waitable.object);
  for (const { component, live } of targets) recorder.expect(component, live);
}

/** Records what a plan would do, with a diff for each change. It only reads. */
export async function preview({ api, recorder }: Run, plan: Plan): Promise<void> {
  const leaving = leavingIn(plan);
  const previewStep = async (step: Step) => {
    const { component = '', object } = step;
    if (step.type === 'apply') {
      const { manifest, live, result = manifest, note } = step.change;
      const before = live && isTerminating(live) ? undefined : live;
      const diff = writes(step.change) ? await diffInTurn(api.signal, manifest, before, result) : undefined;
      recorder.record(component, manifest, actionOf(step.change), { reason: note, diff });
    } else if (step.type === 'delete' && !step.onlyIf) {
      const reason = await step.keep?.(api, object, leaving);
      if (reason) recorder.record(component, object, 'kept', { reason });
      else
        recorder.record(component, object, 'deleted', {
          diff: await diffInTurn(api.signal, object, object, undefined),
        });
    } else if (step.type === 'orphan') {
      recorder.record(component, object, 'orphaned');
    } else if (step.type === 'keep') {
      recorder.record(component, object, 'kept', { reason: step.reason });
    } else if (step.type === 'task') {
      await step.preview?.({ api, recorder });
    } else if (step.type === 'sweep' && !step.insteadOfDelete) {
      for (const found of await step.find(api)) recorder.record(component, found, 'deleted');
    }
  };
  await all(plan.steps.map(previewStep));
}
