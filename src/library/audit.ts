import { type AuditReport, runAudit } from '../check/audit.js';
import { checkOptions } from './check.js';
import type { AuditOptions } from './options.js';
import { requestFor } from './request.js';

/** Says which workloads are aligned, and what would mend the others. */
export async function audit(options: AuditOptions = {}): Promise<AuditReport> {
  checkOptions('audit', options);
  return runAudit(requestFor(options), options);
}
