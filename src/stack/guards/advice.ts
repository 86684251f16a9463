import { groupBy } from '../../base/data.js';
import { nameNodes } from '../../base/text.js';
import { ARCHITECTURES } from '../../components/parts/images.js';
import type { Config } from '../../config/config.js';
import type { Plan } from '../../engine/plan/change-set.js';
import { is, NAMESPACE } from '../../kube/kinds.js';
import { isWorker } from '../../kube/nodes.js';
import { describe } from '../../kube/objects.js';
import { daemonBarringTaints, formatTaint, runsDaemon, selects } from '../../kube/placement.js';
import type { Node, Workload } from '../../kube/types.js';
import { updaterIn } from '../updaters/recognise.js';
import { plannedUpdaters } from './deploy.js';

/** Something that does not stop a deploy, but may keep it from working. */
export interface Advice {
  readonly topic: 'Pod Security' | 'taints' | 'architecture' | 'placement';
  /** Whether the rollout cannot succeed. */
  readonly blocking: boolean;
  readonly message: string;
  readonly hint: string;
}

const ENFORCE = 'pod-security.kubernetes.io/enforce';
const names = (nodes: readonly Node[]) => nameNodes(nodes.map(({ metadata }) => metadata.name));

function podSecurity({ steps }: Plan, updater: Workload): Advice[] {
  const step = steps.find(
    ({ manifest }) => is(manifest, NAMESPACE) && manifest.metadata.name === updater.metadata.namespace,
  );
  const namespace = step?.verb === 'borrow' ? step.live : step?.manifest;
  const level = namespace?.metadata.labels?.[ENFORCE] ?? 'privileged';
  if (!namespace || level === 'privileged') return [];
  const message = `${describe(namespace)} enforces the Pod Security level ${level}, which refuses the updater's host paths.`;
  return [
    {
      topic: 'Pod Security',
      blocking: true,
      message,
      hint: `Label it ${ENFORCE}=privileged, or choose another namespace.`,
    },
  ];
}

function placement(updater: Workload, config: Config, nodes: readonly Node[]): Advice[] {
  const { spec } = updater.spec.template;
  const kind = updaterIn(updater) ?? 'rte';
  const tainted = nodes.filter((node) => isWorker(node) && selects(spec, node) && !runsDaemon(spec, node));
  const advice = [...groupBy(tainted, (node) => daemonBarringTaints(spec, node).map(formatTaint)[0] ?? '')]
    .slice(0, 5)
    .map(([taint, group]): Advice => ({
      topic: 'taints',
      blocking: false,
      message: `The taint ${taint} keeps the updater off ${names(group)}, where the scheduler then checks nothing.`,
      hint: `To cover them, pass --toleration ${taint}.`,
    }));
  const served = nodes.filter((node) => runsDaemon(spec, node));
  const architecture = (node: Node) =>
    node.metadata.labels?.['kubernetes.io/arch'] ?? node.status?.nodeInfo?.architecture ?? '';
  const alien = config[kind].image
    ? []
    : served.filter((node) => architecture(node) && !ARCHITECTURES[kind].includes(architecture(node)));
  for (const [arch, group] of groupBy(alien, architecture)) {
    const message = `The ${kind} image is not built for ${arch}, the architecture of ${names(group)}.`;
    advice.push({
      topic: 'architecture',
      blocking: true,
      message,
      hint: `Pass --node-selector kubernetes.io/arch=amd64${kind === 'rte' ? ', or use nfd' : ''}.`,
    });
  }
  if (served.length === 0 && !config.deploy.allowEmpty) {
    advice.push({
      topic: 'placement',
      blocking: true,
      message: `${describe(updater)} matches no node.`,
      hint: 'Check --node-selector and --toleration.',
    });
  }
  return advice;
}

export function adviseDeploy(plan: Plan, config: Config, nodes: readonly Node[]): Advice[] {
  return plannedUpdaters(plan).flatMap((updater) => [
    ...podSecurity(plan, updater),
    ...placement(updater, config, nodes),
  ]);
}
