import { groupBy } from '../../base/data.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { nameNodes } from '../../base/text.js';
import { UPDATERS } from '../../components/registry.js';
import type { Spec } from '../../config/spec.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { contains } from '../../engine/plan/order.js';
import { valueAt } from '../../input/documents.js';
import { is, NAMESPACE } from '../../kube/kinds.js';
import { isWorker, namesOf } from '../../kube/nodes.js';
import { describe } from '../../kube/objects.js';
import { daemonBarringTaints, formatTaint, runsDaemon, selects, serves } from '../../kube/placement.js';
import type { Node, Workload } from '../../kube/types.js';
import { type Situation, wantedIn } from '../plans.js';
import { isUpdater, updaterIn } from '../updaters/recognise.js';

const ENFORCE = 'pod-security.kubernetes.io/enforce';
const MOST_TAINTS = 5;

function podSecurity({ changes }: ChangeSet, updater: Workload): Finding[] {
  const change = changes.find(({ manifest }) => is(manifest, NAMESPACE) && contains(manifest, updater));
  const namespace = change?.verb === 'borrow' ? change.live : change?.manifest;
  const level = namespace?.metadata.labels?.[ENFORCE] ?? 'privileged';
  if (!namespace || level === 'privileged') return [];
  const message = `${describe(namespace)} enforces the Pod Security level ${level}, which refuses the updater's host paths.`;
  const hint = `Label it ${ENFORCE}=privileged, or choose another namespace.`;
  return [fault('Placement', message, hint, { subject: 'Pod Security' })];
}

function taints({ spec: { template } }: Workload, nodes: readonly Node[]): Finding[] {
  const barred = nodes.filter(
    (node) => isWorker(node) && selects(template.spec, node) && !runsDaemon(template.spec, node),
  );
  const byTaint = groupBy(
    barred,
    (node) => daemonBarringTaints(template.spec, node).map(formatTaint)[0] ?? '',
  );
  return [...byTaint].slice(0, MOST_TAINTS).map(([taint, group]) => {
    const message = `The taint ${taint} keeps the updater off ${nameNodes(namesOf(group))}, where the scheduler then checks nothing.`;
    return warning('Placement', message, `To cover them, pass --toleration ${taint}.`, { subject: 'taints' });
  });
}

function architectures(daemonSet: Workload, spec: Spec, served: readonly Node[]): Finding[] {
  const { name, image } = updaterIn(daemonSet) ?? {};
  if (!name || !image || valueAt(spec, [name, 'image'])) return [];
  const byArchitecture = groupBy(
    served,
    ({ metadata, status }) => metadata.labels?.['kubernetes.io/arch'] ?? status?.nodeInfo?.architecture ?? '',
  );
  return [...byArchitecture].flatMap(([arch, group]) => {
    if (!arch || image.architectures.includes(arch)) return [];
    const other = UPDATERS.find((updater) => updater.image?.architectures.includes(arch));
    const message = `The ${name} image is not built for ${arch}, the architecture of ${nameNodes(namesOf(group))}.`;
    const hint = `Pass --node-selector kubernetes.io/arch=amd64${other ? `, or use ${other.name}` : ''}.`;
    return fault('Placement', message, hint, { subject: 'architecture' });
  });
}

/** What does not stop a deploy, but may keep it from working. With an error, the rollout cannot succeed. */
export function adviseDeploy({ changeSet, nodes }: Situation, spec: Spec, allowEmpty: boolean): Finding[] {
  return wantedIn(changeSet)
    .filter(isUpdater)
    .flatMap((updater) => {
      const served = nodes.filter((node) => serves(updater, node));
      const [message, hint] = [
        `${describe(updater)} matches no node.`,
        'Check --node-selector and --toleration.',
      ];
      const empty = fault('Placement', message, hint, { subject: 'placement' });
      return [
        ...podSecurity(changeSet, updater),
        ...taints(updater, nodes),
        ...architectures(updater, spec, served),
        ...(served.length === 0 && !allowEmpty ? [empty] : []),
      ];
    });
}

/** For a scheduler that is deployed to a cluster in which no updater runs. */
export const NO_UPDATER = warning(
  'NoUpdater',
  'No updater runs, so the scheduler has nothing to go by and lets any pod onto any node.',
  'Run "tasd deploy rte --wait", with the config that you use.',
);
