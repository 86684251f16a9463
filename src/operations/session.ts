import { failure, type Problem } from '../base/problem.js';
import { deadline, milliseconds } from '../base/time.js';
import type { Config, ConfigInput } from '../config/config.js';
import { Ledger, type RunEvent } from '../engine/report.js';
import { Api } from '../kube/api.js';
import { Connection } from '../kube/connection.js';
import { loadTarget, type Target } from '../kube/kubeconfig.js';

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
  readonly ledger: Ledger;
  readonly target: Target;
}

const RETRYING = 'API server';

export function ledgerFor({ onEvent }: Options): Ledger {
  return new Ledger(onEvent ?? (() => undefined));
}

export function reportOf(ledger: Ledger, context: string): Report {
  return { ok: ledger.ok, context, warnings: ledger.warnings, errors: ledger.errors };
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

/** Connects, runs `body` under the deadline, and records its failure in the ledger. Returns the context's name. */
export async function inCluster(
  options: Options,
  config: Config,
  ledger: Ledger,
  body: (session: Session) => Promise<void>,
): Promise<string> {
  const env = options.env ?? process.env;
  const target = await loadTarget(config.cluster, env);
  ledger.emit({ type: 'context', context: target.context, server: target.server.origin });
  let retrying = false;
  const connection = new Connection(target, env, {
    warning: (text) => {
      ledger.warn(`The server warns: ${text}`);
    },
    retry: (cause) => {
      retrying = true;
      ledger.emit({ type: 'progress', subject: RETRYING, status: `retrying (${cause})` });
    },
    request: (message) => {
      if (retrying) ledger.emit({ type: 'progress', subject: RETRYING });
      retrying = false;
      ledger.emit({ type: 'request', message });
    },
  });
  // A request that a failure left behind would go on retrying, and keep the process alive.
  const ended = new AbortController();
  const signals = [interruption(options.signal), deadline(config.wait.timeout), ended.signal];
  try {
    await body({
      api: new Api(connection, { signal: AbortSignal.any(signals) }, milliseconds(config.wait.interval)),
      ledger,
      target,
    });
  } catch (error) {
    ledger.fail(error);
  } finally {
    ended.abort();
    connection.close();
  }
  return target.context;
}
