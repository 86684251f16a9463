import { countBy, minBy, sortBy, sumBy, uniq } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { isControlPlane, isVirtual, isWindows, isWorker, namesOf } from '../../kube/nodes.js';
import { ARCH, daemonBarringTaints } from '../../kube/placement.js';
import { tolerationsOf } from '../../kube/taints.js';
import type { Node, Toleration } from '../../kube/types.js';
import { minorOf } from '../../kube/version.js';
import { aligns, type KubeletConfig } from '../../kubelet/config.js';
import type { Distribution } from '../../kubelet/distribution.js';
import { ALIGNING_POLICY } from '../../numa/zones.js';
import { defaultPolicySource } from '../../stack/components/parts/policy-source.js';
import { POOL_LABEL, USUAL_TOLERATIONS } from '../../stack/components/parts/pool.js';
import { CONFIGZ_MINOR } from '../../stack/components/parts/updater.js';
import { rte } from '../../stack/components/rte.js';
import type { Facts } from '../../stack/platform/facts.js';
import { isTooManyWatches, longerPeriodFor } from '../../stack/updaters/api-load.js';
import { type Group, groupNodes, type KindOf, kindsIn, splitPools } from './grouping.js';

// What "tasd init" makes of a cluster's nodes and their kubelets. Nothing here reads or writes.

/** The kind of a node whose kubelet aligns nothing. Any other kind is a policy, with a scope where that matters. */
const UNALIGNED = 'none';
const REST = 'rest';
/** A pool's name ends the names of its objects, which must stay short enough for a label. */
const LONGEST_NAME = 30;

/** What was found of some nodes that need the same settings. */
export interface FoundPool {
  /** Empty if the cluster needs no pools. */
  readonly name: string;
  /** Absent for the pool that takes all other nodes. */
  readonly nodeSelector?: Readonly<Record<string, string>>;
  readonly updater: 'rte' | 'nfd' | 'none';
  /** How many nodes it has today. */
  readonly nodes: number;
  /** How many of those have a kubelet that could not be read. Nothing else here speaks of these nodes. */
  readonly unread: number;
  /** The topology policy of its kubelets. It is `none` if they do not align. */
  readonly policy: string;
  /** Its nodes' lasting taints, as KEY or KEY=VALUE. */
  readonly taints: readonly string[];
  /** The nodes that must first be given the label of its selector. */
  readonly unlabelled?: readonly string[];
}

export interface ProposedPool extends FoundPool {
  /** Present if RTE cannot ask these kubelets, and must be told. */
  readonly scope?: string;
  /** What its updater must tolerate besides the usual taints. */
  readonly tolerations: readonly Toleration[];
}

export interface Proposal {
  readonly pools: readonly ProposedPool[];
  /** The labels of the autoscaler's or the cloud's pools that cannot be a selector, since their kubelets differ. */
  readonly split: readonly string[];
  /** Present if the objects differ from those for kubeadm, which a render would assume. */
  readonly distribution?: Distribution;
  /** RTE's pods must not each watch every Node. */
  readonly isLarge: boolean;
  /** Present if the default period would make too many scans. */
  readonly syncPeriod?: string;
  /** What the scheduler must tolerate, if every node has a taint. */
  readonly schedulerTolerations: readonly Toleration[];
}

type Platform = Pick<Facts, 'platform' | 'distribution'>;

const taintsOf = (node: Node, tolerations: Toleration[] = []) => daemonBarringTaints({ tolerations }, node);
const runsRte = ({ metadata }: Node) =>
  rte.image?.architectures.includes(metadata.labels?.[ARCH] ?? '') ?? false;

/** The nodes that a config is about. In a cluster that has only its control plane, those are all there is. */
export function candidatesIn(nodes: readonly Node[]): Node[] {
  return nodes.filter(nodes.some(isWorker) ? isWorker : (node) => !isWindows(node) && !isVirtual(node));
}

