import type { Config } from '../config/config.js';
import { type Distribution, kubeletPaths } from '../stack/distribution.js';

const PROVIDER =
  "the node pool's kubelet settings at the provider, since a change made on the node is lost when it is replaced";

/** Where the settings go when there is no plain config file, and the service that runs the kubelet. */
const PLACES: Partial<Record<Distribution, { where: string; service?: string }>> = {
  k3s: {
    where: 'a .conf file in /var/lib/rancher/k3s/agent/etc/kubelet.conf.d/ (kubelet-arg before 1.32)',
    service: 'k3s-agent (k3s on a server)',
  },
  rke2: {
    where: 'a .conf file in /var/lib/rancher/rke2/agent/etc/kubelet.conf.d/ (kubelet-arg before 1.32)',
    service: 'rke2-agent (rke2-server on a server)',
  },
  k0s: { where: "the node's worker profile in k0s.yaml", service: 'k0sworker' },
  microk8s: {
    where: '/var/snap/microk8s/current/args/kubelet, as flags',
    service: 'snap.microk8s.daemon-kubelite',
  },
  openshift: { where: "a KubeletConfig object for the node's pool, which drains and reboots by itself" },
  talos: { where: "machine.kubelet.extraConfig in the node's machine config" },
  eks: { where: PROVIDER },
  gke: { where: PROVIDER },
  aks: { where: PROVIDER },
};

/** What to do on a drained node to put a fragment into effect. */
export function reconfigurationSteps(fragment: object, config: Config, distribution: Distribution): string[] {
  const { root, configFile = "the kubelet's configuration" } = kubeletPaths(config, distribution);
  const { where, service = 'kubelet' } = PLACES[distribution] ?? { where: configFile };
  // Topology policy and scope change freely; a manager's policy or reservations must match its saved state.
  const stale = Object.keys(fragment).some((field) => !field.startsWith('topologyManager'));
  return [
    `Set these fields, in place of any that are there, in ${where}.`,
    `Stop the kubelet: systemctl stop ${service}`,
    ...(stale
      ? [
          `Delete its state, or it will not start: rm -f ${root}/cpu_manager_state ${root}/memory_manager_state`,
        ]
      : []),
    `Start the kubelet: systemctl start ${service}`,
  ];
}

/** The same, with what must come before and after. */
export function allSteps(fragment: object, config: Config, distribution: Distribution): string[] {
  return [
    'Drain the node: kubectl drain NODE --ignore-daemonsets',
    ...reconfigurationSteps(fragment, config, distribution),
    "Delete the node's updater pod, which reads these settings only when it starts.",
    'Return the node: kubectl uncordon NODE',
  ];
}
