import type { Problem } from '../base/problem.js';
import type { ObjectResult, Recorder } from '../engine/recorder.js';
import { type Report, reportOf } from './session.js';

export interface Rollback {
  readonly ok: boolean;
  readonly objects: readonly ObjectResult[];
  readonly errors: readonly Problem[];
}

export interface ChangeReport extends Report {
  /** What the run did, in order, before any rollback. */
  readonly objects: readonly ObjectResult[];
  /** Present when an atomic deploy or a canary was undone. */
  readonly rollback?: Rollback;
}

export function changeReport(recorder: Recorder, context: string, rollback?: Rollback): ChangeReport {
  return { ...reportOf(recorder, context), objects: recorder.objects, rollback };
}
