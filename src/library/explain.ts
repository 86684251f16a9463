import { type ExplainReport, runExplain } from '../check/explain.js';
import { checkOptions } from './check.js';
import type { ExplainOptions } from './options.js';
import { requestFor } from './request.js';

/** Says where a pod fits, and what it lacks where it does not. */
export async function explain(options: ExplainOptions): Promise<ExplainReport> {
  checkOptions('explain', options);
  return runExplain(requestFor(options), options);
}
