import { type ServeChoice, serveStatus } from '../operations/serve.js';
import { runStatus, type StatusReport } from '../operations/status.js';
import type { Options, StatusOptions } from './options.js';
import { requestFor } from './request.js';

/** Says whether the installed stack works. With `wait.enabled` in the config, it waits until the stack does. */
export async function status(options: StatusOptions = {}): Promise<StatusReport> {
  const request = requestFor(options);
  return runStatus(request, { ...options, wait: request.options.wait.enabled });
}

/** Serves the metrics of `status`, until `signal` ends it. */
export async function serve(options: Options & ServeChoice): Promise<void> {
  return serveStatus(requestFor(options), options);
}
