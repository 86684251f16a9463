import { type ConfigReport, type HistoryReport, runConfigGet, runHistory } from '../operations/history.js';
import type { GetConfigOptions, Options } from './options.js';
import { requestFor } from './request.js';

/** Lists the revisions. */
export async function history(options: Options = {}): Promise<HistoryReport> {
  return runHistory(requestFor(options));
}

/** The installed config, as `deploy` takes it. */
export async function getConfig(options: GetConfigOptions = {}): Promise<ConfigReport> {
  // Anywhere else, "component" is refused as a misspelling of "components".
  const { component, ...others } = options;
  return runConfigGet(requestFor(others), { ...others, component });
}
