import { type DetectReport, runDetect } from '../operations/detect.js';
import type { Options } from './options.js';
import { requestFor } from './request.js';

/** The cluster's platform or, with `controlPlane`, the number of its control-plane nodes. */
export async function detect(
  options: Options & { readonly controlPlane?: boolean } = {},
): Promise<DetectReport> {
  return runDetect(requestFor(options), options.controlPlane ? 'control plane' : 'platform');
}
