import { type MaintainReport, runMaintain } from '../prepare/maintain.js';
import { checkOptions } from './check.js';
import type { MaintainOptions } from './options.js';
import { requestFor } from './request.js';

/** Drains, reconfigures, verifies and returns nodes. */
export async function maintain(options: MaintainOptions): Promise<MaintainReport> {
  checkOptions('maintain', options);
  return runMaintain(requestFor(options), options);
}
