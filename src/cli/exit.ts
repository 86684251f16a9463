import { findingsOf, UsageError } from '../base/errors.js';
import { asProblem } from '../base/finding.js';
import type { CommandSpec } from './spec.js';
import type { Terminal } from './views/terminal.js';

export const EXIT = { done: 0, failed: 1, usage: 2, no: 3 } as const;

/** Prints the error that ended a command before it had a report. Returns a stand-in report and the exit code. */
export function reportFailure(
  error: unknown,
  { err }: Terminal,
  spec: CommandSpec | undefined,
  verbosity = 0,
) {
  const errors = findingsOf(error).map(asProblem);
  err.problems(errors);
  if (errors[0]?.reason === 'InternalError' && error instanceof Error && verbosity >= 4)
    err.line(error.stack ?? '');
  const report = { ok: false, context: '', ...spec?.emptyReport, warnings: [], errors };
  return { report, code: error instanceof UsageError ? EXIT.usage : EXIT.failed };
}
