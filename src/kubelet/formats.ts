import { uniqBy } from 'es-toolkit';
import { asJson, canonical, valueAt, type Fields } from '../base/data.js';
import { documentOf, parseDocuments, partOf, type Document } from '../input/documents.js';
import { ofKind } from '../input/manifests.js';
import { ALIGNING_POLICY } from '../numa/zones.js';
import type { Distribution } from '../platform/distribution.js';

/** The settings of one kubelet, or of a group of them, as a file gives them. */
export interface FileSettings {
  /** KubeletConfiguration fields. Later ones are merged into earlier ones. */
  readonly layers: readonly Document[];
  /** Lists of the kubelet's flags, which beat those. */
  readonly flags?: readonly Document[];
}

/** A kind of file that holds a kubelet's settings. */
export interface Format {
  readonly title: string;
  /** The document's `kind`, or else a path that it has. */
  readonly kind?: string;
  readonly has?: string;
  readonly find: (document: Document) => FileSettings[];
  /** What the platform sets itself where the file does not. */
  readonly fills?: readonly ('kubeReserved' | 'systemReserved' | 'evictionHard' | 'reservedMemory')[];
  /** Several such documents are one config. */
  readonly merges?: boolean;
  /** How it spells the settings, if not as a KubeletConfiguration does. */
  readonly spelling?: string;
  readonly distribution?: Distribution;
}

/** The parts at a dotted path that are there. `*` stands for every item of a list, or value of a map. */
export function partsAt(document: Document, path: string): Document[] {
  const step = (parts: Document[], key: string) =>
    parts.flatMap((part) => {
      const keys = key !== '*' ? [key] : typeof part.value === 'object' ? Object.keys(part.value ?? {}) : [];
      return keys
        .map((each) => partOf(part, [each]))
        .filter(({ value }) => value !== undefined && value !== null);
    });
  return path.split('.').reduce(step, [document]);
}

const at =
  (layers: string, ...flags: string[]) =>
  (document: Document): FileSettings[] => [
    { layers: partsAt(document, layers), flags: flags.flatMap((path) => partsAt(document, path)) },
  ];

/** A node group that sets nothing has a default kubelet. */
const ofEksctl = (cluster: Document): FileSettings[] =>
  partsAt(cluster, 'nodeGroups.*').map((group) => ({
    layers: [derived(group, {}), ...partsAt(group, 'kubeletExtraConfig')],
  }));

/** The YAML in text fields that mentions a kubelet. */
function embedded(document: Document, path: string, mention = /kubelet/i): Document[] {
  return partsAt(document, path).flatMap((part) =>
    typeof part.value === 'string' && mention.test(part.value)
      ? parseDocuments({ name: `${part.place([])}, in its text at line`, text: part.value })
      : [],
  );
}

/** kubeadm's documents, one of which may be a KubeletConfiguration. */
export function ofKubeadm(documents: readonly Document[]): FileSettings {
  const flags = documents.flatMap((part) => partsAt(part, 'nodeRegistration.kubeletExtraArgs'));
  return { layers: ofKind(documents, 'KubeletConfiguration'), flags };
}

function ofKindCluster(cluster: Document): FileSettings[] {
  const workers = partsAt(cluster, 'nodes.*').filter(({ value }) => valueAt(value, ['role']) === 'worker');
  const nodes = workers.length > 0 ? workers : partsAt(cluster, 'nodes.*');
  const patches = (part: Document) => embedded(part, 'kubeadmConfigPatches.*');
  const gates = { kind: 'KubeletConfiguration', featureGates: valueAt(cluster.value, ['featureGates']) };
  const distinct = uniqBy(nodes, ({ value }) => canonical(valueAt(value, ['kubeadmConfigPatches']) ?? []));
  return (distinct.length > 0 ? distinct.map(patches) : [[]]).map((own) =>
    ofKubeadm([...(gates.featureGates ? [derived(cluster, gates)] : []), ...patches(cluster), ...own]),
  );
}

