import { type DetectReport, runDetect } from '../check/detect.js';
import { checkOptions } from './check.js';
import type { DetectOptions } from './options.js';
import { requestFor } from './request.js';

/** The cluster's platform or, with `controlPlane`, the number of its control-plane nodes. */
export async function detect(options: DetectOptions = {}): Promise<DetectReport> {
  checkOptions('detect', options);
  return runDetect(requestFor(options), options.controlPlane ? 'control plane' : 'platform');
}
