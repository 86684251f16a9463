import { type ExplainReport, runExplain } from '../operations/explain.js';
import type { ExplainOptions } from './options.js';
import { requestFor } from './request.js';

/** Says where a pod fits, and what it lacks where it does not. */
export async function explain(options: ExplainOptions): Promise<ExplainReport> {
  return runExplain(requestFor(options), options);
}
