/** Something that went wrong: a stable code for scripts, the cause, and the next step. */
export interface Problem {
  readonly reason: string;
  readonly message: string;
  readonly hint: string;
  /** Every node concerned. The message names only the first few. */
  readonly nodes?: readonly string[];
}

/** An expected failure. Any other error that reaches the top is a bug. */
export class Failure extends Error {
  readonly problems: readonly Problem[];

  constructor(...problems: Problem[]) {
    super(problems.map((problem) => problem.message).join('\n'));
    this.problems = problems;
  }
}

/** Bad usage, config or input, found before anything was sent to the cluster. */
export class UsageError extends Failure {}

export function failure(reason: string, message: string, hint: string): Failure {
  return new Failure({ reason, message, hint });
}

export function usageError(message: string, hint: string): UsageError {
  return new UsageError({ reason: 'InvalidInput', message, hint });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as ENOENT. */
export function codeOf(error: unknown): string {
  return error instanceof Error && 'code' in error ? String(error.code) : '';
}

export function problemsOf(error: unknown): readonly Problem[] {
  if (error instanceof Failure) return error.problems;
  return [
    {
      reason: 'InternalError',
      message: `tasd hit an unexpected error: ${messageOf(error)}`,
      hint: 'Run the command again. If the error stays, report it with the output of -v 4.',
    },
  ];
}

export function distinctProblems(problems: readonly Problem[]): Problem[] {
  return [...new Map(problems.map((problem) => [problem.message, problem])).values()];
}

/** Like Promise.all, but lets every task end and reports all of their failures. */
export async function all<const T extends readonly unknown[]>(
  tasks: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  const outcomes = await Promise.allSettled(tasks);
  const errors = outcomes.flatMap((outcome): unknown[] =>
    outcome.status === 'rejected' ? [outcome.reason] : [],
  );
  if (errors.length > 1) throw new Failure(...distinctProblems(errors.flatMap(problemsOf)));
  return Promise.all(tasks);
}
