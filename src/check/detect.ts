import { isControlPlane, listNodes } from '../kube/nodes.js';
import type { Request } from '../stack/command/request.js';
import { inCluster, type Report } from '../stack/command/session.js';
import { detectPlatform, type Platform } from '../stack/platform/detect.js';

export interface DetectReport extends Report {
  readonly platform?: Platform;
  readonly controlPlaneNodes?: number;
}

/** Asks the cluster for its platform, or for the number of its control-plane nodes. */
export async function runDetect(
  request: Request,
  subject: 'platform' | 'control plane',
): Promise<DetectReport> {
  let found = {};
  const report = await inCluster(request, async ({ api }) => {
    found =
      subject === 'platform'
        ? { platform: await detectPlatform(api) }
        : { controlPlaneNodes: (await listNodes(api)).filter(isControlPlane).length };
  });
  return { ...report, ...found };
}
