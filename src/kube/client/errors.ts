import { isFields } from '../../base/data.js';
import { causesOf, codeOf, Failure, failure, messageOf } from '../../base/errors.js';
import { type Fact, known } from '../../base/fact.js';
import { fault } from '../../base/finding.js';
import { parseJson } from '../../base/json.js';
import { sentence } from '../../base/text.js';
import { hintFor, isAboutRights } from './hints.js';
import { redact } from './redact.js';
import type { Cause, Status } from './status.js';

const CONFLICT_ATTEMPTS = 10;

/** The API server's refusal of one request. */
export class ApiError extends Failure {
  /** The server's own words. */
  readonly text: string;

  constructor(
    readonly code: number,
    readonly status: Status,
    action: string,
  ) {
    const text = status.message ?? `the server answered ${code}`;
    const subject = status.reason === 'Invalid' ? 'manifest' : undefined;
    super(
      fault(status.reason || `HTTP${code}`, `Cannot ${action}: ${sentence(text)}`, hintFor(code, status), {
        subject,
      }),
    );
    this.text = text;
  }

  get causes(): readonly Cause[] {
    return this.status.details?.causes ?? [];
  }

  hasCause(reason: string): boolean {
    return this.causes.some((cause) => cause.reason === reason);
  }

  /**
   * The version that the server could not convert, since the object's managedFields name it and its CRD has dropped it.
   */
  get droppedVersion(): string | undefined {
    return /convert CR (?:to|from) an invalid group\/version: ([\w./-]+)/.exec(this.text)?.[1];
  }

  /** Whether an admission webhook could not be called, as opposed to one that denied the request. */
  get isWebhookFailure(): boolean {
    return this.text.includes('failed calling webhook');
  }

  /** Whether an admission webhook has answered, and denied the request. */
  get isDenial(): boolean {
    return this.text.includes('denied the request');
  }

  /** Whether a Service asks for a node port or an address that another Service has. That may come back as a 500. */
  get isAllocated(): boolean {
    return this.text.includes('is already allocated');
  }

  /** Whether a CRD's conversion webhook did not answer, or could not convert the object. */
  get isConversionFailure(): boolean {
    return this.text.includes('conversion webhook for ');
  }

  /** Whether the object does not fit its schema. An unknown field comes back as a 500, which no retry will cure. */
  get isSchemaError(): boolean {
    return /failed to create typed patch object|strict decoding error|cannot unmarshal/.test(this.text);
  }
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

/** Whether a custom resource may have been refused for a version or a field that its CRD does not have. */
export function isRefusedByCrd(error: unknown): boolean {
  return hasCode(error, 400, 404, 422) || (error instanceof ApiError && error.isSchemaError);
}

/** Whether the user lacks a right. */
export function isForbidden(error: unknown): boolean {
  return causesOf(error).some((cause) => hasCode(cause, 403) && isAboutRights(cause.status));
}

/** A handler for `.catch` that returns `fallback` for these HTTP status codes, and throws any other error. */
export function when<const T>(codes: readonly number[], fallback: T): (error: unknown) => T {
  return (error) => {
    if (causesOf(error).every((cause) => hasCode(cause, ...codes))) return fallback;
    throw error;
  };
}

/** A handler for `.catch` that returns `fallback` if an admission webhook could not be called. */
export function whenWebhookFails<const T>(fallback: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof ApiError && error.isWebhookFailure) return fallback;
    throw error;
  };
}

/** Whether the object changed since it was read, or a new object has taken its name. */
function isConflict(error: unknown): boolean {
  const replaced = hasCode(error, 422) && error.causes.some(({ field }) => field === 'metadata.uid');
  return replaced || hasCode(error, 409);
}

/** Repeats a write that was pinned to an outdated read. From the second attempt on, `write` must read again. */
export async function retryOnConflict<T>(write: (attempt: number) => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await write(attempt);
    } catch (error) {
      if (!isConflict(error) || attempt === CONFLICT_ATTEMPTS) throw error;
    }
  }
}

/**
 * Parses an error body.
 * Throttling and proxies answer in plain text or HTML, so only a single short line of text is kept.
 */
function readStatus(body: string): Status {
  const status = parseJson(body);
  if (status !== undefined) return isFields(status) && status.kind === 'Status' ? status : {};
  const line = body.trim();
  return /^[^<\n]{1,200}$/.test(line) ? { message: line } : {};
}

/** Parses the server's error reply. If the request body `sent` is a Secret, its values are masked in the messages. */
export function parseStatus(body: string, sent: unknown): Status {
  const { message, details, ...status } = readStatus(body);
  const causes = details?.causes?.map((cause) => ({
    ...cause,
    message: cause.message && redact(cause.message, sent),
  }));
  return { ...status, message: message && redact(message, sent), details: { ...details, causes } };
}

export function isCertificateError(error: unknown): boolean {
  return /CERT|SELF_SIGNED|UNABLE_TO_|^ERR_OSSL|^ERR_SSL_(WRONG_VERSION|PACKET_LENGTH|.*UNKNOWN_CA)/.test(
    codeOf(error),
  );
}

const NETWORK_CAUSES: Record<string, string> = {
  ECONNREFUSED: 'the connection was refused',
  ECONNRESET: 'the connection was reset',
  ENOTFOUND: 'the name does not resolve',
};

export function networkCause(error: unknown): string {
  if (error instanceof Error && error.name === 'AbortError') return 'it did not answer';
  return NETWORK_CAUSES[codeOf(error)] ?? messageOf(error).split('\n')[0] ?? '';
}

export function unreachable(server: URL, error: unknown): Failure {
  if (isCertificateError(error)) {
    return failure(
      'BadCertificate',
      `Cannot set up TLS with ${server.origin}: ${sentence(networkCause(error))}`,
      'Check the certificate authority, tls-server-name and client certificate in the kubeconfig.',
    );
  }
  return failure(
    'Unreachable',
    `Cannot reach the API server at ${server.origin}: ${sentence(networkCause(error))}`,
    'Check that the cluster is up, that the context is the right one, and any VPN or proxy.',
  );
}

/** The result of a read, or an unknown fact if the server answers 403. */
export function ifAllowed<T>(read: Promise<T>): Promise<Fact<T>> {
  return read.then(known, (cause: unknown) => when([403], { known: false, cause: cause as Error })(cause));
}

/**
 * Awaits `work`, and returns false if it failed with a 403, even a 403 that `restate` has wrapped.
 * Any other failure is thrown.
 */
export function isAllowed(work: Promise<unknown>): Promise<boolean> {
  const isRefusal = (error: unknown) => hasCode((error as Error).cause ?? error, 403);
  return work.then(
    () => true,
    (error: unknown) => {
      if (causesOf(error).every(isRefusal)) return false;
      throw error;
    },
  );
}
