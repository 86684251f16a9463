import { runSnapshot, type SnapshotReport } from '../check/snapshot.js';
import { checkOptions } from './check.js';
import type { SnapshotOptions } from './options.js';
import { stackRequestFor } from './request.js';

/** Reads all that the checks do. Written as JSON, the result serves as their `from`. */
export async function snapshot(options: SnapshotOptions = {}): Promise<SnapshotReport> {
  checkOptions('snapshot', options);
  return runSnapshot(await stackRequestFor(options), options);
}
