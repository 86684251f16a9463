import { runVerify, type VerifyReport } from '../check/verify.js';
import { checkOptions } from './check.js';
import type { VerifyOptions } from './options.js';
import { requestFor } from './request.js';

/** Proves with probe pods that pods get aligned. */
export async function verify(options: VerifyOptions = {}): Promise<VerifyReport> {
  checkOptions('verify', options);
  return runVerify(requestFor(options), options);
}
