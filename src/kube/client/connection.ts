import { finished } from 'node:stream/promises';
import pLimit from 'p-limit';
import { command } from '../../base/command.js';
import { codeOf, Failure } from '../../base/errors.js';
import { parseJson, toJson } from '../../base/json.js';
import { backoff, sleep, whileWaiting } from '../../base/time.js';
import { VERSION } from '../../base/version.js';
import { Credentials, type LoginQueue } from '../auth/credentials.js';
import type { Environment, KubeContext } from '../auth/kubeconfig.js';
import { ApiError, hasCode, isCertificateError, networkCause, parseStatus, unreachable } from './errors.js';
import { redact } from './redact.js';
import { htmlReply, Router } from './router.js';
import type { Incoming } from './transport.js';

export interface HttpRequest {
  readonly method: 'GET' | 'POST' | 'PATCH' | 'PUT' | 'DELETE';
  readonly path: string;
  /** Completes "Cannot ..." in an error. */
  readonly action: string;
  readonly query?: Readonly<Record<string, string | undefined>>;
  /** With `text/plain`, the reply is given as `{ text }`. */
  readonly accept?: string;
  readonly contentType?: string;
  readonly body?: unknown;
  /** Whether it changes the cluster. */
  readonly writes?: boolean;
  /**
   * The request fails after this many 5xx answers. Set it where a 5xx may be a lasting failure behind the API server,
   * such as a stopped kubelet. Other faults do not count.
   */
  readonly attempts?: number;
  /** A 429 is thrown at once, for the caller to try again in its own time. */
  readonly callerRetries?: boolean;
  /** Leave out the server's warnings, for a request that the user did not cause. */
  readonly quiet?: boolean;
  /** How long the first attempt may stay silent. */
  readonly patienceMs?: number;
  /**
   * The user to impersonate. It is ignored if the kubeconfig or --as already impersonates a user, since tasd must stay
   * within that user's rights.
   */
  readonly as?: string;
}

export type ReadOptions = Omit<HttpRequest, 'method' | 'path' | 'action' | 'body' | 'writes'>;

/**
 * What applies to all requests of one client. `signal` ends them.
 * `fence` must pass before each write, and holds writes back while the run is not sure that it has the lock.
 */
export interface RequestScope {
  readonly signal: AbortSignal;
  readonly fence?: (signal: AbortSignal) => Promise<void>;
  /** The requests skip the limit on concurrent requests, as those for the lock must. */
  readonly urgent?: boolean;
  /** The answers are kept in `ReadAhead`, for the reads that follow. */
  readonly readsAhead?: boolean;
}

export interface Listener {
  warning(text: string): void;
  retry(cause: string): void;
  request(line: string): void;
}

export const MAX_IN_FLIGHT = 32;
/** The limit on concurrent reads ahead. A run first reads a few dozen known objects, which must take one round trip. */
const MAX_READ_AHEAD = 64;
const PATIENCE_MS = 15_000;
const FIRST_CONTACT_MS = 10_000;
const WRITE_GRACE_MS = 1500;
const INTERNAL_ERROR_ATTEMPTS = 6;
const SERVER_ERRORS = [500, 502, 503, 504];
const SILENT = 'it did not answer';
const webhookHint = () =>
  `If the server answers reads, an admission webhook for this kind is likely to hang: see ${command`kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations`}.`;

/**
 * Sends requests to one API server. It authenticates them, limits how many run at once, and retries transient faults.
 */
export class Connection {
  private readonly router: Router;
  private readonly credentials: Credentials;
  private readonly limit = pLimit(MAX_IN_FLIGHT);
  private readonly readAheadLimit = pLimit(MAX_READ_AHEAD);
  private reached = false;
  /** The server's time minus this process's monotonic time. It is unknown until a reply has had a Date header. */
  private clockOffsetMs?: number;

  constructor(
    readonly target: KubeContext,
    env: Environment,
    /** The listener of the run that uses the connection at the moment. */
    public listener?: Listener,
    loginQueue?: LoginQueue,
  ) {
    this.router = new Router(target, env);
    this.credentials = new Credentials(target, env, loginQueue);
  }

