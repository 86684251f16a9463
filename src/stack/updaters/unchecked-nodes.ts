import { differenceWith, isEqual, uniq } from 'es-toolkit';
import { command } from '../../base/command.js';
import { groupBy } from '../../base/data.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { nameNodes, nameSome } from '../../base/text.js';
import { toYaml } from '../../base/yaml.js';
import { isWorker, namesOf } from '../../kube/nodes.js';
import { ARCH, daemonBarringTaints, formatTaint, selects, serves } from '../../kube/placement.js';
import { tolerationsOf } from '../../kube/taints.js';
import type { Node, Workload } from '../../kube/types.js';
import { aligns, type KubeletConfig } from '../../kubelet/config.js';
import { poolOf, USUAL_TOLERATIONS } from '../components/parts/pool.js';
import { UPDATERS } from '../components/registry.js';
import { updaterIn } from './recognise.js';

// The scheduler checks nothing on a node without an updater. These rules find the nodes that an updater misses by
// accident.

const MOST_GROUPS = 5;

export const initHint = () => `"${command`tasd init`}" prints a config that suits these nodes.`;

export const leaveAloneHint = () =>
  `If those nodes are not meant to align pods, run "${command`tasd init`}" for a config that leaves them alone.`;

const taintsAgainst = ({ spec }: Workload, node: Node) => daemonBarringTaints(spec.template.spec, node);

/** The workers that `updater` selects but whose taints keep it off, and that none of the other `updaters` serves. */
export function barredNodes(
  updater: Workload,
  nodes: readonly Node[],
  updaters: readonly Workload[],
): Node[] {
  return nodes.filter(
    (node) =>
      selects(updater.spec.template.spec, node) &&
      taintsAgainst(updater, node).length > 0 &&
      isWorker(node) &&
      !updaters.some((other) => serves(other, node)),
  );
}

/**
 * A hint with the flags that make an updater tolerate these nodes' taints. A flag replaces the whole list of
 * tolerations, so the hint repeats the user's own.
 */
export function tolerationHint(updater: Workload, nodes: readonly Node[]): string {
  const own = differenceWith(updater.spec.template.spec.tolerations ?? [], USUAL_TOLERATIONS, isEqual);
  const more = tolerationsOf(nodes.flatMap((node) => taintsAgainst(updater, node)));
  const pool = poolOf(updater);
  if (pool ?? own.length > 0) {
    const key = `${pool ? `pools.${pool}` : (updaterIn(updater)?.name ?? 'updater')}.tolerations`;
    const list = toYaml([...own, ...more], { flowLevel: 0 }).trim();
    return `Deploy with ${command`--set ${`${key}=${list}`}`}, or put that list into your config.`;
  }
  const flags = more.map(
    ({ key = '', value, effect = '' }) => command`--toleration ${formatTaint({ key, value, effect })}`,
  );
  return `Deploy with ${flags.join(' ')} added.`;
}

/**
 * The findings for the `barred` nodes, whose taints keep an updater off. It is an error if the node's kubelet aligns
 * pods, since the scheduler's node affinity cannot exclude a node by its taints. `keepsPod` says whether a node still
 * runs an updater pod that started before the taint was added. Such a node gets only a warning.
 */
export function judgeTaints(
  updater: Workload,
  barred: readonly Node[],
  kubelets: ReadonlyMap<string, KubeletConfig>,
  keepsPod: (node: Node) => boolean = () => false,
): Finding[] {
  const stateOf = (node: Node) => {
    const kubelet = kubelets.get(node.metadata.name);
    if (keepsPod(node)) return 'running';
    return kubelet ? (aligns(kubelet) ? 'aligns' : 'does not align') : 'not read';
  };
  return [...groupBy(barred, stateOf)].map(([state, group]) => {
    const taints = uniq(group.flatMap((node) => taintsAgainst(updater, node).map(formatTaint)));
    const [nodes, taint] = [namesOf(group), `The taint ${nameSome(taints, MOST_GROUPS)}`];
    const more = { subject: 'taints', nodes };
    const cover = tolerationHint(updater, group);
    const hint = `${cover} Or leave the nodes out with a node selector or a pool. ${initHint()}`;
    if (state === 'running')
      return warning(
        'Placement',
        `${taint} will keep a new updater pod off ${nameNodes(nodes)}.`,
        cover,
        more,
      );
    const message = `${taint} keeps the updater off ${nameNodes(nodes)}, where the scheduler then checks nothing.`;
    if (state === 'aligns')
      return fault('UncheckedNodes', `${message} The kubelets there align pods.`, hint, more);
    const unread = state === 'not read' ? ' Not checked: whether the kubelets there align pods.' : '';
    return warning('Placement', message + unread, hint, more);
  });
}

/**
 * Warns of the workers that an updater leaves out only because its image is not built for their architecture, and
 * that no other updater serves.
 */
export function adviseArchitectures(
  updater: Workload,
  nodes: readonly Node[],
  updaters: readonly Workload[],
): Finding[] {
  const { name = '', image } = updaterIn(updater) ?? {};
  const archOf = ({ metadata }: Node) => metadata.labels?.[ARCH] ?? '';
  const asSupported = (node: Node) => {
    const labels = { ...node.metadata.labels, [ARCH]: image?.architectures[0] ?? '' };
    return { ...node, metadata: { ...node.metadata, labels } };
  };
  const { nodeSelector, affinity } = updater.spec.template.spec;
  const isSelected = (node: Node) =>
    selects({ nodeSelector }, node) && selects({ affinity }, asSupported(node));
  const missed = nodes.filter(
    (node) =>
      !image?.architectures.includes(archOf(node)) &&
      isSelected(node) &&
      isWorker(node) &&
      ![updater, ...updaters].some((each) => selects(each.spec.template.spec, node)),
  );
  return [...groupBy(missed, archOf)].map(([arch, group]) => {
    const other = UPDATERS.find((each) => each.image?.architectures.includes(arch));
    const message = `The ${name} image is not built for ${arch}, so neither the updater nor the scheduler uses ${nameNodes(namesOf(group))}.`;
    const hint = other ? `Use ${other.name} there. ${initHint()}` : `Set ${name}.image to an image that is.`;
    return warning('Placement', message, hint, { subject: 'architecture', nodes: namesOf(group) });
  });
}
