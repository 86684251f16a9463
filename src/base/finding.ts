/** Something that went wrong: a stable code for scripts, the cause, and the next step. */
export interface Problem {
  readonly reason: string;
  readonly message: string;
  readonly hint: string;
  /** Every node concerned. The message names only the first few. */
  readonly nodes?: readonly string[];
}

/** An error or a warning from a guard, a check or a diagnosis. */
export interface Finding extends Problem {
  readonly severity: 'error' | 'warning';
  /** What failed the check, such as "permissions". A finding without a subject means that a check could not be made. */
  readonly subject?: string;
  /** The node that the finding is about, if it is about a single node. */
  readonly node?: string;
  /** The flag with which the run would go ahead. */
  readonly liftedBy?: string;
  /** Replaces `hint` where another tool manages the stack, since `tasd deploy` would be refused there. */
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

/** Reduces a finding to the keys of `Problem`, which are the keys that reports promise to scripts. */
export function asProblem({ reason, message, hint, nodes }: Problem): Problem {
  return { reason, message, hint, ...(nodes?.length ? { nodes } : {}) };
}
