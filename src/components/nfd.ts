import daemonSet from '../../manifests/nfd/daemonset.yaml';
import namespace from '../../manifests/nfd/namespace.yaml';
import rbac from '../../manifests/nfd/rbac.yaml';
import { usageError } from '../base/problem.js';
import { milliseconds } from '../base/time.js';
import type { KubeObject } from '../kube/objects.js';
import type { Role } from '../kube/types.js';
import { minorOf } from '../platform/detect.js';
import { openShiftObjects } from './parts/openshift.js';
import { draftUpdater } from './parts/updater.js';
import { companions, type Inputs, load } from './parts/workload.js';

const METRICS_PORT = 8080;
const KUBELET_PORT = 10250;
/** From this minor, a kubelet authorises /configz apart from the far broader nodes/proxy. */
const FINE_GRAINED_MINOR = 33;

export function nfdObjects(inputs: Inputs): KubeObject[] {
  const { config, facts, warn } = inputs;
  if (milliseconds(config.updater.syncPeriod) === 0) {
    throw usageError(
      'With a sync period of 0, NFD would never publish anything.',
      'Give an --updater-sync-period above 0.',
    );
  }
  if (
    config.kubelet.topologyManagerPolicy ??
    config.kubelet.configPath ??
    (config.updater.notify || config.openshift.criHooks)
  ) {
    warn(
      'NFD asks the kubelet itself, so the settings for the policy, scope, kubelet config path, notify file and CRI hook do not apply to it.',
    );
  }
  const draft = draftUpdater(daemonSet, 'nfd', inputs);
  const objects = load([...namespace, ...rbac], config.nfd.namespace);
  const kubelets = (facts.nodes ?? []).map(({ status }) => minorOf(status?.nodeInfo?.kubeletVersion ?? ''));
  if ([facts.platform.minor, ...kubelets].some((minor) => minor < FINE_GRAINED_MINOR)) {
    for (const rule of objects.flatMap((object) => (object as Role).rules ?? [])) {
      if (rule.resources?.includes('nodes/configz')) rule.resources = ['nodes/proxy'];
    }
  }
  if (config.nfd.config !== undefined) {
    objects.push(draft.configMap('tas-nfd-config', { 'nfd-topology-updater.conf': config.nfd.config }));
    draft.mount('nfd-config', '/etc/kubernetes/node-feature-discovery', {
      configMap: { name: 'tas-nfd-config' },
    });
  }
  objects.push(
    ...companions('nfd', inputs, { metrics: METRICS_PORT, egress: [KUBELET_PORT] }),
    ...openShiftObjects('nfd', draft, inputs),
  );
  return [...objects, draft.workload];
}
