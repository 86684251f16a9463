import { withCluster } from '../../base/command.js';
import { failure, Failure, LateUsageError } from '../../base/errors.js';
import type { Problem } from '../../base/finding.js';
import { deadline, milliseconds } from '../../base/time.js';
import { targetLoader } from '../../kube/auth/target.js';
import { Connection } from '../../kube/client/connection.js';
import { Writer } from '../../kube/client/writer.js';
import { Recorder, type WritingRun } from '../../kube/recorder.js';
import type { Request } from './request.js';

/** What every command returns, whether it worked or not. Only bad input throws. */
export interface Report {
  readonly ok: boolean;
  /** The kubeconfig context; empty when no cluster was used. */
  readonly context: string;
  readonly warnings: readonly string[];
  readonly errors: readonly Problem[];
  /** The tool, such as Helm, that applied the stack from the output of `tasd render`, if one did. */
  readonly managedBy?: string;
}

export interface Session extends WritingRun {
  readonly context: string;
  /** The context's namespace. */
  readonly namespace: string;
}

/** The report of a command that needed no cluster. */
export const OFFLINE: Report = { ok: true, context: '', warnings: [], errors: [] };

const RETRYING = 'API server';

/**
 * A signal that aborts with the failure `Interrupted` when the caller's `signal` aborts. The caller's signal may
 * outlive many runs, so the listener is removed once the run has `ended`.
 */
function interruption(signal: AbortSignal | undefined, ended: AbortSignal): AbortSignal {
  const controller = new AbortController();
  const stop = () => {
    controller.abort(failure('Interrupted', 'Interrupted.', 'Run the command again to go on from here.'));
  };
  if (signal?.aborted) stop();
  signal?.addEventListener('abort', stop);
  ended.addEventListener('abort', () => signal?.removeEventListener('abort', stop));
  return controller.signal;
}

export function reportOf({ ok, warnings, errors, managedBy }: Recorder, context: string): Report {
  return { ok, context, warnings, errors, ...(managedBy ? { managedBy } : {}) };
}

async function runSession(
  {
    options,
    signal,
    onEvent,
    warnings = [],
    env = process.env,
    connection: fleetConnection,
    kubeConfig,
  }: Request,
  body: (session: Session) => Promise<void>,
  timeout: string,
): Promise<Report> {
  const recorder = new Recorder(onEvent);
  const connection = fleetConnection ?? new Connection(await targetLoader(env, kubeConfig)(options), env);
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
  // Aborts all open requests when the run ends. After a failure they would go on retrying, and keep the process
  // alive.
  const ended = new AbortController();
  const scope = {
    signal: AbortSignal.any([interruption(signal, ended.signal), deadline(timeout), ended.signal]),
  };
  try {
    await body({
      api: new Writer(connection, scope, milliseconds(options.wait.interval)),
      recorder,
      context: target.context,
      namespace: target.namespace,
    });
  } catch (error) {
    if (error instanceof LateUsageError) throw error;
    recorder.fail(error);
  } finally {
    ended.abort();
    if (!fleetConnection) connection.close();
  }
  return reportOf(recorder, target.context);
}

/** Connects, runs `body` under the deadline, and reports how it went. */
export function inCluster(
  request: Request,
  body: (session: Session) => Promise<void>,
  timeout = request.options.wait.timeout,
): Promise<Report> {
  return withCluster(request.options, () => runSession(request, body, timeout));
}

/**
 * Connects and returns the result of `read`. It throws a Failure instead of reporting it, for a read that a command
 * needs before its own session starts.
 */
export async function readOrThrow<T>(request: Request, read: (session: Session) => Promise<T>): Promise<T> {
  const results: T[] = [];
  const { errors } = await inCluster(request, async (session) => void results.push(await read(session)));
  if (errors.length > 0) throw new Failure(...errors);
  return results[0] as T;
}
