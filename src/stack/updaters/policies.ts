import { groupBy } from '../../base/data.js';
import { failure } from '../../base/errors.js';
import { byName, nameNodes } from '../../base/text.js';
import type { Run } from '../../engine/recorder.js';
import { ownerOf } from '../../engine/state/ownership.js';
import type { Api } from '../../kube/client/api.js';
import { isWindows, namesOf } from '../../kube/nodes.js';
import { isTrue } from '../../kube/objects.js';
import { type Placement, runsDaemon, serves } from '../../kube/placement.js';
import type { Node } from '../../kube/types.js';
import { readKubelets } from '../../kubelet/sources.js';
import { bySize, type PolicyGroup } from '../../platform/facts.js';
import { TOPOLOGY_POLICIES, TOPOLOGY_SCOPES } from '../../settings/shared.js';
import { flagOf, listUpdaters } from './recognise.js';

/** What the installed RTE is told to publish on these nodes. */
async function installedPolicies(api: Api, nodes: readonly Node[]) {
  const updaters = nodes.length > 0 ? await listUpdaters(api) : [];
  return nodes.flatMap((node) => {
    const own = updaters.find((updater) => ownerOf(updater) && serves(updater, node));
    const [policy, scope] = ['policy', 'scope'].map((name) => own && flagOf(own, `topology-manager-${name}`));
    return policy && scope ? [{ node: node.metadata.name, policy, scope }] : [];
  });
}

/** Asks the kubelets of an updater's nodes for their topology policy and scope. */
export async function readPolicies(
  run: Run,
  placements: readonly Placement[],
  fleet: readonly Node[],
): Promise<PolicyGroup[]> {
  const nodes = fleet.filter(
    (node) => !isWindows(node) && placements.some((placement) => runsDaemon(placement, node)),
  );
  const { configs, unread } = await readKubelets(run, nodes);
  const fresh = [...configs].map(([node, kubelet]) => ({
    node,
    policy: TOPOLOGY_POLICIES.find((valid) => valid === kubelet.topologyManagerPolicy) ?? 'none',
    scope: TOPOLOGY_SCOPES.find((valid) => valid === kubelet.topologyManagerScope) ?? 'container',
  }));
  const silent = nodes.filter(({ metadata }) => !configs.has(metadata.name));
  const answers = [...fresh, ...(await installedPolicies(run.api, silent))];
  const answered = new Set(answers.map(({ node }) => node));
  // A node that is down starts no pod, and is like one that joins later. A Ready one would publish a guess at once.
  const unknown = silent.filter((node) => isTrue(node, 'Ready') && !answered.has(node.metadata.name));
  if (answers.length === 0 || unknown.length > 0) {
    const who =
      answers.length === 0 ? 'no kubelet could' : `the kubelet of ${nameNodes(namesOf(unknown))} could not`;
    const message = `RTE must be told the topology policy, and ${who} be asked. ${unread[0]?.message ?? 'RTE matches no node.'}`;
    const hint =
      'Deploy again once the kubelets answer, or use nfd. Or pass --topology-manager-policy and --topology-manager-scope in place of a policy source.';
    throw failure('UnknownPolicy', message, hint, { liftedBy: '--topology-manager-policy' });
  }
  if (silent.length > 0)
    run.recorder.warn(
      `The kubelet of ${nameNodes(namesOf(silent))} could not be read, so RTE keeps the policy that it has there, or else gets the commonest. Deploy again once it is up.`,
    );
  return [...groupBy(answers, ({ policy, scope }) => `${policy} ${scope}`)]
    .map(([, group]) => ({
      policy: group[0].policy,
      scope: group[0].scope,
      nodes: group.map(({ node }) => node).sort(byName),
    }))
    .sort(bySize);
}
