import type { Member } from '../../engine/plan/comparison.js';
import { CONFIG_MAP, DAEMON_SET, is } from '../../kube/kinds.js';
import { poolOf } from '../components/parts/pool.js';
import { UPDATERS } from '../components/registry.js';

/** The name suffix of a DaemonSet that tasd 0.2.0 or earlier made for the nodes with one kubelet policy. */
export const POLICY_SUFFIX = /-(none|best-effort|restricted|single-numa-node)-(container|pod)$/;

/** The pool of an inventory member. A missing object has no labels, so its pool is read from the suffix of its name. */
export function poolOfMember({ component, ref, live }: Member): string | undefined {
  const updater = UPDATERS.find(({ name }) => name === component);
  if (live) return poolOf(live);
  if (!updater || !is(ref, DAEMON_SET, CONFIG_MAP)) return undefined;
  const [stem, name] = is(ref, DAEMON_SET)
    ? [updater.appName, ref.name.replace(POLICY_SUFFIX, '')]
    : [updater.updater.configMap, ref.name];
  return name.startsWith(`${stem}-`) ? name.slice(stem.length + 1) : undefined;
}

/** Whether an inventory member is one of an updater's own DaemonSets, and not an extra. */
export function isUpdaterMember({ component, ref }: Member): boolean {
  const appName = UPDATERS.find(({ name }) => name === component)?.appName;
  return is(ref, DAEMON_SET) && appName !== undefined && `${ref.name}-`.startsWith(`${appName}-`);
}
