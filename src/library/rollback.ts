import type { ChangeReport } from '../install/pipeline/report.js';
import { runRollback } from '../install/rollback.js';
import { checkOptions } from './check.js';
import type { RollbackOptions } from './options.js';
import { requestFor } from './request.js';

/** Returns to a revision. */
export async function rollback(options: RollbackOptions = {}): Promise<ChangeReport> {
  checkOptions('rollback', options);
  return runRollback(requestFor(options), options);
}
