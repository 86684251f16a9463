import { zipObject } from 'es-toolkit';
import { fault, type Finding, type Problem } from './finding.js';

/** An expected failure. Any other error that reaches the top is a bug. */
export class Failure extends Error {
  readonly problems: readonly Problem[];

  constructor(...problems: Problem[]) {
    super(problems.map((problem) => problem.message).join('\n'));
    this.problems = problems;
  }
}

/** Bad usage, config or input, found before anything in the cluster was changed. */
export class UsageError extends Failure {}

/**
 * Bad input that shows only once the cluster has been read, such as a patch for an object that this cluster will not
 * get.
 */
export class LateUsageError extends UsageError {
  constructor(message: string, hint: string) {
    super({ reason: 'InvalidInput', message, hint });
  }
}

/** The errors of several tasks that ran side by side. Each error keeps its own class. */
class Collected extends AggregateError {}

export function failure(reason: string, message: string, hint: string, more?: Partial<Finding>): Failure {
  return new Failure(fault(reason, message, hint, more));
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

/** The separate errors, if `all` collected several into this error. Otherwise the error itself. */
export function causesOf(error: unknown): unknown[] {
  return error instanceof Collected ? error.errors.flatMap(causesOf) : [error];
}

export function isExpected(error: unknown): boolean {
  return causesOf(error).every((cause) => cause instanceof Failure);
}

export function findingsOf(error: unknown): Finding[] {
  const hint = 'Run the command again. If the error stays, report it with the output of -v 4.';
  return causesOf(error).flatMap((cause) =>
    cause instanceof Failure
      ? cause.problems.map((problem): Finding => ({ severity: 'error', ...problem }))
      : fault('InternalError', `tasd hit an unexpected error: ${messageOf(cause)}`, hint),
  );
}

/** A Failure with the findings of `error`, each with the fields that `change` returns for it replaced. */
export function restate(error: unknown, change: (finding: Finding) => Partial<Finding>): Failure {
  const restated = findingsOf(error).map((finding) => ({ ...finding, ...change(finding) }));
  return Object.assign(new Failure(...restated), { cause: error });
}

export function refuseIfAny(findings: readonly Finding[]): void {
  if (findings.length > 0) throw new Failure(...findings);
}

/** Like Promise.all, but lets every task end and reports all of their failures. */
export async function all<const T extends readonly unknown[]>(
  tasks: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  const rejected = (await Promise.allSettled(tasks)).filter((outcome) => outcome.status === 'rejected');
  const errors = new Set(rejected.map(({ reason }): unknown => reason));
  if (errors.size > 1) throw new Collected(errors, [...errors].map(messageOf).join('\n'));
  return Promise.all(tasks);
}

/** Like `all`, but takes an object of promises, and returns the results under the same keys. */
export async function allOf<T extends object>(work: T): Promise<{ [Name in keyof T]: Awaited<T[Name]> }> {
  const results = await all(Object.values(work));
  return zipObject(Object.keys(work), results) as { [Name in keyof T]: Awaited<T[Name]> };
}
