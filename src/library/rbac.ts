import { runRbac } from '../install/rbac.js';
import type { KubeObject } from '../kube/objects.js';
import { checkOptions } from './check.js';
import type { RbacOptions } from './options.js';
import { stackRequestFor } from './request.js';

/** The roles for the commands that the options name, out of the `known` ones. */
export async function rolesFor(options: RbacOptions): Promise<KubeObject[]> {
  checkOptions('rbac', options);
  return runRbac(await stackRequestFor(options), options);
}
