import { sortBy, sumBy, uniq } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import type { Node } from '../../kube/types.js';

// Finds node selectors that keep different kinds of node apart, and that will also suit the nodes that join later.

/** The labels with which autoscalers and clouds name a node's pool, in the order of preference. */
const POOL_LABELS = [
  'karpenter.sh/nodepool',
  'karpenter.sh/provisioner-name',
  'eks.amazonaws.com/nodegroup',
  'alpha.eksctl.io/nodegroup-name',
  'cloud.google.com/gke-nodepool',
  'kubernetes.azure.com/agentpool',
  'agentpool',
  'hypershift.openshift.io/nodePool',
  'kops.k8s.io/instancegroup',
  'doks.digitalocean.com/node-pool',
  'worker.gardener.cloud/pool',
];
const ROLE = /^node-role\.kubernetes\.io\//;
/**
 * Labels that say where a node is, which software it has today, or how it is paid for.
 * They separate kinds of node only by chance, so they are not used as selectors.
 */
const INCIDENTAL = [
  /hostname|zone|region|^beta\./i,
  /version|revision|hash|image|kernel|os_release|template/i,
  /capacity|spot|preemptible|lifecycle|priority|provisioning|reservation/i,
];

/** The nodes that have one value of one label. */
export interface LabelGroup {
  readonly key: string;
  readonly value: string;
  readonly nodes: readonly Node[];
}

/** Gives a node's kind. Nodes of one kind need the same settings. A node of unknown kind, undefined, fits any group. */
export type KindOf = (node: Node) => string | undefined;

export function kindsIn(nodes: readonly Node[], kindOf: KindOf): string[] {
  return uniq(nodes.flatMap((node) => kindOf(node) ?? []));
}

/** Whether a label's values stand for single nodes, so that a selector would name them. */
function namesNodes(groups: readonly LabelGroup[]): boolean {
  const isNamed = ({ value, nodes }: LabelGroup) =>
    nodes.length === 1 && value.includes(nodes[0]?.metadata.name ?? '');
  return groups.some(isNamed) || (groups.length > 2 && groups.every(({ nodes }) => nodes.length === 1));
}

/**
 * For each label, the nodes grouped by its values. The labels come in three ranks, best first: the pool labels, the
 * roles, and all other labels that are neither incidental nor specific to one node.
 */
function rankedLabels(nodes: readonly Node[]): LabelGroup[][][] {
  const pairs = nodes.flatMap((node) =>
    Object.entries(node.metadata.labels ?? {}).map(([key, value]) => ({ key, value, node })),
  );
  const byKey = groupBy(pairs, ({ key }) => key);
  const groupsOf = (key: string): LabelGroup[] =>
    [...groupBy(byKey.get(key) ?? [], ({ value }) => value)].map(([value, alike]) => ({
      key,
      value,
      nodes: alike.map(({ node }) => node),
    }));
  // Shorter keys come first. Among labels that separate equally well, a short one is most likely the user's own.
  const keys = sortBy(
    [...byKey.keys()].map((key) => ({ key })),
    [({ key }) => key.length, 'key'],
  ).map(({ key }) => key);
  const others = keys.filter(
    (key) => !POOL_LABELS.includes(key) && ![ROLE, ...INCIDENTAL].some((pattern) => pattern.test(key)),
  );
  return [
    POOL_LABELS.map(groupsOf),
    keys.filter((key) => ROLE.test(key)).map(groupsOf),
    others.map(groupsOf).filter((groups) => !namesNodes(groups)),
  ];
}

/** The pools of an autoscaler or a cloud that have nodes of several kinds, each as KEY=VALUE. */
export function splitPools(nodes: readonly Node[], kindOf: KindOf): string[] {
  const poolOf = ({ metadata: { labels = {} } }: Node) => {
    const key = POOL_LABELS.find((each) => each in labels);
    return key ? `${key}=${labels[key] ?? ''}` : '';
  };
  return [...groupBy(nodes, poolOf)].flatMap(([pool, own]) =>
    pool && kindsIn(own, kindOf).length > 1 ? pool : [],
  );
}

export interface Grouping {
  /** The groups that get a selector. No two groups share a node, and all nodes of a group are of one kind. */
  readonly groups: readonly LabelGroup[];
  /** The kind that needs no selector, since it takes all other nodes. */
  readonly rest: string;
  /** The nodes that need a selector, but that no existing label tells apart from nodes of another kind. */
  readonly missed: readonly Node[];
}

function groupAllBut(
  rest: string,
  nodes: readonly Node[],
  ranks: readonly LabelGroup[][][],
  kindOf: KindOf,
): Grouping {
  const [groups, taken] = [[] as LabelGroup[], new Set<Node>()];
  const isUsable = (group: LabelGroup) => {
    const kinds = kindsIn(group.nodes, kindOf);
    return kinds.length === 1 && kinds[0] !== rest && !group.nodes.some((node) => taken.has(node));
  };
  // The best label is the one that takes the most nodes, and does that with the fewest values.
  const bestOf = (labels: readonly LabelGroup[][]) =>
    sortBy(
      labels.map((each) => each.filter(isUsable)),
      [(usable) => -sumBy(usable, (group) => group.nodes.length), ({ length }) => length],
    )[0] ?? [];
  for (const labels of ranks) {
    for (let best = bestOf(labels); best.length > 0; best = bestOf(labels)) {
      groups.push(...best);
      for (const node of best.flatMap((group) => group.nodes)) taken.add(node);
    }
  }
  return {
    groups,
    rest,
    missed: nodes.filter((node) => (kindOf(node) ?? rest) !== rest && !taken.has(node)),
  };
}

/**
 * Finds selectors for every kind of node except one, which takes all other nodes. That exception is the first of
 * `kinds` for which the existing labels separate the rest. If there is none, it is the first of `kinds`.
 */
export function groupNodes(
  nodes: readonly Node[],
  kindOf: KindOf,
  kinds: readonly [string, ...string[]],
): Grouping {
  const ranks = rankedLabels(nodes);
  const [first, ...others] = kinds;
  const preferred = groupAllBut(first, nodes, ranks, kindOf);
  if (preferred.missed.length === 0) return preferred;
  return (
    others.map((rest) => groupAllBut(rest, nodes, ranks, kindOf)).find(({ missed }) => missed.length === 0) ??
    preferred
  );
}
