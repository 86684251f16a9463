export interface Cause {
  readonly reason?: string;
  readonly message?: string;
  readonly field?: string;
}

/** The body of the API server's error reply: a metav1.Status. */
export interface Status {
  readonly code?: number;
  readonly reason?: string;
  readonly message?: string;
  readonly details?: {
    readonly kind?: string;
    readonly causes?: Cause[] | null;
    readonly retryAfterSeconds?: number;
  };
}
