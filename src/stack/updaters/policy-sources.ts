import { command } from '../../base/command.js';
import { groupBy } from '../../base/data.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { nameNodes } from '../../base/text.js';
import { CLUSTER_ROLE, is } from '../../kube/kinds.js';
import { COMPONENT_LABEL } from '../../kube/labels.js';
import { namesOf } from '../../kube/nodes.js';
import { describe, isTrue, type KubeObject } from '../../kube/objects.js';
import { serves } from '../../kube/placement.js';
import type { Node, Role, Workload } from '../../kube/types.js';
import { minorOf } from '../../kube/version.js';
import { aligns, type KubeletConfig } from '../../kubelet/config.js';
import { ASKS_KUBELET, KUBELET_FILE_VOLUME, POLICY_VOLUME } from '../components/parts/policy-source.js';
import { poolOf } from '../components/parts/pool.js';
import { CONFIGZ_MINOR } from '../components/parts/updater.js';
import { flagOf, isUpdater, updaterIn } from './recognise.js';
import { initHint } from './unchecked-nodes.js';

// Where an updater gets each node's topology manager policy from, and whether that source gives the right policy.

/** The policy and scope that RTE's flags give it for every node, as in "restricted/pod". */
export function statedPolicyOf(updater: Workload): string | undefined {
  const [policy, scope] = ['policy', 'scope'].map((name) => flagOf(updater, `topology-manager-${name}`));
  return policy && scope ? `${policy}/${scope}` : undefined;
}

/** The file on the nodes from which RTE takes the kubelet's policy, if it does. */
export function policyFileOf(object: KubeObject | undefined): string | undefined {
  if (!isUpdater(object)) return undefined;
  return object.spec.template.spec.volumes?.find(({ name }) => name === KUBELET_FILE_VOLUME)?.hostPath?.path;
}

/** Whether each pod asks its own kubelet. NFD always does. */
export function asksKubelet(updater: Workload): boolean {
  const { initContainers = [] } = updater.spec.template.spec;
  return updaterIn(updater)?.name === 'nfd' || initContainers.some(({ name }) => name === ASKS_KUBELET);
}

/** Whether a role of this updater's component grants one of these subresources of nodes. */
export function grantsAny(
  role: KubeObject | undefined,
  updater: Workload,
  wanted: readonly string[],
): boolean {
  return (
    !!role &&
    is(role, CLUSTER_ROLE) &&
    role.metadata.labels?.[COMPONENT_LABEL] === updaterIn(updater)?.name &&
    ((role as Role).rules ?? []).some(({ resources = [] }) => wanted.some((each) => resources.includes(each)))
  );
}

/** A hint that names the ways for RTE to get the policy without asking the kubelet. */
export function otherSourcesHint(updater: KubeObject): string {
  const pool = poolOf(updater);
  return pool
    ? `RTE can also read the kubelet's file (configPath in pools.${pool}.kubelet), or be told the answer (topologyManagerPolicy and topologyManagerScope there).`
    : "RTE can also read the kubelet's file (--kubelet-policy-source file, or --kubelet-config-path), or be told the answer (--topology-manager-policy and --topology-manager-scope).";
}

/** The ready nodes of an updater whose flags state a policy. Their kubelets must have that policy. */
export function nodesToCompare(updater: Workload, nodes: readonly Node[]): Node[] {
  return statedPolicyOf(updater)
    ? nodes.filter((node) => isTrue(node, 'Ready') && serves(updater, node))
    : [];
}