/** GKE needs a quota, two distributions move the kubelet's directory, and most have no kubelet file. -P names OpenShift. */
function changesObjects({ platform, distribution }: Platform): boolean {
  return (
    ['gke', 'k0s', 'microk8s'].includes(distribution) ||
    (distribution !== 'openshift' && defaultPolicySource({ platform, distribution }) === 'target')
  );
}

/** Whether RTE would learn the node's scope without being told. */
function findsScope(node: Node, facts: Platform): boolean {
  const source = defaultPolicySource(facts);
  const isOld = minorOf(node.status?.nodeInfo?.kubeletVersion ?? '') < CONFIGZ_MINOR;
  return source === 'file' || (source === 'configz' && !isOld);
}

/** A name for a group's pool, from its label's value. A role or a flag has its meaning in the key. */
function nameFor({ key, value }: Group, taken: readonly string[]): string {
  const word = /^(true|yes|enabled|)$/.test(value) ? (key.split('/').at(-1) ?? '') : value;
  const stem =
    word
      .toLowerCase()
      .replace(/[^a-z\d]+/g, '-')
      .slice(0, LONGEST_NAME)
      .replace(/^-|-$/g, '') || 'pool';
  let name = stem;
  for (let number = 2; name === REST || taken.includes(name); number++) name = `${stem}-${number}`;
  return name;
}

/** The kinds that could do without a selector, best first. New nodes that nobody has thought of land in that pool. */
function restKinds(nodes: readonly Node[], kindOf: KindOf): [string, ...string[]] {
  const sizes = Object.entries(countBy(nodes, (node) => kindOf(node) ?? '')).filter(([kind]) => kind);
  const [first = UNALIGNED, ...others] = sortBy(sizes, [
    ([kind]) => (kind === UNALIGNED ? 0 : 1),
    ([, size]) => -size,
  ]).map(([kind]) => kind);
  return [first, ...others];
}

/** Nodes that need the same settings, and the label that selects them. */
type Share = Pick<ProposedPool, 'name' | 'nodeSelector' | 'unlabelled'> & { readonly nodes: readonly Node[] };

function sharesOf(nodes: readonly Node[], kindOf: KindOf): Share[] {
  const { groups, missed } =
    kindsIn(nodes, kindOf).length > 1
      ? groupNodes(nodes, kindOf, restKinds(nodes, kindOf))
      : { groups: byArchitecture(nodes), missed: [] };
  const shares: Share[] = [];
  const add = (group: Group, unlabelled?: string[]) => {
    const name = nameFor(
      group,
      shares.map((each) => each.name),
    );
    shares.push({
      name,
      nodeSelector: { [group.key]: unlabelled ? name : group.value },
      nodes: group.nodes,
      unlabelled,
    });
  };
  for (const group of sortBy([...groups], [({ nodes: own }) => -own.length, 'value'])) add(group);
  for (const [value, own] of groupBy(missed, (node) => kindOf(node) ?? ''))
    add({ key: POOL_LABEL, value, nodes: own }, namesOf(own));
  const selected = new Set(shares.flatMap((each) => each.nodes));
  return [
    ...shares,
    { name: shares.length > 0 ? REST : '', nodes: nodes.filter((node) => !selected.has(node)) },
  ];
}

/** Where the kubelets are alike, only the nodes that cannot run RTE beside others that can need a pool. */
function byArchitecture(nodes: readonly Node[]): Group[] {
  const others = nodes.some(runsRte)
    ? nodes.filter((node) => !runsRte(node) && node.metadata.labels?.[ARCH])
    : [];
  return [...groupBy(others, ({ metadata }) => metadata.labels?.[ARCH] ?? '')].map(([value, own]) => ({
    key: ARCH,
    value,
    nodes: own,
  }));
}

