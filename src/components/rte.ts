import daemonSet from '../../manifests/rte/daemonset.yaml';
import namespace from '../../manifests/rte/namespace.yaml';
import rbac from '../../manifests/rte/rbac.yaml';
import { asJson } from '../base/data.js';
import { usageError } from '../base/problem.js';
import { milliseconds } from '../base/time.js';
import type { Config } from '../config/config.js';
import { parseDocuments, valueAt } from '../input/documents.js';
import type { KubeObject } from '../kube/objects.js';
import type { Container, Workload } from '../kube/types.js';
import { type Distribution, kubeletPaths } from '../platform/distribution.js';
import type { PolicyGroup } from '../platform/facts.js';
import { openShiftObjects } from './parts/openshift.js';
import { draftUpdater } from './parts/updater.js';
import { APP_NAMES, companions, type Inputs, load, type WorkloadDraft } from './parts/workload.js';

const METRICS_PORT = 2112;
const KUBELET_CONFIG = '/host-kubelet/config.yaml';

/** Where RTE learns the kubelet's topology policy and scope. */
export function policySource(
  config: Config,
  distribution: Distribution,
): 'flags' | 'own config' | 'file' | 'configz' {
  if (config.kubelet.topologyManagerPolicy) return 'flags';
  const [own] = parseDocuments({ name: 'rte.config', text: config.rte.config ?? '' });
  if (['topologyManagerPolicy', 'topologyManagerScope'].every((key) => valueAt(own?.value, ['kubelet', key])))
    return 'own config';
  return kubeletPaths(config, distribution).configFile ? 'file' : 'configz';
}

function policyArgs({ policy, scope }: Omit<PolicyGroup, 'nodes'>): string[] {
  return [`--topology-manager-policy=${policy}`, `--topology-manager-scope=${scope}`];
}

/**
 * One DaemonSet for each pair of policy and scope. The first takes every node that the others do not name,
 * so new nodes get the commonest pair. Anti-affinity keeps two pods off a node that changes group.
 */
function splitByPolicy(base: Workload, groups: readonly PolicyGroup[]): Workload[] {
  const named = (operator: string, node: string) => ({ key: 'metadata.name', operator, values: [node] });
  return groups.map((group, index) => {
    const workload = asJson(base);
    const { selector, template } = workload.spec;
    const [container] = template.spec.containers as [Container];
    container.args?.push(...policyArgs(group));
    if (groups.length === 1) return workload;

    const [term] =
      template.spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution
        ?.nodeSelectorTerms ?? [];
    const others = groups.slice(1).flatMap(({ nodes }) => nodes);
    const nodeSelectorTerms =
      index === 0
        ? [{ ...term, matchFields: others.map((node) => named('NotIn', node)) }]
        : group.nodes.map((node) => ({ matchFields: [named('In', node)] }));
    const labelSelector = { matchLabels: { 'app.kubernetes.io/name': APP_NAMES.rte } };
    template.spec.affinity = {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
      podAntiAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: [
          { topologyKey: 'kubernetes.io/hostname', labelSelector },
        ],
      },
    };
    if (index === 0) return workload;
    workload.metadata.name += `-${group.policy}-${group.scope}`;
    selector.matchLabels = { name: workload.metadata.name };
    template.metadata = {
      ...template.metadata,
      labels: { ...template.metadata?.labels, ...selector.matchLabels },
    };
    return workload;
  });
}

function withPolicy(draft: WorkloadDraft, { config, facts }: Inputs): Workload[] {
  const source = policySource(config, facts.distribution);
  const { topologyManagerPolicy: policy, topologyManagerScope: scope } = config.kubelet;
  if (policy && scope) draft.addArgs(...policyArgs({ policy, scope }));
  if (source === 'file') {
    const path = kubeletPaths(config, facts.distribution).configFile ?? '';
    draft.mount('host-kubelet-config', KUBELET_CONFIG, { hostPath: { path, type: 'File' } });
    draft.addArgs(`--kubelet-config-file=${KUBELET_CONFIG}`);
  }
  if (source !== 'configz' || facts.policies?.length === 0) return [draft.workload];
  if (facts.policies) return splitByPolicy(draft.workload, facts.policies);
  throw usageError(
    `On ${facts.distribution} RTE has no kubelet file to read, and without a cluster tasd cannot ask the kubelets.`,
    'Pass --topology-manager-policy and --topology-manager-scope, or use nfd.',
  );
}

export function rteObjects(inputs: Inputs): KubeObject[] {
  const { config, warn } = inputs;
  const draft = draftUpdater(daemonSet, 'rte', inputs);
  const objects = load([...namespace, ...rbac], config.rte.namespace);
  if (config.rte.config !== undefined) {
    objects.push(draft.configMap('rte-config', { 'config.yaml': config.rte.config }));
    draft.mount('rte-config', '/etc/resource-topology-exporter', { configMap: { name: 'rte-config' } });
  }
  if (config.updater.notify || (config.openshift.criHooks && inputs.facts.platform.kind === 'OpenShift')) {
    draft.mount(
      'host-run-rte',
      '/host-run/rte',
      { hostPath: { path: '/run/rte', type: 'DirectoryOrCreate' } },
      false,
    );
    draft.addArgs('--notify-file=/host-run/rte/notify');
  } else if (milliseconds(config.updater.syncPeriod) === 0) {
    warn('With a sync period of 0 and no notify file, RTE scans only once, when it starts.');
  }
  if (config.metrics.enabled) {
    draft.addArgs('--metrics-mode=http', `--metrics-port=${METRICS_PORT}`);
    draft.container.ports = [{ name: 'metrics', containerPort: METRICS_PORT, protocol: 'TCP' }];
  }
  objects.push(
    ...companions('rte', inputs, { metrics: METRICS_PORT }),
    ...openShiftObjects('rte', draft, inputs),
  );
  return [...objects, ...withPolicy(draft, inputs)];
}
