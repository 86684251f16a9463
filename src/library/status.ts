import { serveStatus } from '../check/serve.js';
import { runStatus, type StatusReport } from '../check/status.js';
import { checkOptions } from './check.js';
import type { ServeOptions, StatusOptions } from './options.js';
import { requestFor } from './request.js';

/** Says whether the installed stack works. With `wait.enabled` in the config, it waits until the stack does. */
export async function status(options: StatusOptions = {}): Promise<StatusReport> {
  checkOptions('status', options);
  const request = requestFor(options);
  return runStatus(request, { ...options, wait: request.options.wait.enabled });
}

/** Serves the metrics of `status`, until `signal` ends it. */
export async function serve(options: ServeOptions): Promise<void> {
  checkOptions('serve', options);
  return serveStatus(requestFor(options), options);
}