/** If every node has a taint, the scheduler is let onto the nodes with the fewest. It tolerates the control plane's by itself. */
function schedulerTolerationsFor(nodes: readonly Node[], isLeftAlone: (node: Node) => boolean): Toleration[] {
  const barring = (node: Node) =>
    taintsOf(node).filter(({ key }) => !(isControlPlane(node) && key.startsWith('node-role.')));
  const costOf = (node: Node) => barring(node).length * 2 + (isLeftAlone(node) ? 0 : 1);
  const best = minBy(
    nodes.filter((node) => !isWindows(node)),
    costOf,
  );
  return best ? tolerationsOf(barring(best)) : [];
}

/** `kubelets` has those that answered. */
export function propose(
  all: readonly Node[],
  kubelets: ReadonlyMap<string, KubeletConfig>,
  facts: Platform,
): Proposal {
  const nodes = candidatesIn(all);
  const anyAligns = [...kubelets.values()].some(aligns);
  const kubeletOf = ({ metadata }: Node) => kubelets.get(metadata.name);
  const tellsScope = nodes.some((node) => runsRte(node) && !findsScope(node, facts));
  const kindOf: KindOf = (node) => {
    const kubelet = kubeletOf(node);
    if (!kubelet || !aligns(kubelet)) return kubelet && UNALIGNED;
    return tellsScope
      ? `${kubelet.topologyManagerPolicy}/${kubelet.topologyManagerScope}`
      : kubelet.topologyManagerPolicy;
  };

  const pools = sharesOf(nodes, kindOf).map(({ nodes: own, ...share }): ProposedPool => {
    // A node that did not answer may be on its way out, or no machine at all, so its taints decide nothing.
    const known = own.filter(kubeletOf);
    // A pool of which no kubelet answered was made for its architecture, in a cluster whose kubelets are alike.
    const [kind] = kindsIn(known.length > 0 ? known : nodes, kindOf);
    const [policy = UNALIGNED, scope = 'container'] = kind?.split('/') ?? [];
    const served = (known.length > 0 ? known : own).every(runsRte) ? 'rte' : 'nfd';
    const updater = anyAligns && policy === UNALIGNED ? 'none' : served;
    // Before 1.33 RTE is told the scope `container` by default. After that, only an old kubelet makes it need telling.
    const isTold = updater === 'rte' && known.some((node) => !findsScope(node, facts));
    const isDefault = scope === 'container' && defaultPolicySource(facts) === 'target';
    return {
      ...share,
      updater,
      nodes: own.length,
      unread: own.length - known.length,
      policy,
      scope: isTold && !isDefault ? scope : undefined,
      taints: uniq(
        known.flatMap((node) => taintsOf(node)).map(({ key, value }) => (value ? `${key}=${value}` : key)),
      ),
      tolerations:
        updater === 'none' ? [] : tolerationsOf(known.flatMap((node) => taintsOf(node, USUAL_TOLERATIONS))),
    };
  });
  const rtePods = sumBy(pools, (pool) => (pool.updater === 'rte' ? pool.nodes : 0));
  return {
    pools,
    split: splitPools(nodes, kindOf),
    distribution: changesObjects(facts) ? facts.distribution : undefined,
    isLarge: isTooManyWatches(rtePods, all.length),
    syncPeriod: longerPeriodFor(sumBy(pools, (pool) => (pool.updater === 'none' ? 0 : pool.nodes))),
    schedulerTolerations: schedulerTolerationsFor(
      all.filter((node) => isControlPlane(node) || kubeletOf(node)),
      (node) => kindOf(node) === UNALIGNED,
    ),
  };
}

/** The target that the config must name for a pool, if any. Kubelets that do not align yet get the default one. */
export function targetOf({ policy, scope }: ProposedPool): Record<string, string> | undefined {
  const topologyManagerPolicy = policy === UNALIGNED ? ALIGNING_POLICY : policy;
  if (scope) return { topologyManagerPolicy, topologyManagerScope: scope };
  return topologyManagerPolicy === ALIGNING_POLICY ? undefined : { topologyManagerPolicy };
}