  json<T>(request: HttpRequest, scope: RequestScope): Promise<T> {
    const send = async (attempt: number) => {
      if (request.writes) await scope.fence?.(scope.signal);
      const text = await this.exchange(request, scope, attempt, readText);
      if (/^\s*</.test(text)) throw htmlReply(this.target.server.origin);
      const reply = request.accept === 'text/plain' ? { text } : parseJson(text);
      // A connection that drops mid-reply can look like a clean end, which only the parser notices.
      if (reply === undefined) throw new Error('the reply was not complete JSON');
      return reply as T;
    };
    const limit = scope.readsAhead ? this.readAheadLimit : this.limit;
    return this.retrying(request, scope, (attempt) => (scope.urgent ? send(attempt) : limit(send, attempt)));
  }

  /**
   * Feeds each line of the reply to `consume`, and returns whether the reply ended cleanly.
   * Only the opening of the request is retried.
   */
  lines(request: HttpRequest, scope: RequestScope, consume: (line: string) => void): Promise<boolean> {
    return this.retrying(request, scope, () =>
      this.exchange(request, scope, 0, async ({ body }, alive) => {
        let rest = '';
        try {
          for await (const chunk of body.setEncoding('utf8') as AsyncIterable<string>) {
            alive();
            const lines = (rest + chunk).split('\n');
            rest = lines.pop() ?? '';
            lines.filter(Boolean).forEach(consume);
          }
          return true;
        } catch (error) {
          if (error instanceof Failure) throw error;
          return false;
        }
      }),
    );
  }

  /** The server's present time, to within a second. The local clock stands in until the server has answered. */
  now(): number {
    return this.clockOffsetMs === undefined ? Date.now() : performance.now() + this.clockOffsetMs;
  }

  /** Logs in ahead of the first request. A failure is ignored here, since the first request reports it. */
  async logIn(signal?: AbortSignal): Promise<void> {
    await this.credentials.current(signal ?? new AbortController().signal).catch(() => undefined);
  }

  close(): void {
    this.credentials.close();
    this.router.close();
  }

  private async retrying<T>(
    request: HttpRequest,
    scope: RequestScope,
    send: (attempt: number) => Promise<T>,
  ): Promise<T> {
    const started = performance.now();
    let cause = SILENT;
    let refreshed = false;
    let serverErrors = 0;
    try {
      for (let attempt = 0; ; attempt++) {
        try {
          return await send(attempt);
        } catch (error) {
          // tasd's own failures, such as a lost lock, are thrown first, since they say more than the signal's reason.
          if (error instanceof Failure && !(error instanceof ApiError)) throw error;
          scope.signal.throwIfAborted();
          if (hasCode(error, 401) && !refreshed) {
            refreshed = true;
            continue;
          }
          if (hasCode(error, ...SERVER_ERRORS)) serverErrors++;
          const leastMs = this.leastDelay(error, request, serverErrors, performance.now() - started);
          cause = error instanceof ApiError ? error.text : networkCause(error);
          this.listener?.retry(cause);
          await sleep(leastMs + backoff(attempt + 1), scope.signal);
        }
      }
    } catch (error) {
      const { origin } = this.target.server;
      const admitted = request.writes === true || request.query?.dryRun !== undefined;
      const hint =
        admitted && this.reached && (cause === SILENT || cause.includes('webhook'))
          ? webhookHint()
          : undefined;
      throw whileWaiting(error, { what: `the API server at ${origin} to ${request.action}: ${cause}`, hint });
    }
  }

  /**
   * The least delay before the next attempt, as the server's Retry-After gives it. Throws if there should be no retry.
   */
  private leastDelay(error: unknown, request: HttpRequest, serverErrors: number, elapsedMs: number): number {
    if (error instanceof ApiError) {
      const throttled = error.code === 429 && !request.callerRetries;
      const internal = error.code === 500 && error.status.reason !== 'ServerTimeout';
      const most = request.attempts ?? (internal ? INTERNAL_ERROR_ATTEMPTS : Infinity);
      const transient =
        SERVER_ERRORS.includes(error.code) &&
        !error.isSchemaError &&
        !error.droppedVersion &&
        !error.isAllocated &&
        serverErrors < most;
      if (!throttled && !transient) throw error;
      return (error.status.details?.retryAfterSeconds ?? 0) * 1000;
    }
    // A server that never answered is more likely a wrong address than a restart.
    const wrongAddress = !this.reached && (codeOf(error) === 'ENOTFOUND' || elapsedMs > FIRST_CONTACT_MS);
    if (wrongAddress || isCertificateError(error)) throw unreachable(this.target.server, error);
    return 0;
  }

