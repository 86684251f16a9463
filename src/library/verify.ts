import { runVerify, type VerifyReport } from '../operations/verify.js';
import type { VerifyOptions } from './options.js';
import { requestFor } from './request.js';

/** Proves with probe pods that pods get aligned. */
export async function verify(options: VerifyOptions = {}): Promise<VerifyReport> {
  return runVerify(requestFor(options), options);
}
