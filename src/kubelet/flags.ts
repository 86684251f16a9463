import { command } from '../base/command.js';
import { type Fields, isFields, isList, overlay } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { fault, type Finding } from '../base/finding.js';
import { type Document, documentOf } from '../base/input/documents.js';
import { nearest, wordsIn } from '../base/text.js';
import type { KubeletConfig } from './config.js';
import { GATES_MINOR } from './feature-gates.js';
import { expectedOfFlag } from './field-types.js';
import { wouldNotStart } from './findings.js';

const pairsOf = (text: string, sign = '=') =>
  Object.fromEntries(
    text
      .split(',')
      .filter(Boolean)
      .map((pair) => {
        const [key = '', value = ''] = pair.split(sign);
        return [key.trim(), value.trim()];
      }),
  );

/** Parses the value of --reserved-memory, such as "0:memory=1Gi;1:memory=2Gi". */
const reservedMemory = (text: string) =>
  text.split(';').map((zone) => {
    const [numaNode, limits = ''] = zone.split(':');
    return { numaNode, limits: pairsOf(limits) };
  });

/** The kubelet's flags that concern alignment, with the field that each sets and how its value is written. */
const FLAGS = new Map<string, [field: string, parse?: (text: string) => unknown]>([
  ['cpu-manager-policy', ['cpuManagerPolicy']],
  ['cpu-manager-policy-options', ['cpuManagerPolicyOptions', pairsOf]],
  ['cpu-manager-reconcile-period', ['cpuManagerReconcilePeriod']],
  ['memory-manager-policy', ['memoryManagerPolicy']],
  ['topology-manager-policy', ['topologyManagerPolicy']],
  ['topology-manager-policy-options', ['topologyManagerPolicyOptions', pairsOf]],
  ['topology-manager-scope', ['topologyManagerScope']],
  ['reserved-cpus', ['reservedSystemCPUs']],
  ['reserved-memory', ['reservedMemory', reservedMemory]],
  ['kube-reserved', ['kubeReserved', pairsOf]],
  ['kube-reserved-cgroup', ['kubeReservedCgroup']],
  ['system-reserved', ['systemReserved', pairsOf]],
  ['system-reserved-cgroup', ['systemReservedCgroup']],
  ['enforce-node-allocatable', ['enforceNodeAllocatable', (text) => text.split(',').filter(Boolean)]],
  ['eviction-hard', ['evictionHard', (text) => pairsOf(text, '<')]],
  ['eviction-soft', ['evictionSoft', (text) => pairsOf(text, '<')]],
  ['eviction-soft-grace-period', ['evictionSoftGracePeriod', pairsOf]],
  ['feature-gates', ['featureGates', pairsOf]],
]);

/** Every flag of the kubelet in the minor `GATES_MINOR`. `npm run test:node` checks the list against a real kubelet. */
export const KUBELET_FLAGS = wordsIn(`
  address allowed-unsafe-sysctls anonymous-auth application-metrics-count-limit authentication-token-webhook
  authentication-token-webhook-cache-ttl authorization-mode authorization-webhook-cache-authorized-ttl
  authorization-webhook-cache-unauthorized-ttl boot-id-file bootstrap-kubeconfig cert-dir cgroup-driver
  cgroup-root cgroups-per-qos client-ca-file cloud-provider cluster-dns cluster-domain config config-dir
  container-hints container-log-max-files container-log-max-size container-runtime-endpoint containerd
  containerd-namespace contention-profiling cpu-cfs-quota cpu-cfs-quota-period cpu-manager-policy
  cpu-manager-policy-options cpu-manager-reconcile-period enable-controller-attach-detach
  enable-debugging-handlers enable-load-reader enable-server enforce-node-allocatable event-burst event-qps
  event-storage-age-limit event-storage-event-limit eviction-hard eviction-max-pod-grace-period
  eviction-minimum-reclaim eviction-pressure-transition-period eviction-soft eviction-soft-grace-period
  exit-on-lock-contention experimental-allocatable-ignore-eviction experimental-mounter-path fail-cgroupv1
  fail-swap-on feature-gates file-check-frequency global-housekeeping-interval hairpin-mode
  healthz-bind-address healthz-port hostname-override housekeeping-interval http-check-frequency
  image-credential-provider-bin-dir image-credential-provider-config image-gc-high-threshold
  image-gc-low-threshold image-service-endpoint kernel-memcg-notification kube-api-burst
  kube-api-content-type kube-api-qps kube-reserved kube-reserved-cgroup kubeconfig kubelet-cgroups
  local-storage-capacity-isolation lock-file log-cadvisor-usage log-flush-frequency
  log-json-info-buffer-size log-json-split-stream log-text-info-buffer-size log-text-split-stream
  logging-format machine-id-file make-iptables-util-chains manifest-url manifest-url-header max-open-files
  max-pods maximum-dead-containers maximum-dead-containers-per-container memory-manager-policy
  minimum-container-ttl-duration minimum-image-ttl-duration node-ip node-labels node-status-max-images
  node-status-update-frequency oom-score-adj pod-cidr pod-infra-container-image pod-manifest-path
  pod-max-pids pods-per-core port protect-kernel-defaults provider-id qos-reserved read-only-port
  register-node register-with-taints registry-burst registry-qps reserved-cpus reserved-memory resolv-conf
  root-dir rotate-certificates rotate-server-certificates runonce runtime-cgroups runtime-request-timeout
  seccomp-default serialize-image-pulls storage-driver-buffer-duration storage-driver-db storage-driver-host
  storage-driver-password storage-driver-secure storage-driver-table storage-driver-user
  streaming-connection-idle-timeout sync-frequency system-cgroups system-reserved system-reserved-cgroup
  tls-cert-file tls-cipher-suites tls-min-version tls-private-key-file topology-manager-policy
  topology-manager-policy-options topology-manager-scope v vmodule volume-plugin-dir volume-stats-agg-period`);

