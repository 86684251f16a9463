import type { KubeObject } from '../kube/objects.js';
import { runRbac } from '../install/rbac.js';
import type { Rights } from '../stack/rights/commands.js';
import { checkOptions } from './check.js';
import type { RbacOptions } from './options.js';
import { stackRequestFor } from './request.js';
import type { CommandTraits } from './traits.js';

/** The roles for the commands that the options name, out of the `known` ones. */
export async function rolesFor(known: readonly CommandTraits[], options: RbacOptions): Promise<KubeObject[]> {
  checkOptions('rbac', options);
  const rules = new Map<string, Rights>();
  for (const { name, rights } of known) if (rights) rules.set(name, await rights());
  return runRbac(await stackRequestFor(options), options, rules);
}
