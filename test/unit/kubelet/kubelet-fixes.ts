// A faulty file of each format, and what its platform gives the kubelet. The platforms are played without tasd's table.

import { toMerged } from 'es-toolkit';
import { set } from 'es-toolkit/compat';
import yaml from 'js-yaml';
import { expect } from 'vitest';
import { valueAt } from '../../../src/base/data.js';
import { validate } from '../../../src/index.js';

type Fields = Record<string, unknown>;

interface Settings {
  readonly fields: Fields;
  readonly flags: Fields;
}

interface FaultyFile extends Partial<Settings> {
  readonly title: string;
  readonly write: (settings: Settings) => object | object[];
  /** The kubelet's own file, if the platform does more than pass the fields on. Null stands for no file. */
  readonly onNode?: (fields: Fields, document: object) => Fields | null;
}

const HEADER = { apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration' };
const configuration = (fields: Fields) => ({ ...HEADER, ...fields });
const listed = (flags: Fields, dashes = '') => Object.entries(flags).map((pair) => dashes + pair.join('='));
const joining = (kubeletExtraArgs: Fields) => ({
  kind: 'JoinConfiguration',
  nodeRegistration: { kubeletExtraArgs },
});
const nodeConfig = ({ fields, flags }: Settings) => ({
  kind: 'NodeConfig',
  spec: { kubelet: { config: fields, flags: listed(flags, '--') } },
});
const over = (beneath: Fields) => (fields: Fields) => toMerged(beneath, fields);
const memory = (amount: string) => [{ numaNode: 0, limits: { memory: amount } }];

const onEks = over({
  kubeReserved: { cpu: '70m', memory: '574Mi' },
  kubeReservedCgroup: '/runtime',
  systemReservedCgroup: '/system',
  evictionHard: { 'memory.available': '100Mi', 'nodefs.available': '10%' },
});
const onTalos = (fields: Fields) => ({ systemReserved: { cpu: '50m', memory: '384Mi' }, ...fields });
const ALIGNING = { cpuManagerPolicy: 'static', memoryManagerPolicy: 'Static' };

export const FAULTY_FILES: FaultyFile[] = [
  {
    title: 'a KubeletConfiguration',
    fields: { kubeReserved: { memory: '300Mi' } },
    write: ({ fields }) => configuration(fields),
  },
  {
    title: "kubeadm's documents",
    flags: {
      'topology-manager-policy': 'best-effort',
      'reserved-memory': '0:memory=1Gi',
      'system-reserved': 'memory=200Mi',
    },
    write: ({ fields, flags }) => [configuration(fields), joining(flags)],
  },
  { title: "kubeadm's flags alone", flags: { 'max-pods': '64' }, write: ({ flags }) => joining(flags) },
  {
    title: "kubeadm's ConfigMap",
    write: ({ fields }) => ({ kind: 'ConfigMap', data: { kubelet: yaml.dump(configuration(fields)) } }),
  },
  {
    title: "kind's Cluster",
    write: ({ fields }) => ({ kind: 'Cluster', kubeadmConfigPatches: [yaml.dump(configuration(fields))] }),
    onNode: over({ evictionHard: { 'nodefs.available': '0%', 'imagefs.available': '0%' } }),
  },
  {
    title: "k3s' config",
    flags: { 'system-reserved': 'cpu=500m,memory=300Mi' },
    write: ({ flags }) => ({ 'kubelet-arg': listed(flags) }),
    onNode: () => null,
  },
  {
    title: "EKS's NodeConfig",
    fields: { reservedSystemCPUs: '0', kubeReserved: { memory: '300Mi' } },
    flags: { 'cpu-manager-policy': 'none' },
    write: nodeConfig,
    onNode: onEks,
  },
  {
    title: "eksctl's ClusterConfig",
    fields: { kubeReserved: { memory: '300Mi' }, evictionHard: { 'nodefs.available': '5%' } },
    write: ({ fields }) => ({ kind: 'ClusterConfig', nodeGroups: [{ kubeletExtraConfig: fields }] }),
    onNode: onEks,
  },
  {
    title: "Karpenter's EC2NodeClass",
    fields: { kubeReserved: { memory: '300Mi' } },
    write: (settings) => ({ kind: 'EC2NodeClass', spec: { userData: yaml.dump(nodeConfig(settings)) } }),
    onNode: onEks,
  },
  {
    title: "Talos' machine config",
    fields: { reservedMemory: memory('1Gi') },
    write: ({ fields, flags }) => ({
      machine: { type: 'worker', kubelet: { extraConfig: fields, extraArgs: flags } },
    }),
    onNode: onTalos,
  },
  {
    title: "Talos' own document",
    fields: { maxPods: 64 },
    write: ({ fields }) => [{ machine: { type: 'worker' } }, { kind: 'KubeletConfig', config: fields }],
    onNode: onTalos,
  },
  {
    title: "OpenShift's KubeletConfig",
    fields: { systemReserved: { memory: '300Mi' } },
    write: ({ fields }) => ({ kind: 'KubeletConfig', spec: { kubeletConfig: fields } }),
    onNode: over({ systemReserved: { cpu: '500m', memory: '1Gi' } }),
  },
  {
    title: "OpenShift's PerformanceProfile",
    write: () => ({ kind: 'PerformanceProfile', spec: { cpu: { reserved: '0' } } }),
    onNode: (fields, profile) => ({
      ...ALIGNING,
      topologyManagerPolicy: valueAt(profile, 'spec.numa.topologyPolicy'.split('.')),
      reservedSystemCPUs: '0',
      kubeReserved: { memory: '500Mi' },
      systemReserved: { memory: '500Mi' },
      reservedMemory: memory('1100Mi'),
      ...fields,
    }),
  },
  {
    title: "GKE's system config",
    write: () => ({ kubeletConfig: { cpuManagerPolicy: 'none' } }),
    onNode: (_fields, config) => ({
      cpuManagerPolicy: valueAt(config, 'kubeletConfig.cpuManagerPolicy'.split('.')),
      memoryManagerPolicy: valueAt(config, 'kubeletConfig.memoryManager.policy'.split('.')),
      topologyManagerPolicy: valueAt(config, 'kubeletConfig.topologyManager.policy'.split('.')),
      kubeReserved: { cpu: '70m', memory: '400Mi' },
      reservedMemory: memory('500Mi'),
    }),
  },
];

/** Applies the fix that tasd gives for the file. It returns the new file, and what the kubelet then gets. */
export async function mend(
  { fields = {}, flags = {}, write, onNode = (own) => own }: FaultyFile,
  file: (text: string) => string,
) {
  const text = (documents: object | object[]) =>
    [documents]
      .flat()
      .map((each) => yaml.dump(each))
      .join('---\n');
  const { success, fixes } = await validate({ kubeletConfig: file(text(write({ fields, flags }))) });
  expect([success, fixes.length]).toEqual([false, 1]);
  const edited = (type: string) => fixes[0]?.edits?.find((edit) => edit.type === type)?.values ?? {};
  const settings = { fields: { ...fields, ...edited('fields') }, flags: { ...flags, ...edited('flags') } };
  const document = write(settings);
  for (const [path, value] of Object.entries(edited('paths'))) set(document, path, value);
  return {
    mended: file(text(document)),
    fields: onNode(settings.fields, document),
    flags: listed(settings.flags),
  };
}
