import { failure, Failure, LateUsageError } from '../base/errors.js';
import type { Problem } from '../base/finding.js';
import { deadline, milliseconds } from '../base/time.js';
import { Recorder, type Run } from '../engine/recorder.js';
import { loadTarget } from '../kube/auth/kubeconfig.js';
import { Api } from '../kube/client/api.js';
import { Connection } from '../kube/client/connection.js';
import type { Request } from './request.js';

/** What every operation returns, whether it worked or not. Only bad input throws. */
export interface Report {
  readonly ok: boolean;
  /** The kubeconfig context; empty when no cluster was used. */
  readonly context: string;
  readonly warnings: readonly string[];
  readonly errors: readonly Problem[];
}

export interface Session extends Run {
  /** The context's namespace. */
  readonly namespace: string;
}

/** The report of an operation that needed no cluster. */
export const OFFLINE: Report = { ok: true, context: '', warnings: [], errors: [] };

const RETRYING = 'API server';

function interruption(signal: AbortSignal | undefined): AbortSignal {
  const controller = new AbortController();
  const stop = () => {
    controller.abort(failure('Interrupted', 'Interrupted.', 'Run the command again to go on from here.'));
  };
  if (signal?.aborted) stop();
  signal?.addEventListener('abort', stop, { once: true });
  return controller.signal;
}

/** Connects, runs `body` under the deadline, and reports how it went. */
export async function inCluster(
  { options, signal, onEvent, warnings = [], env = process.env, connection: lent }: Request,
  body: (session: Session) => Promise<void>,
  timeout = options.wait.timeout,
): Promise<Report> {
  const recorder = new Recorder(onEvent);
  const connection = lent ?? new Connection(await loadTarget(options, env), env);
  const { target } = connection;
  recorder.emit({ type: 'context', context: target.context, server: target.server.origin });
  for (const message of warnings) recorder.warn(message);
  let retrying = false;
  connection.listener = {
    warning: (text) => {
      recorder.warn(`The server warns: ${text}`);
    },
    retry: (cause) => {
      retrying = true;
      recorder.emit({ type: 'progress', subject: RETRYING, status: `retrying (${cause})` });
    },
    request: (message) => {
      if (retrying) recorder.emit({ type: 'progress', subject: RETRYING });
      retrying = false;
      recorder.emit({ type: 'request', message });
    },
  };
  // A request that a failure left behind would go on retrying, and keep the process alive.
  const ended = new AbortController();
  const scope = { signal: AbortSignal.any([interruption(signal), deadline(timeout), ended.signal]) };
  try {
    await body({
      api: new Api(connection, scope, milliseconds(options.wait.interval)),
      recorder,
      namespace: target.namespace,
    });
  } catch (error) {
    if (error instanceof LateUsageError) throw error;
    recorder.fail(error);
  } finally {
    ended.abort();
    if (!lent) connection.close();
  }
  return { ok: recorder.ok, context: target.context, warnings: recorder.warnings, errors: recorder.errors };
}

/** For a read that the operation itself depends on, and that has no report of its own. */
export async function readOrThrow<T>(request: Request, read: (session: Session) => Promise<T>): Promise<T> {
  const results: T[] = [];
  const { errors } = await inCluster(request, async (session) => void results.push(await read(session)));
  if (errors.length > 0) throw new Failure(...errors);
  return results[0] as T;
}