  /** Makes one attempt at a request, and gives up if the server stays silent for too long. */
  private async exchange<T>(
    request: HttpRequest,
    { signal }: RequestScope,
    attempt: number,
    read: (reply: Incoming, alive: () => void) => Promise<T>,
  ): Promise<T> {
    signal.throwIfAborted();
    const identity = await this.credentials.current(signal);
    const controller = new AbortController();
    const cancel = () => controller.abort();
    const giveUp = () => {
      this.router.retire();
      cancel();
    };
    const silence = setTimeout(giveUp, (request.patienceMs ?? PATIENCE_MS) * Math.min(attempt + 1, 5));
    // After an abort, a write that is under way gets a moment to end, so that the clean-up knows its outcome.
    const stop = () => setTimeout(cancel, request.writes ? WRITE_GRACE_MS : 0).unref();
    signal.addEventListener('abort', stop);
    try {
      signal.throwIfAborted();
      const started = performance.now();
      const outgoing = this.outgoing(request);
      const reply = await this.router.send(outgoing, identity, controller.signal);
      this.reached = true;
      // The header has whole seconds, so the middle of its second is the best guess.
      const serverMs = Date.parse(reply.headers.date ?? '') + 500;
      if (serverMs) this.clockOffsetMs = serverMs - performance.now();
      this.listener?.request(
        `${outgoing.method} ${outgoing.path} ${reply.status} ${Math.round(performance.now() - started)}ms`,
      );
      // Node reads every header as Latin-1.
      const warnings = Buffer.from(reply.headers.warning ?? '', 'latin1').toString();
      for (const [, text = ''] of warnings.matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g)) {
        if (!request.quiet) this.listener?.warning(redact(text.replace(/\\(.)/g, '$1'), request.body));
      }
      const alive = () => silence.refresh();
      if (reply.status < 300) return await read(reply, alive);
      if (reply.status === 401) this.credentials.reject(identity);
      const status = parseStatus(await readText(reply, alive), request.body);
      const retryAfterSeconds = Number(reply.headers['retry-after']) || status.details?.retryAfterSeconds;
      const details = { ...status.details, retryAfterSeconds };
      throw new ApiError(reply.status, { ...status, details }, request.action);
    } finally {
      clearTimeout(silence);
      signal.removeEventListener('abort', stop);
    }
  }

  private outgoing({ method, path, query = {}, accept, contentType, body, as }: HttpRequest) {
    const search = new URLSearchParams(
      Object.entries(query).filter((entry): entry is [string, string] => !!entry[1]),
    );
    const compress = !query.watch && !this.target.cluster['disable-compression'];
    return {
      method,
      path: `${this.target.server.pathname.replace(/\/$/, '')}${path}${search.size > 0 ? `?${search.toString()}` : ''}`,
      body: body === undefined ? undefined : toJson(body),
      headers: {
        'user-agent': `tasd/${VERSION}`,
        accept: accept ?? 'application/json',
        ...(as && !this.target.user.as ? { 'impersonate-user': as } : {}),
        ...(compress ? { 'accept-encoding': 'gzip' } : {}),
        ...(body === undefined ? {} : { 'content-type': contentType ?? 'application/json' }),
      },
    };
  }
}

async function readText({ body, headers }: Incoming, alive: () => void): Promise<string> {
  const chunks: Buffer[] = [];
  await finished(body.on('data', (chunk: Buffer) => chunks.push(chunk)).on('data', alive), {
    writable: false,
  });
  const bytes = Buffer.concat(chunks);
  const compressed = headers['content-encoding'] === 'gzip';
  return (compressed ? (await import('node:zlib')).gunzipSync(bytes) : bytes).toString();
}
