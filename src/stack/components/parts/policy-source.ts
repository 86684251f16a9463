import askKubelet from '../../../../manifests/rte/ask-kubelet.yaml';
import { asJson, valueAt } from '../../../base/data.js';
import { usageError } from '../../../base/errors.js';
import { parseDocuments } from '../../../base/input/documents.js';
import type { Container } from '../../../kube/types.js';
import { kubeletPaths } from '../../../kubelet/distribution.js';
import { ALIGNING_POLICY } from '../../../numa/zones.js';
import type { Facts } from '../../platform/facts.js';
import type { UpdaterSettings } from '../../settings/component.js';
import type { Inputs } from './descriptor.js';
import { CONFIGZ_MINOR } from './updater.js';
import type { WorkloadDraft } from './workload.js';

// RTE publishes its node's topology manager policy and scope, but its binary cannot ask the kubelet for them. So its
// pod gets them from an init container, from the kubelet's config file, or from flags.

const [INIT_CONTAINER] = askKubelet as [Container];
/** The name of the init container that asks the kubelet. */
export const ASKS_KUBELET = INIT_CONTAINER.name;
/** The volume in which the init container leaves the kubelet's answer for RTE. */
export const POLICY_VOLUME = 'kubelet-policy';
/** The hostPath volume with the kubelet's config file. */
export const KUBELET_FILE_VOLUME = 'host-kubelet-config';

/**
 * Where RTE gets the policy and scope. `configz` and `file` are the kubelet's endpoint and its config file. `target`
 * is the policy and scope in tasd.yaml. `own config` is RTE's configuration file.
 */
type PolicySource = 'configz' | 'file' | 'target' | 'own config';

/** Where RTE learns the policy and scope if the config does not say. */
export function defaultPolicySource({
  platform,
  distribution,
}: Pick<Facts, 'platform' | 'distribution'>): PolicySource {
  if (platform.minor >= CONFIGZ_MINOR) return 'configz';
  // Only kubeadm has a kubelet config file that RTE can simply read. On OpenShift, SELinux keeps RTE from the file.
  return distribution === 'kubeadm' ? 'file' : 'target';
}

export function policySourceOf(
  { settings, shared: { kubelet } }: Pick<Inputs<UpdaterSettings>, 'settings' | 'shared'>,
  facts: Facts,
): PolicySource {
  if (kubelet.topologyManagerScope) return 'target';
  const [own] = parseDocuments({ name: 'rte.config', text: settings.config ?? '' });
  if (['topologyManagerPolicy', 'topologyManagerScope'].every((key) => valueAt(own?.value, ['kubelet', key])))
    return 'own config';
  if (kubelet.policySource !== 'auto') return kubelet.policySource;
  return kubelet.configPath ? 'file' : defaultPolicySource(facts);
}

/** Adds the init container that reads the kubelet's /configz. It uses RTE's image, so no other image needs a mirror. */
function askConfigz(draft: WorkloadDraft): void {
  const { image, imagePullPolicy, resources } = draft.container;
  draft.pod.initContainers = [{ ...asJson(INIT_CONTAINER), image, imagePullPolicy, resources }];
  draft.mount(POLICY_VOLUME, '/kubelet-policy', { emptyDir: {} });
  draft.addArgs('--kubelet-config-file=/kubelet-policy/config.yaml');
}

function readFile(draft: WorkloadDraft, { shared, facts, warn }: Inputs<UpdaterSettings>): void {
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
  draft.mount(KUBELET_FILE_VOLUME, '/host-kubelet/config.yaml', { hostPath: { path, type: 'File' } });
  draft.addArgs('--kubelet-config-file=/host-kubelet/config.yaml');
}

function addPolicyFlags(draft: WorkloadDraft, { shared: { kubelet } }: Inputs<UpdaterSettings>): void {
  const { topologyManagerPolicy: policy = ALIGNING_POLICY, topologyManagerScope: scope = 'container' } =
    kubelet;
  draft.addArgs(`--topology-manager-policy=${policy}`, `--topology-manager-scope=${scope}`);
}

/** Adds to RTE's pod what it needs to take the policy from its pool's source. */
export function addPolicySource(draft: WorkloadDraft, inputs: Inputs<UpdaterSettings>): void {
  const source = policySourceOf(inputs, inputs.facts);
  if (source === 'configz') askConfigz(draft);
  if (source === 'file') readFile(draft, inputs);
  if (source === 'target') addPolicyFlags(draft, inputs);
}
