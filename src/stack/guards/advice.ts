import { uniqBy } from 'es-toolkit';
import { command } from '../../base/command.js';
import { asJson, groupBy, valueAt } from '../../base/data.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { nameNodes } from '../../base/text.js';
import { toYaml } from '../../base/yaml.js';
import { placementSettings, poolOf, takesOtherNodes } from '../../components/parts/pool.js';
import { UPDATERS } from '../../components/registry.js';
import type { Spec } from '../../config/spec.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { contains } from '../../engine/plan/order.js';
import { is, NAMESPACE } from '../../kube/kinds.js';
import { isWorker, namesOf } from '../../kube/nodes.js';
import { describe } from '../../kube/objects.js';
import { daemonBarringTaints, formatTaint, runsDaemon, selects, serves } from '../../kube/placement.js';
import type { Node, Workload } from '../../kube/types.js';
import { type StackChange, wantedIn } from '../stack-change.js';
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

/** The workers that an updater selects, and whose taints keep it off. */
export function adviseTaints(updater: Workload, nodes: readonly Node[]): Finding[] {
  const [{ template }, pool] = [updater.spec, poolOf(updater)];
  const barred = nodes.filter(
    (node) => isWorker(node) && selects(template.spec, node) && !runsDaemon(template.spec, node),
  );
  const byTaint = groupBy(
    barred,
    (node) => daemonBarringTaints(template.spec, node).map(formatTaint)[0] ?? '',
  );
  return [...byTaint].slice(0, MOST_TAINTS).map(([taint, group]) => {
    const message = `The taint ${taint} keeps the updater off ${nameNodes(namesOf(group))}, where the scheduler then checks nothing.`;
    const hint = pool
      ? `To cover them, tolerate it in pools.${pool}.tolerations.`
      : `To cover them, pass ${command`--toleration ${taint}`}.`;
    return warning('Placement', message, hint, { subject: 'taints' });
  });
}

const ARCH = 'kubernetes.io/arch';

/** The pools, as a line of tasd.yaml, with which another updater would serve the nodes of one architecture. */
function poolsFor(daemonSet: Workload, arch: string, updater: string): string {
  const { nodeSelector, tolerations } = daemonSet.spec.template.spec;
  const pool = poolOf(daemonSet);
  const only = (value: string) => ({ nodeSelector: { ...nodeSelector, [ARCH]: value }, tolerations });
  const own = { [pool && nodeSelector ? `${pool}-${arch}` : arch]: { updater, ...only(arch) } };
  const staying = nodeSelector ? { [pool ?? 'amd64']: only('amd64') } : pool ? {} : { rest: {} };
  return `pools: ${toYaml(asJson({ ...own, ...staying }), { flowLevel: 0 }).trim()}`;
}

function architectures(daemonSet: Workload, spec: Spec, served: readonly Node[]): Finding[] {
  const { name, image } = updaterIn(daemonSet) ?? {};
  if (!name || !image || valueAt(spec, [name, 'image']) || spec.pools[poolOf(daemonSet) ?? '']?.image)
    return [];
  const byArchitecture = groupBy(
    served,
    ({ metadata, status }) => metadata.labels?.[ARCH] ?? status?.nodeInfo?.architecture ?? '',
  );
  return [...byArchitecture].flatMap(([arch, group]) => {
    if (!arch || image.architectures.includes(arch)) return [];
    const other = UPDATERS.find((updater) => updater.image?.architectures.includes(arch));
    const message = `The ${name} image is not built for ${arch}, the architecture of ${nameNodes(namesOf(group))}.`;
    const without = poolOf(daemonSet)
      ? `Add ${ARCH}: amd64 to the pool's nodeSelector`
      : `Pass --node-selector ${ARCH}=amd64`;
    const hint = other
      ? `${without}, or use ${other.name} there, with this in tasd.yaml: ${poolsFor(daemonSet, arch, other.name)}`
      : `${without}.`;
    return fault('Placement', message, hint, { subject: 'architecture' });
  });
}

/** What does not stop a deploy, but may keep it from working. With an error, the rollout cannot succeed. */
export function adviseDeploy({ changeSet, nodes }: StackChange, spec: Spec, allowEmpty: boolean): Finding[] {
  const findings = wantedIn(changeSet)
    .filter(isUpdater)
    .flatMap((updater) => {
      const served = nodes.filter((node) => serves(updater, node));
      const [message, hint] = [
        `${describe(updater)} matches no node.`,
        `Check ${placementSettings(updater)}.`,
      ];
      const empty = fault('Placement', message, hint, { subject: 'placement' });
      return [
        ...podSecurity(changeSet, updater),
        ...adviseTaints(updater, nodes),
        ...architectures(updater, spec, served),
        ...(served.length === 0 && !allowEmpty && !takesOtherNodes(updater) ? [empty] : []),
      ];
    });
  return uniqBy(findings, ({ message }) => message);
}

/** For a scheduler that is deployed to a cluster in which no updater runs. */
export const noUpdater = (): Finding =>
  warning(
    'NoUpdater',
    'No updater runs, so the scheduler has nothing to go by and lets any pod onto any node.',
    `Run "${command`tasd deploy rte --wait`}", with the config that you use.`,
  );
