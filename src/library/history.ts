import { type ConfigReport, type HistoryReport, runConfigGet, runHistory } from '../install/history.js';
import { checkOptions } from './check.js';
import type { GetConfigOptions, Options } from './options.js';
import { requestFor } from './request.js';

/** Lists the revisions. */
export async function history(options: Options = {}): Promise<HistoryReport> {
  checkOptions('history', options);
  return runHistory(requestFor(options));
}

/** The installed config, as `deploy` takes it. */
export async function getConfig(options: GetConfigOptions = {}): Promise<ConfigReport> {
  checkOptions('getConfig', options);
  return runConfigGet(requestFor(options), options);
}
