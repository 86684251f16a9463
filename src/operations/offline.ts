import { Recorder } from '../engine/recorder.js';
import type { WholeSnapshot } from '../health/snapshot/file.js';
import { noteManager } from '../stack/rendered.js';
import type { Controls } from './request.js';
import { type Report, reportOf } from './session.js';

/** The report of a check that read a snapshot in place of the cluster. */
export function reportOfSnapshot(
  { context = '', updaters = [], schedulers = [] }: Partial<WholeSnapshot>,
  { onEvent }: Controls,
): Report {
  const recorder = new Recorder(onEvent);
  noteManager(recorder, [...updaters, ...schedulers.map(({ deployment }) => deployment)]);
  return reportOf(recorder, context);
}
