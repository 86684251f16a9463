import { failure, type Problem } from '../base/problem.js';
import { deadline, milliseconds } from '../base/time.js';
import type { Config, ConfigInput } from '../config/config.js';
import { Recorder, type RunEvent } from '../engine/recorder.js';
import { type KubeContext, loadTarget } from '../kube/auth/kubeconfig.js';
import { Api } from '../kube/client/api.js';
import { Connection } from '../kube/client/connection.js';

/** What every operation takes. */
export interface Options {
  /** Settings as in tasd.yaml. */
  readonly config?: ConfigInput;
  /** Stops the operation cleanly. It then returns a report with the error `Interrupted`. */
  readonly signal?: AbortSignal;
  readonly onEvent?: (event: RunEvent) => void;
  /** Where KUBECONFIG and the proxy variables are read. The default is `process.env`. */
  readonly env?: Readonly<Record<string, string | undefined>>;
}

/** What every operation returns, whether it worked or not. Only bad input throws. */
export interface Report {
  readonly ok: boolean;
  /** The kubeconfig context; empty when no cluster was used. */
  readonly context: string;
  readonly warnings: readonly string[];
  readonly errors: readonly Problem[];
}

export interface Session {
  readonly api: Api;
  readonly recorder: Recorder;
  readonly target: KubeContext;
}

const RETRYING = 'API server';

export function recorderFor({ onEvent }: Options): Recorder {
  return new Recorder(onEvent ?? (() => undefined));
}

export function reportOf(recorder: Recorder, context: string): Report {
  return { ok: recorder.ok, context, warnings: recorder.warnings, errors: recorder.errors };
}

function interruption(signal: AbortSignal | undefined): AbortSignal {
  const controller = new AbortController();
  const stop = () => {
    controller.abort(failure('Interrupted', 'Interrupted.', 'Run the command again to go on from here.'));
  };
  if (signal?.aborted) stop();
  signal?.addEventListener('abort', stop, { once: true });
  return controller.signal;
}

/** Connects, runs `body` under the deadline, and records its failure in the recorder. Returns the context's name. */
export async function inCluster(
  options: Options,
  config: Config,
  recorder: Recorder,
  body: (session: Session) => Promise<void>,
): Promise<string> {
  const env = options.env ?? process.env;
  const target = await loadTarget(config.cluster, env);
  recorder.emit({ type: 'context', context: target.context, server: target.server.origin });
  let retrying = false;
  const connection = new Connection(target, env, {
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
  });
  // A request that a failure left behind would go on retrying, and keep the process alive.
  const ended = new AbortController();
  const signals = [interruption(options.signal), deadline(config.wait.timeout), ended.signal];
  try {
    await body({
      api: new Api(connection, { signal: AbortSignal.any(signals) }, milliseconds(config.wait.interval)),
      recorder,
      target,
    });
  } catch (error) {
    recorder.fail(error);
  } finally {
    ended.abort();
    connection.close();
  }
  return target.context;
}
