import { pull } from 'es-toolkit';
import type { z } from 'zod/mini';
import daemonSet from '../../manifests/rte/daemonset.yaml';
import namespace from '../../manifests/rte/namespace.yaml';
import rbac from '../../manifests/rte/rbac.yaml';
import { valueAt } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { valueOr } from '../base/fact.js';
import { milliseconds } from '../base/time.js';
import { parseDocuments } from '../input/documents.js';
import { namesOf } from '../kube/nodes.js';
import type { KubeObject } from '../kube/objects.js';
import { runsDaemon } from '../kube/placement.js';
import { ALIGNING_POLICY } from '../numa/zones.js';
import { kubeletPaths, usesConfigz } from '../platform/distribution.js';
import { bySize, type PolicyGroup } from '../platform/facts.js';
import { UPDATER_READS, type UpdaterSettings, updaterShape } from '../settings/component.js';
import { toggle } from '../settings/values.js';
import { defineComponent, type Inputs, type Instance } from './parts/descriptor.js';
import { openShiftObjects } from './parts/openshift.js';
import { placementOf } from './parts/pool.js';
import { draftUpdater } from './parts/updater.js';
import { companions, load, type WorkloadDraft } from './parts/workload.js';

const METRICS_PORT = 2112;
const KUBELET_VOLUME = 'host-kubelet-config';
const KUBELET_CONFIG = '/host-kubelet/config.yaml';
const CONFIG_NAME = 'rte-config';
const PROGRAM = 'resource-topology-exporter';
const POLICY_FLAGS = '--topology-manager-policy and --topology-manager-scope';

const rteShape = {
  ...updaterShape('tas-topology-updater'),
  refreshNodeResources: toggle(
    'Publish devices that register after RTE has started. For that, each pod watches every Node.',
    true,
  ),
};

type RteSettings = z.output<z.ZodMiniObject<typeof rteShape>>;

/** Where RTE learns the kubelet's topology policy and scope. */
function policySource({
  settings,
  shared,
  facts,
}: Pick<Inputs<UpdaterSettings>, 'settings' | 'shared' | 'facts'>) {
  if (shared.kubelet.topologyManagerScope) return 'flags';
  if (shared.kubelet.policySource === 'configz') return 'configz';
  const [own] = parseDocuments({ name: 'rte.config', text: settings.config ?? '' });
  if (['topologyManagerPolicy', 'topologyManagerScope'].every((key) => valueAt(own?.value, ['kubelet', key])))
    return 'own config';
  return usesConfigz(shared, facts.distribution) ? 'configz' : 'file';
}

/** The groups among a pool's own nodes. While it has no node that answered, it gets the commonest policy of all. */
function groupsOf(inputs: Inputs<UpdaterSettings>, groups: readonly PolicyGroup[]): readonly PolicyGroup[] {
  if (!inputs.pool) return groups;
  const placement = placementOf(inputs);
  const own = new Set(namesOf(valueOr(inputs.facts.nodes, []).filter((node) => runsDaemon(placement, node))));
  const present = groups
    .map((group) => ({ ...group, nodes: group.nodes.filter((node) => own.has(node)) }))
    .filter(({ nodes }) => nodes.length > 0);
  return present.length > 0 ? present.sort(bySize) : groups.slice(0, 1);
}

/** One instance for each pair of policy and scope. The commonest takes all nodes that the others do not name. */
function instances(inputs: Inputs<RteSettings>): Instance<RteSettings>[] {
  const { shared, facts, warn } = inputs;
  const { topologyManagerPolicy: policy, topologyManagerScope: scope } = shared.kubelet;
  if (policy && scope) return [{ ...inputs, policy: { policy, scope } }];
  if (policySource(inputs) !== 'configz') return [inputs];
  if (!facts.policies.known) {
    const message =
      "RTE's policy comes from configz here, and without a cluster tasd cannot ask the kubelets.";
    if (facts.distribution !== 'openshift') throw usageError(message, `Pass ${POLICY_FLAGS}, or use nfd.`);
    const target = { policy: policy ?? ALIGNING_POLICY, scope: 'container' };
    warn(`${message} Assuming ${target.policy} and ${target.scope}; pass ${POLICY_FLAGS} for others.`);
    return [{ ...inputs, policy: target }];
  }
  const [commonest, ...others] = groupsOf(inputs, facts.policies.value);
  const nodes = others.length > 0 ? { except: others.flatMap((group) => group.nodes) } : undefined;
  return [
    { ...inputs, policy: commonest, nodes },
    ...others.map((group) => ({
      ...inputs,
      policy: group,
      nodes: { only: group.nodes },
      suffix: `${group.policy}-${group.scope}`,
    })),
  ];
}

