import type { KubeObject } from '../kube/objects.js';
import { runRender } from '../operations/render.js';
import type { RenderOptions } from './options.js';
import { stackRequestFor } from './request.js';

/** The objects that a deploy would apply, in apply order. It needs no cluster. */
export async function render(options: RenderOptions = {}): Promise<KubeObject[]> {
  return runRender(
    await stackRequestFor(options, { masksSecrets: !options.showSecrets, keepsVersions: true }),
  );
}
