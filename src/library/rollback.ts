import type { ChangeReport } from '../operations/change-report.js';
import { runRollback } from '../operations/rollback.js';
import { checkOptions } from './check.js';
import type { RollbackOptions } from './options.js';
import { requestFor } from './request.js';

/** Returns to a revision. */
export async function rollback(options: RollbackOptions = {}): Promise<ChangeReport> {
  checkOptions('rollback', options);
  return runRollback(requestFor(options), options);
}
