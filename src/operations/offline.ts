import { Recorder } from '../engine/recorder.js';
import type { WholeSnapshot } from '../health/snapshot/file.js';
import { objectsIn } from '../health/snapshot/stack.js';
import { noteManager } from '../stack/rendered.js';
import type { Controls } from './request.js';
import { type Report, reportOf } from './session.js';

/** The report of a check that read a snapshot in place of the cluster. */
export function reportOfSnapshot(
  { context = '', installed = [] }: Partial<WholeSnapshot>,
  { onEvent }: Controls,
): Report {
  const recorder = new Recorder(onEvent);
  noteManager(recorder, objectsIn(installed));
  return reportOf(recorder, context);
}
