import { isControlPlane, listNodes } from '../kube/nodes.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { onOff, type Options, SHARED } from '../stack/command/options.js';
import { requestOf } from '../stack/command/request.js';
import { inCluster, type Report } from '../stack/command/session.js';
import { detectPlatform, type Platform } from '../stack/platform/detect.js';

export interface DetectOptions extends Options {
  /** Count the control-plane nodes. */
  readonly controlPlane?: boolean;
}

export const DETECT_OPTIONS = optionsSchema<DetectOptions>('detect')({ ...SHARED, controlPlane: onOff });

export interface DetectReport extends Report {
  readonly platform?: Platform;
  readonly controlPlaneNodes?: number;
}

/** Asks the cluster for its platform, or for the number of its control-plane nodes. */
export async function detect(options: DetectOptions = {}): Promise<DetectReport> {
  options = checkOptions(DETECT_OPTIONS, options);
  const request = requestOf(options);
  let found = {};
  const report = await inCluster(request, async ({ api }) => {
    found = options.controlPlane
      ? { controlPlaneNodes: (await listNodes(api)).filter(isControlPlane).length }
      : { platform: await detectPlatform(api) };
  });
  return { ...report, ...found };
}