/** Fields that a platform derives from settings of its own. */
function derived(document: Document, fields: Fields): Document {
  return documentOf(asJson(fields), () => document.place([]));
}

function ofPerformanceProfile(profile: Document): FileSettings[] {
  const policy = valueAt(profile.value, ['spec', 'numa', 'topologyPolicy']) ?? 'best-effort';
  const fields = {
    cpuManagerPolicy: 'static',
    memoryManagerPolicy: policy === 'restricted' || policy === ALIGNING_POLICY ? 'Static' : 'None',
    topologyManagerPolicy: policy,
    reservedSystemCPUs: valueAt(profile.value, ['spec', 'cpu', 'reserved']),
  };
  const own = partOf(profile, ['metadata', 'annotations', 'kubeletconfig.experimental']);
  return [
    {
      layers: [
        ...embedded(
          documentOf([own.value], () => own.place([])),
          '*',
          /./,
        ),
        derived(profile, fields),
      ],
    },
  ];
}

function ofGke(file: Document): FileSettings[] {
  const setting = (...path: string[]) => valueAt(file.value, ['kubeletConfig', ...path]);
  const fields = {
    cpuManagerPolicy: setting('cpuManagerPolicy'),
    memoryManagerPolicy: setting('memoryManager', 'policy'),
    topologyManagerPolicy: setting('topologyManager', 'policy'),
    topologyManagerScope: setting('topologyManager', 'scope'),
  };
  // Under that key, charts and Ansible roles keep a plain KubeletConfiguration.
  const isPlain = ['topologyManagerPolicy', 'memoryManagerPolicy'].some((field) => setting(field));
  return isPlain ? at('kubeletConfig')(file) : [{ layers: [derived(file, fields)] }];
}

/** Where to look. The first that matches a document counts. */
export const FORMATS: readonly Format[] = [
  {
    title: "OpenShift's KubeletConfig",
    kind: 'KubeletConfig',
    find: at('spec.kubeletConfig'),
    fills: ['systemReserved'],
    distribution: 'openshift',
  },
  {
    title: "OpenShift's PerformanceProfile",
    kind: 'PerformanceProfile',
    find: ofPerformanceProfile,
    fills: ['systemReserved', 'reservedMemory'],
    spelling:
      'Set spec.numa.topologyPolicy to single-numa-node, and spec.cpu.reserved; the operator derives the rest.',
    distribution: 'openshift',
  },
  {
    title: "kubeadm's ConfigMap",
    kind: 'ConfigMap',
    find: (map) => [ofKubeadm(embedded(map, 'data.*', /KubeletConfiguration/))],
  },
  { title: "kind's Cluster", kind: 'Cluster', find: ofKindCluster, fills: ['evictionHard'] },
  {
    title: "EKS's NodeConfig",
    kind: 'NodeConfig',
    find: at('spec.kubelet.config', 'spec.kubelet.flags'),
    merges: true,
    fills: ['kubeReserved'],
    distribution: 'eks',
  },
  {
    title: "eksctl's ClusterConfig",
    has: 'nodeGroups',
    find: ofEksctl,
    fills: ['kubeReserved'],
    distribution: 'eks',
  },
  {
    title: "Talos' machine config",
    has: 'machine',
    find: at('machine.kubelet.extraConfig', 'machine.kubelet.extraArgs'),
    fills: ['systemReserved'],
    distribution: 'talos',
  },
  {
    title: "GKE's system config",
    has: 'kubeletConfig',
    find: ofGke,
    fills: ['kubeReserved', 'reservedMemory'],
    spelling: 'Set cpuManagerPolicy, memoryManager.policy and topologyManager.policy under kubeletConfig.',
    distribution: 'gke',
  },
  {
    title: "k3s' or RKE2's config",
    has: 'kubelet-arg',
    find: (file) => [{ layers: [], flags: partsAt(file, 'kubelet-arg') }],
    fills: ['evictionHard'],
    distribution: 'k3s',
  },
];
