/** Something that went wrong: a stable code for scripts, the cause, and the next step. */
export interface Problem {
  readonly reason: string;
  readonly message: string;
  readonly hint: string;
  /** Every node concerned. The message names only the first few. */
  readonly nodes?: readonly string[];
}

/** What any guard, check or diagnosis has to say. */
export interface Finding extends Problem {
  readonly severity: 'error' | 'warning';
  /** What was checked and found wanting, such as "permissions". Without one, a check could not be made. */
  readonly subject?: string;
  /** The one node that it is about. */
  readonly node?: string;
  /** The flag with which the run would go ahead. */
  readonly liftedBy?: string;
  /** The hint where another tool manages the stack, so that a deploy would be refused. */
  readonly hintWithoutDeploy?: string;
  /** For a kubelet: what is set wrongly, and the fields that put it right. */
  readonly setting?: {
    readonly name: string;
    readonly expected: string;
    readonly detected: string;
    readonly fix?: Readonly<Record<string, unknown>>;
  };
}

export function fault(reason: string, message: string, hint: string, more?: Partial<Finding>): Finding {
  return { severity: 'error', reason, message, hint, ...more };
}

export function warning(reason: string, message: string, hint: string, more?: Partial<Finding>): Finding {
  return { severity: 'warning', reason, message, hint, ...more };
}

export function errorsIn<T extends Pick<Finding, 'severity'>>(findings: readonly T[]): T[] {
  return findings.filter(({ severity }) => severity === 'error');
}

/** The keys that reports promise to scripts. */
export function asProblem({ reason, message, hint, nodes }: Problem): Problem {
  return { reason, message, hint, ...(nodes?.length ? { nodes } : {}) };
}
