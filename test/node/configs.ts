import { adminCertificate } from '../cluster/certificates.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { PAUSE, REGISTRY } from './images.js';

export const KUBELET_DIR = '/var/lib/kubelet';
export const CNI_PLUGINS = '/usr/lib/cni';

/** containerd's config, with the folder that holds `POD_NETWORK`. */
export function containerdConfig(networks: string): string {
  return `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${REGISTRY}/${PAUSE.name}"
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "${CNI_PLUGINS}", conf_dir = "${networks}" }
`;
}

export const POD_NETWORK = JSON.stringify({
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [
    {
      type: 'bridge',
      bridge: 'pods',
      isDefaultGateway: true,
      ipam: { type: 'host-local', subnet: '10.244.0.0/24' },
    },
  ],
});

/** What every kubelet here needs, and nothing that concerns alignment. */
export function stockKubelet(clientCAFile: string): object {
  return {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    authentication: { x509: { clientCAFile } },
    clusterDNS: ['192.0.2.53'],
    failSwapOn: false,
  };
}

/** The flags with which the API server reaches a real kubelet, for configz, logs and exec. */
export function kubeletClientFlags(plane: ControlPlane): Record<string, string> {
  const { cert, key } = adminCertificate(plane.ca);
  return {
    'egress-selector-config-file': '',
    'kubelet-client-certificate': plane.file('client.crt', cert),
    'kubelet-client-key': plane.file('client.key', key),
    'kubelet-preferred-address-types': 'InternalIP',
  };
}

/** A config file for the images of `IDLE_STACK`. */
export function idleStackConfig(): object {
  // The stand-ins request no CPU, so that they leave every CPU to the tests. They serve no probes.
  const resources = { requests: { memory: '16Mi' } };
  const unprobed = { name: 'topology-aware-scheduler', livenessProbe: null, readinessProbe: null };
  const patches = [
    { target: { kind: 'Deployment' }, merge: { spec: { template: { spec: { containers: [unprobed] } } } } },
  ];
  return {
    apiVersion: 'tasd/v1',
    kind: 'Config',
    images: { registry: REGISTRY, pullPolicy: 'Never' },
    updater: { syncPeriod: '5s' },
    rte: { resources },
    scheduler: { resources, patches },
  };
}