/**
 * Reads flags in the forms that platforms use: "name=value" with or without dashes, a map, or
 * kubeadm's list of names and values.
 */
function flagsIn(document: Document): [name: string, value: string][] {
  const spelled = document.spelled();
  const texts = isFields(spelled)
    ? Object.entries(spelled).map(([name, value]) => ({ name, value }))
    : [spelled].flat();
  return texts.map((item) => {
    const text = isFields(item) ? `${String(item.name)}=${String(item.value)}` : String(item);
    const [, name = '', value = ''] = /^-*([^=\s]*)[=\s]?(.*)$/s.exec(text.trim()) ?? [];
    return [name.replaceAll('_', '-'), value];
  });
}

const QUOTED = /^(["'])(.*)\1$/;

function unknownFlag(name: string, place: string, minor: number): Finding {
  const near = nearest(name, KUBELET_FLAGS);
  const meant =
    near && near.edits <= 2 ? near.word : KUBELET_FLAGS.find((known) => known.startsWith(`${name}-`));
  const hint = meant ? `Did you mean "${meant}"?` : 'Take it out.';
  if (minor === GATES_MINOR || meant)
    return wouldNotStart('flags', `it has no flag ${name} (${place})`, hint);
  const message = `In 1.${GATES_MINOR} the kubelet has no flag ${name} (${place}), and tasd does not know the flags of 1.${minor}.`;
  return fault('KubeletFlagUnknown', message, `If "kubelet --help" lists it, check the file without it.`, {
    subject: 'flags',
  });
}

/**
 * Checks the names and values of kubelet flags.
 * A platform passes flags without a shell, so quotes become part of a value.
 */
export function checkFlags(document: Document, minor: number): Finding[] {
  const place = document.place([]);
  return flagsIn(document).flatMap(([name, value]) => {
    if (!KUBELET_FLAGS.includes(name)) return unknownFlag(name, place, minor);
    const expected = QUOTED.test(value) ? undefined : expectedOfFlag(name, value);
    if (expected)
      return wouldNotStart('flags', `${name}=${value} (${place}) is not ${expected}`, `Give ${expected}.`);
    return /["']/.test(value) && (FLAGS.has(name) || QUOTED.test(value))
      ? wouldNotStart(
          'flags',
          `the quotes in ${name}=${value} (${place}) reach it as part of the value`,
          'Take them out, or put them around the whole item.',
        )
      : [];
  });
}

/** Turns KubeletConfiguration fields into the flags that set them. */
export function flagsFor(fields: Fields): Record<string, string> {
  const joined = (map: unknown, sign = '=') =>
    Object.entries(map as Fields)
      .map((pair) => pair.join(sign))
      .join(',');
  const written = (field: string, value: unknown) => {
    if (field === 'reservedMemory')
      return (value as KubeletConfig['reservedMemory'])
        .map(({ numaNode, limits }) => `${numaNode}:${joined(limits)}`)
        .join(';');
    return isFields(value) ? joined(value, field === 'evictionHard' ? '<' : '=') : String(value);
  };
  return Object.fromEntries(
    [...FLAGS]
      .filter(([, [field]]) => field in fields)
      .map(([name, [field]]) => [name, written(field, fields[field])]),
  );
}

/** Turns flags into the KubeletConfiguration fields that they set. A repeated flag adds to its map or list. */
export function fieldsOfFlags(document: Document): Document {
  const fields: Fields = {};
  for (const [name, value] of flagsIn(document)) {
    const [field, parse = String] = FLAGS.get(name) ?? [];
    if (/^config(-dir)?$/.test(name))
      throw usageError(
        `${document.place([])}: the kubelet also reads ${value}, which tasd cannot see.`,
        `Check that file; or check the running kubelet with "${command`tasd validate`}".`,
      );
    if (!field) continue;
    const [old, given] = [fields[field], parse(value.replace(/["']/g, ''))];
    fields[field] =
      isList(old) && isList(given)
        ? [...old, ...given]
        : isFields(old)
          ? overlay(old, given as Fields)
          : given;
  }
  return documentOf(fields, () => document.place([]));
}
