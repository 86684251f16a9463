import { groupBy } from '../../base/data.js';
import { failure, problemsOf } from '../../base/problem.js';
import { byName, nameNodes } from '../../base/text.js';
import type { Config } from '../../config/config.js';
import { TOPOLOGY_POLICIES, TOPOLOGY_SCOPES } from '../../config/schema.js';
import type { Recorder } from '../../engine/recorder.js';
import { ownerOf } from '../../engine/state/ownership.js';
import { valueAt } from '../../input/documents.js';
import type { Api } from '../../kube/client/api.js';
import { isWindows, readConfigz } from '../../kube/nodes.js';
import { runsDaemon, serves } from '../../kube/placement.js';
import type { Node } from '../../kube/types.js';
import type { PolicyGroup } from '../../platform/facts.js';
import { flagOf, listUpdaters } from './recognise.js';

/** What the installed RTE is told to publish on these nodes. */
async function installedPolicies(api: Api, nodes: readonly Node[]) {
  const updaters = nodes.length > 0 ? await listUpdaters(api) : [];
  return nodes.flatMap((node) => {
    const own = updaters.find((updater) => ownerOf(updater) === 'rte' && serves(updater, node));
    const [policy, scope] = ['policy', 'scope'].map((name) => own && flagOf(own, `topology-manager-${name}`));
    return policy && scope ? [{ node: node.metadata.name, policy, scope }] : [];
  });
}

/** Asks the kubelets of RTE's nodes for their topology policy and scope. */
export async function readPolicies(
  api: Api,
  recorder: Recorder,
  config: Config,
  nodes: readonly Node[],
): Promise<PolicyGroup[]> {
  const names = nodes
    .filter((node) => !isWindows(node) && runsDaemon(config.rte, node))
    .map(({ metadata }) => metadata.name);
  const unread = new Map<string, string>();
  const read = async (node: string) => {
    try {
      const kubelet = valueAt(await readConfigz(api, node), ['kubeletconfig']);
      const policy =
        TOPOLOGY_POLICIES.find((known) => known === valueAt(kubelet, ['topologyManagerPolicy'])) ?? 'none';
      const scope =
        TOPOLOGY_SCOPES.find((known) => known === valueAt(kubelet, ['topologyManagerScope'])) ?? 'container';
      return [{ node, policy, scope }];
    } catch (error) {
      api.signal.throwIfAborted();
      unread.set(node, problemsOf(error)[0]?.message ?? '');
      return [];
    }
  };
  const fresh = (await Promise.all(names.map(read))).flat();
  const silent = nodes.filter(({ metadata }) => unread.has(metadata.name));
  const answers = [...fresh, ...(await installedPolicies(api, silent))];
  if (answers.length === 0) {
    const [cause = 'RTE matches no node.'] = unread.values();
    throw failure(
      'UnknownPolicy',
      `RTE must be told the topology policy, and no kubelet could be asked. ${cause}`,
      'Pass --topology-manager-policy and --topology-manager-scope, or use nfd.',
    );
  }
  if (unread.size > 0)
    recorder.warn(
      `The kubelet of ${nameNodes([...unread.keys()])} could not be read, so RTE keeps the policy that it has there, or else gets the commonest. Deploy again once it is up.`,
    );
  return [...groupBy(answers, ({ policy, scope }) => `${policy} ${scope}`)]
    .sort(([a, left], [b, right]) => right.length - left.length || (a < b ? 1 : -1))
    .map(([, group]) => ({
      policy: group[0].policy,
      scope: group[0].scope,
      nodes: group.map(({ node }) => node).sort(byName),
    }));
}
