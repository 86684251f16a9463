import { Recorder } from '../../kube/recorder.js';
import { noteManager } from '../rendered.js';
import type { WholeSnapshot } from '../snapshot/file.js';
import { objectsIn } from '../snapshot/stack.js';
import type { Options } from './options.js';
import { type Report, reportOf } from './session.js';

/** The report of a check that read a snapshot in place of the cluster. */
export function reportOfSnapshot(
  { context = '', installed = [] }: Partial<WholeSnapshot>,
  { onEvent }: Options,
): Report {
  const recorder = new Recorder(onEvent);
  noteManager(recorder, objectsIn(installed));
  return reportOf(recorder, context);
}
