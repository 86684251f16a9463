import { pick } from 'es-toolkit';
import type { Config } from '../config/config.js';
import { configFrom } from '../config/load.js';
import { type Consents, type RunOptions, type Spec, splitConfig } from '../config/spec.js';
import type { FleetContext, Options } from './options.js';

/** What every command starts from. Its config has been merged and checked. */
export interface Request extends Omit<Options, 'config' | 'inFleet'>, FleetContext {
  readonly spec: Spec;
  readonly options: RunOptions;
  /** Warnings about the request itself. They go into the command's report. */
  readonly warnings?: readonly string[];
}

/**
 * Turns a library function's options into a request. Only a command that starts from the installed config passes
 * `config`.
 */
export function requestOf(given: Options & Consents, config: Config = configFrom(given.config)): Request {
  const { spec, options } = splitConfig(config);
  return {
    ...pick(given, ['signal', 'onEvent', 'env', 'kubeConfig']),
    connection: given.inFleet?.connection,
    fleetRun: given.inFleet?.fleetRun,
    spec,
    options: { ...options, ...pick(given, ['deleteData', 'allowStranded', 'takeOwnership']) },
  };
}
