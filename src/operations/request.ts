import type { Component } from '../components/registry.js';
import type { Config } from '../config/config.js';
import { readExtras } from '../config/extras.js';
import { type RunOptions, type Spec, splitConfig } from '../config/spec.js';
import type { RunEvent } from '../engine/recorder.js';
import { configuredUpdater, selectComponents, withDependencies } from '../stack/selection.js';

/** How a caller follows and stops an operation. */
export interface Controls {
  /** Stops the operation cleanly. It then returns a report with the error `Interrupted`. */
  readonly signal?: AbortSignal;
  readonly onEvent?: (event: RunEvent) => void;
  /** Where KUBECONFIG and the proxy variables are read. The default is `process.env`. */
  readonly env?: Readonly<Record<string, string | undefined>>;
}

/** What every operation starts from. All of its config has been read and checked. */
export interface Request extends Controls {
  readonly spec: Spec;
  readonly options: RunOptions;
}

export interface StackRequest extends Request {
  readonly named: readonly Component[];
}

export function requestOf(config: Config, { signal, onEvent, env }: Controls): Request {
  return { ...splitConfig(config), signal, onEvent, env };
}

/** Also reads the extras of every component that the run may come to include. */
export async function readStackRequest(
  config: Config,
  words: readonly string[],
  controls: Controls,
): Promise<StackRequest> {
  const request = requestOf(config, controls);
  const updaters = configuredUpdater(request.spec);
  const named = selectComponents(words, { all: updaters, 'topology-updater': updaters });
  const extras = await readExtras(config, withDependencies(named, request.spec, true));
  return { ...request, spec: { ...request.spec, extras }, named };
}