function mountKubeletFile(draft: WorkloadDraft, { shared, facts, warn }: Inputs<UpdaterSettings>): void {
  const path = kubeletPaths(shared, facts.distribution).configFile;
  if (!path) {
    throw usageError(
      `On ${facts.distribution} tasd knows no kubelet file for RTE to read.`,
      'Name it with --kubelet-config-path, or pass --kubelet-policy-source configz.',
    );
  }
  if (facts.distribution === 'openshift' && path.startsWith('/etc/kubernetes/'))
    warn(
      `OpenShift's SELinux policy keeps RTE from reading ${path}. Prefer --kubelet-policy-source configz.`,
    );
  draft.mount(KUBELET_VOLUME, KUBELET_CONFIG, { hostPath: { path, type: 'File' } });
  draft.addArgs(`--kubelet-config-file=${KUBELET_CONFIG}`);
}

function rteObjects(instance: Instance<RteSettings>): KubeObject[] {
  const { settings, shared, facts, policy, warn } = instance;
  const draft = draftUpdater(daemonSet, instance, '--');
  const objects = load([...namespace, ...rbac], settings.namespace);
  if (!settings.refreshNodeResources) pull(draft.container.args ?? [], ['--refresh-node-resources']);
  if (settings.config !== undefined) {
    const configMap = draft.configMap(CONFIG_NAME, { 'config.yaml': settings.config });
    objects.push(configMap);
    draft.mount('rte-config', '/etc/resource-topology-exporter', {
      configMap: { name: configMap.metadata.name },
    });
  }
  if (shared.updater.notify || (shared.openshift.criHooks && facts.platform.kind === 'OpenShift')) {
    const hostPath = { path: '/run/rte', type: 'DirectoryOrCreate' };
    draft.mount('host-run-rte', '/host-run/rte', { hostPath }, false);
    draft.addArgs('--notify-file=/host-run/rte/notify');
  } else if (milliseconds(shared.updater.syncPeriod) === 0) {
    warn('With a sync period of 0 and no notify file, RTE scans only once, when it starts.');
  }
  if (shared.metrics.enabled) {
    draft.addArgs('--metrics-mode=http', `--metrics-port=${METRICS_PORT}`);
    draft.container.ports = [{ name: 'metrics', containerPort: METRICS_PORT, protocol: 'TCP' }];
  }
  objects.push(
    ...companions(instance, { metrics: METRICS_PORT }),
    ...openShiftObjects(draft, instance, true),
  );
  if (policy)
    draft.addArgs(`--topology-manager-policy=${policy.policy}`, `--topology-manager-scope=${policy.scope}`);
  if (policySource(instance) === 'file') mountKubeletFile(draft, instance);
  return [...objects, draft.workload];
}

/** The resource topology exporter. */
export const rte = defineComponent({
  order: 1,
  appName: PROGRAM,
  shape: rteShape,
  reads: UPDATER_READS,
  image: {
    repository: `quay.io/k8stopologyawareschedwg/${PROGRAM}`,
    variable: 'TAS_RESOURCE_EXPORTER_IMAGE',
    architectures: ['amd64'],
    release: () => ({ tag: 'v0.24.0' }),
  },
  updater: {
    program: PROGRAM,
    managers: [PROGRAM],
    configMap: CONFIG_NAME,
    annotations: ['k8stopoawareschedwg/rte-update', 'topology.node.k8s.io/fingerprint'],
    attributes: ['nodeTopologyPodsFingerprintMethod'],
    policyVolume: KUBELET_VOLUME,
  },
  asksKubelets: (inputs) => policySource(inputs) === 'configz',
  instances,
  objects: rteObjects,
});
