import { type InitReport, runInit } from '../prepare/init.js';
import { checkOptions } from './check.js';
import type { Options } from './options.js';
import { requestFor } from './request.js';

/** Proposes a config for the cluster's nodes. It writes nothing. */
export async function init(options: Options = {}): Promise<InitReport> {
  checkOptions('init', options);
  return runInit(requestFor(options));
}
