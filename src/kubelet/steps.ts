import type { Config } from '../config/config.js';
import { type Distribution, kubeletPaths } from '../platform/distribution.js';

const PROVIDER =
  "the node pool's kubelet settings at the provider, which replaces the nodes; a change made on a node would be lost";

function rancher(name: string, server: string) {
  const header = 'starts with "apiVersion: kubelet.config.k8s.io/v1beta1" and "kind: KubeletConfiguration"';
  return {
    where: `a .conf file in /var/lib/rancher/${name}/agent/etc/kubelet.conf.d/ that ${header} (before 1.32, in kubelet-arg)`,
    service: `${name}-agent`,
    remark: ` (on a server, the service is ${server})`,
  };
}

/** Where the settings go when there is no plain config file, and the service that runs the kubelet unless the platform restarts it. */
const PLACES: Partial<Record<Distribution, { where: string; service?: string; remark?: string }>> = {
  k3s: rancher('k3s', 'k3s'),
  rke2: rancher('rke2', 'rke2-server'),
  k0s: { where: "the node's worker profile in k0s.yaml", service: 'k0sworker' },
  microk8s: {
    where: '/var/snap/microk8s/current/args/kubelet, as flags',
    service: 'snap.microk8s.daemon-kubelite',
  },
  openshift: { where: "a KubeletConfig object for the node's pool, which drains and reboots by itself" },
  talos: { where: "machine.kubelet.extraConfig in the node's machine config, and apply that" },
  eks: { where: PROVIDER },
  gke: { where: PROVIDER },
  aks: { where: PROVIDER },
};

/** What to do on a drained node to put a fragment into effect. */
export function reconfigurationSteps(fragment: object, config: Config, distribution: Distribution): string[] {
  const { root, configFile } = kubeletPaths(config, distribution);
  const {
    where,
    service,
    remark = '',
  } = PLACES[distribution] ?? { where: configFile ?? "the kubelet's configuration", service: 'kubelet' };
  // Topology policy and scope change freely; a manager's policy or reservations must match its saved state.
  const stale = Object.keys(fragment).some((field) => !field.startsWith('topologyManager'));
  const state = `${root}/cpu_manager_state ${root}/memory_manager_state`;
  return [
    `Set these fields, in place of any that are there, in ${where}.`,
    service && `Stop the kubelet${remark}: systemctl stop ${service}`,
    stale &&
      (service
        ? `Delete its state, or it will not start: rm -f ${state}`
        : `If the kubelet then does not start, delete its old state: ${state}`),
    service && `Start the kubelet: systemctl start ${service}`,
    !configFile && 'If RTE is installed, run "tasd deploy" again, which tells it the new policy.',
  ].filter((step) => typeof step === 'string');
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