function statedPolicyMismatches(
  updater: Workload,
  nodes: readonly Node[],
  kubelets: ReadonlyMap<string, KubeletConfig>,
): Finding[] {
  const stated = statedPolicyOf(updater) ?? '';
  const actualOn = (node: string) => {
    const kubelet = kubelets.get(node);
    return kubelet ? `${kubelet.topologyManagerPolicy}/${kubelet.topologyManagerScope}` : '';
  };
  const compared = namesOf(nodesToCompare(updater, nodes));
  const advice = compared.flatMap((node) => kubelets.get(node) ?? []).some(aligns)
    ? initHint()
    : `"${command`tasd validate`}" prints the fix for the kubelets.`;
  const pool = poolOf(updater);
  const ask = pool
    ? `set policySource to configz in pools.${pool}.kubelet, in place of a topologyManagerScope`
    : 'pass --kubelet-policy-source configz, in place of a --topology-manager-scope';
  return [...groupBy(compared, actualOn)].flatMap(([actual, group]) => {
    const more = { nodes: group, subject: 'policy source' };
    if (actual === stated) return [];
    if (!actual) {
      const message = `Not checked: that the kubelet of ${nameNodes(group)} has ${stated}, which RTE will publish.`;
      return warning(
        'Unchecked',
        message,
        'The check needs the right to get nodes/proxy, and a kubelet that answers.',
        more,
      );
    }
    const message = `${describe(updater)} would publish the policy and scope ${stated}, but the kubelet of ${nameNodes(group)} has ${actual}.`;
    const hint = `${advice} Or have the updater ask each kubelet: use nfd, or ${ask}.`;
    return fault('PolicyMismatch', message, hint, more);
  });
}

/**
 * Refuses an updater that could not ask an old kubelet for its policy. A kubelet before 1.33 does not know the right
 * nodes/configz, so a pod that has only that right could not start on its node.
 */
function oldKubelets(updater: Workload, nodes: readonly Node[], wanted: readonly KubeObject[]): Finding[] {
  const mayUseProxy = wanted.some((role) => grantsAny(role, updater, ['nodes/proxy']));
  if (!asksKubelet(updater) || mayUseProxy) return [];
  const isOld = ({ status }: Node) => minorOf(status?.nodeInfo?.kubeletVersion ?? '') < CONFIGZ_MINOR;
  const old = namesOf(nodes.filter((node) => isOld(node) && serves(updater, node)));
  const message = `The kubelet of ${nameNodes(old)} is older than 1.${CONFIGZ_MINOR}, and would not let ${describe(updater)} ask for its policy.`;
  const others = updaterIn(updater)?.name === 'rte' ? ` ${otherSourcesHint(updater)}` : '';
  const hint = `Until those nodes are upgraded, deploy the updater with -P and an older version, such as kubernetes:v1.${CONFIGZ_MINOR - 1}.${others}`;
  return old.length > 0 ? [fault('OldKubelet', message, hint, { nodes: old, subject: 'policy source' })] : [];
}

/**
 * Refuses an RTE that has lost the init container which asks the kubelet. That happens when a JSON patch sets the
 * whole list of init containers.
 */
function droppedInitContainer(updater: Workload): Finding[] {
  const { volumes = [], initContainers = [] } = updater.spec.template.spec;
  const isOwn = ({ name }: { name: string }) => name === POLICY_VOLUME;
  const isWritten = initContainers.some(({ volumeMounts = [] }) => volumeMounts.some(isOwn));
  if (!volumes.some(isOwn) || isWritten || statedPolicyOf(updater)) return [];
  const message = `A patch takes the init container ${ASKS_KUBELET} out of ${describe(updater)}, so RTE would not start.`;
  const hint = `Add your own init containers at the path /spec/template/spec/initContainers/-, or with "merge". ${otherSourcesHint(updater)}`;
  return [fault('NoPolicy', message, hint, { subject: 'policy source' })];
}

/** What would keep the `wanted` updaters from publishing each node's own policy. */
export function guardPolicySources(
  wanted: readonly KubeObject[],
  nodes: readonly Node[],
  kubelets: ReadonlyMap<string, KubeletConfig>,
): Finding[] {
  return wanted
    .filter(isUpdater)
    .flatMap((updater) => [
      ...statedPolicyMismatches(updater, nodes, kubelets),
      ...oldKubelets(updater, nodes, wanted),
      ...droppedInitContainer(updater),
    ]);
}
