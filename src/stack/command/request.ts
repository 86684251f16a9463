import type { ChangeRequest } from '../../install/pipeline/request.js';
import type { KubeConfigSource } from '../../kube/auth/kubeconfig.js';
import type { Connection } from '../../kube/client/connection.js';
import type { RunEvent } from '../../kube/recorder.js';
import type { Config } from '../config/config.js';
import { type Consents, type RunOptions, type Spec, splitConfig } from '../config/spec.js';

/** How a caller follows and stops an operation. */
export interface Controls {
  /** Stops the operation cleanly. It then returns a report with the error `Interrupted`. */
  readonly signal?: AbortSignal;
  readonly onEvent?: (event: RunEvent) => void;
  /** A KubeConfig of @kubernetes/client-node, in place of a kubeconfig file. */
  readonly kubeConfig?: KubeConfigSource;
  /** Where KUBECONFIG and the proxy variables are read. The default is `process.env`. */
  readonly env?: Readonly<Record<string, string | undefined>>;
}

/** The same, for one of several runs on a cluster. */
export interface Link extends Controls, Consents, Pick<ChangeRequest, 'fleetRun'> {
  /** Its owner closes it. */
  readonly connection?: Connection;
}

/** What every operation starts from. All of its config has been read and checked. */
export interface Request extends Link {
  readonly spec: Spec;
  readonly options: RunOptions;
  /** What is amiss with the request itself, for its report. */
  readonly warnings?: readonly string[];
}

export interface StackRequest extends Request, ChangeRequest {}

export function requestOf(config: Config, link: Link): Request {
  const { signal, onEvent, env, kubeConfig, connection, fleetRun, deleteData, allowStranded, takeOwnership } =
    link;
  const { spec, options } = splitConfig(config);
  return {
    spec,
    options: { ...options, deleteData, allowStranded, takeOwnership },
    signal,
    onEvent,
    env,
    kubeConfig,
    connection,
    fleetRun,
  };
}
