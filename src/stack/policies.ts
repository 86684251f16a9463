import { groupBy } from '../base/data.js';
import { failure, problemsOf } from '../base/problem.js';
import { nameNodes } from '../base/text.js';
import type { Config } from '../config/config.js';
import { TOPOLOGY_POLICIES, TOPOLOGY_SCOPES } from '../config/schema.js';
import type { Ledger } from '../engine/report.js';
import { valueAt } from '../input/documents.js';
import type { Api } from '../kube/api.js';
import { readConfigz } from '../kube/nodes.js';
import { runsDaemon } from '../kube/placement.js';
import type { Node } from '../kube/types.js';
import type { PolicyGroup } from './facts.js';

/** Asks the kubelets of RTE's nodes for their topology policy and scope. */
export async function readPolicies(
  api: Api,
  ledger: Ledger,
  config: Config,
  nodes: readonly Node[],
): Promise<PolicyGroup[]> {
  const names = nodes.filter((node) => runsDaemon(config.rte, node)).map(({ metadata }) => metadata.name);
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
  const answers = (await Promise.all(names.map(read))).flat();
  if (answers.length === 0) {
    const [cause = 'RTE matches no node.'] = unread.values();
    throw failure(
      'UnknownPolicy',
      `RTE must be told the topology policy, and no kubelet could be asked. ${cause}`,
      'Pass --topology-manager-policy and --topology-manager-scope, or use nfd.',
    );
  }
  if (unread.size > 0)
    ledger.warn(
      `The kubelet of ${nameNodes([...unread.keys()])} could not be read, so RTE publishes the commonest policy there. Deploy again once it is up.`,
    );
  return [...groupBy(answers, ({ policy, scope }) => `${policy} ${scope}`)]
    .sort(([a, left], [b, right]) => right.length - left.length || (a < b ? 1 : -1))
    .map(([, group]) => ({
      policy: group[0].policy,
      scope: group[0].scope,
      nodes: group.map(({ node }) => node),
    }));
}
