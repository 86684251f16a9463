import { runSnapshot, type SnapshotChoice, type SnapshotReport } from '../operations/snapshot.js';
import type { StackOptions } from './options.js';
import { stackRequestFor } from './request.js';

/** Reads all that the checks do. Written as JSON, the result serves as their `from`. */
export async function snapshot(options: StackOptions & SnapshotChoice = {}): Promise<SnapshotReport> {
  return runSnapshot(await stackRequestFor(options), options);
}
