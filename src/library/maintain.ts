import type { MaintainChoice } from '../maintenance/queue.js';
import { type MaintainReport, runMaintain } from '../operations/maintain.js';
import type { Options } from './options.js';
import { requestFor } from './request.js';

/** Drains, reconfigures, verifies and returns nodes. */
export async function maintain(options: Options & MaintainChoice): Promise<MaintainReport> {
  return runMaintain(requestFor(options), options);
}
