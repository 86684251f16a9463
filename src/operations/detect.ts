import { configFrom } from '../config/load.js';
import { isControlPlane, listNodes } from '../kube/nodes.js';
import { detectPlatform, type Platform } from '../platform/detect.js';
import { inCluster, type Options, recorderFor, type Report, reportOf } from './session.js';

export interface DetectReport extends Report {
  readonly platform?: Platform;
  readonly controlPlaneNodes?: number;
}

/** Asks the cluster for its platform, or for the number of its control-plane nodes. */
export async function detect(options: Options, subject: 'platform' | 'control plane'): Promise<DetectReport> {
  const recorder = recorderFor(options);
  let found = {};
  const context = await inCluster(options, configFrom(options.config), recorder, async ({ api }) => {
    found =
      subject === 'platform'
        ? { platform: await detectPlatform(api) }
        : { controlPlaneNodes: (await listNodes(api)).filter(isControlPlane).length };
  });
  return { ...reportOf(recorder, context), ...found };
}
