import { readRenderFacts, runRender, withoutStartedJobs } from '../install/render.js';
import type { KubeObject } from '../kube/objects.js';
import { checkOptions } from './check.js';
import type { RenderOptions } from './options.js';
import { stackRequestFor } from './request.js';

/** The objects that a deploy would apply, in apply order. It asks a cluster only with `reuseConfig`. */
export async function render(options: RenderOptions = {}): Promise<KubeObject[]> {
  checkOptions('render', options);
  const request = await stackRequestFor(options, { masksSecrets: !options.showSecrets, keepsVersions: true });
  if (!options.reuseConfig) return runRender(request);
  return withoutStartedJobs(request, runRender(request, await readRenderFacts(request)));
}
