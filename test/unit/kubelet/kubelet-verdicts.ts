const HEADER = 'apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n';

const ALIGNED = {
  cpuManagerPolicy: 'static',
  memoryManagerPolicy: 'Static',
  topologyManagerPolicy: 'single-numa-node',
  reservedSystemCPUs: '"0"',
  reservedMemory: '[{ numaNode: 0, limits: { memory: 100Mi } }]',
  failSwapOn: 'false',
};

const ALPHA = '\nfeatureGates: { CPUManagerPolicyAlphaOptions: true }';
const options = (text: string) => `cpuManagerPolicyOptions: { ${text} }`;

/** Lines that replace or add to those of an aligned config, and whether a kubelet 1.34 starts with them. */
const CHANGES: [lines: string, starts: boolean, dropIn?: string][] = [
  ['maxPods: 64', true],
  ['maxPods: "64"', false],
  ['serializeImagePulls: yes', true],
  ['serializeImagePulls: "true"', false],
  ['syncFrequency: 60', false],
  ['clusterDNS: 192.0.2.53', false],
  ['registerWithTaints: ["a=b:NoSchedule"]', false],
  ['imageGCHighThresholdPercent: 70', false],
  ['memorySwap: { swapBehavior: UnlimitedSwap }', false],
  ['shutdownGracePeriodCriticalPods: 10s', false],
  ['cgroupDriver: Systemd', true],
  ['evictionSoft: { memory.available: 1Gi }\nevictionSoftGracePeriod: { memory.available: "90" }', false],
  ['containerLogMaxSize: 100', false],
  ['reservedSystemCPUs: 0', false],
  ['reservedSystemCPUs: ""', false],
  ['reservedSystemCPUs: ""\nkubeReserved: { cpu: 100m }', true],
  ['kubeReserved: { cpu: 1 }', false],
  ['kubeReserved: { memory: 50Mi }', false],
  ['reservedMemory: [{ numaNode: 0, limits: { memory: 104857600 } }]', true],
  ['evictionHard: { nodefs.available: 5% }', false],
  ['evictionHard: { nodefs.available: 5% }\nmergeDefaultEvictionSettings: true', true],
  ['evictionHard: { memory.available: 100Mi, memory.free: 1Gi }', false],
  ['evictionSoft: { memory.available: 1Gi }', false],
  ['cpuManagerReconcilePeriod: 0s\ncpuManagerReconcilePeriod: 4s', true],
  ['cpuManagerPolicy: bogus\ncpuManagerPolicy: static', true],
  ['cpuManagerPolicy: Static', false],
  ['memoryManagerPolicy: static', false],
  ['topologyManagerScope: Pod', false],
  [options('full-pcpus-only: "true"'), true],
  [options('full-pcpus-only: true'), false],
  [options('full-pcpus-only: "on"'), false],
  [options('full-pcpu-only: "true"'), false],
  [options('strict-cpu-reservation: "true"'), true],
  [
    `${options('strict-cpu-reservation: "true"')}\nfeatureGates: { CPUManagerPolicyBetaOptions: false }`,
    false,
  ],
  [options('distribute-cpus-across-cores: "true"'), false],
  [options('distribute-cpus-across-cores: "true"') + ALPHA, true],
  [options('distribute-cpus-across-cores: "true", full-pcpus-only: "true"') + ALPHA, false],
  [options('distribute-cpus-across-numa: "true", prefer-align-cpus-by-uncorecache: "true"'), false],
  [options('align-by-socket: "true"') + ALPHA, false],
  [
    'topologyManagerPolicyOptions: { prefer-closest-numa-nodes: "true", max-allowable-numa-nodes: "16" }',
    true,
  ],
  ['topologyManagerPolicyOptions: { max-allowable-numa-nodes: "4" }', false],
  ['topologyManagerPolicyOptions: { prefer-closest: "true" }', false],
  ['featureGates: { TopologyManager: true }', false],
  ['featureGates: { CPUManager: true }', false],
  ['featureGates: { MemoryManger: true }', false],
  ['featureGates: { MemoryManager: true }', true],
  ['featureGates: { MemoryManager: false }', false],
  ['enforceNodeAllocatable: [pods, kube-reserved]', false],
  ['enforceNodeAllocatable: [pods, system-reserved]', false],
  ['enforceNodeAllocatable: [none, pods]', false],
  ['kubeReservedCgroup: /runtime', false],
  ['systemReservedCgroup: /system', false],
  ['systemCpus: "0"', true],
  ['kubeReserved: { cpu: 100m }', true, `${HEADER}kubeReserved: { memory: "0" }`],
  [
    'cpuManagerPolicy: none',
    true,
    `${HEADER}cpuManagerPolicy: static\nevictionHard: { nodefs.available: 5% }`,
  ],
  ['maxPods: 64', false, 'cpuManagerPolicy: static'],
  ['maxPods: 64', false, `${HEADER}systemReserved: { memory: 50Mi }`],
];

/** `npm run test:node` holds these verdicts to the real kubelet, and `npm test` holds tasd to them. */
export const KUBELET_VERDICTS = CHANGES.map(([lines, starts, dropIn]) => {
  const kept = Object.entries(ALIGNED).filter(([key]) => !lines.includes(`${key}:`));
  const text = `${HEADER}${kept.map(([key, value]) => `${key}: ${value}\n`).join('')}${lines}\n`;
  return {
    title: [lines, dropIn].filter(Boolean).join(' + ').replace(HEADER, '').replaceAll('\n', '; '),
    text,
    dropIns: dropIn ? [dropIn] : [],
    starts,
  };
});

const ALIGNED_FLAGS = [
  'cpu-manager-policy=static',
  'memory-manager-policy=Static',
  'topology-manager-policy=single-numa-node',
  'reserved-cpus=0',
  'system-reserved=memory=200Mi',
];
const zone = (memory: string) => `reserved-memory=0:memory=${memory}`;

/** Flags beside an aligned file, and whether a kubelet 1.34 starts with them. */
const OVER_THE_FILE: [flags: string[], starts: boolean][] = [
  [['max-pods=lots'], false],
  [['topology-manager-scope=pod'], true],
  [['topology_manager_scope=pod'], true],
  [['topology-manager-scope="pod"'], false],
  [['memory-manager=Static'], false],
  [['cpu-manager-policy=Static'], false],
  [['kube-reserved=memory=50Mi'], false],
  [['kube-reserved=memory=50Mi', zone('150Mi')], true],
  [['eviction-hard=nodefs.available<5%'], false],
  [['kube-reserved=memory=50Mi', 'kube-reserved=cpu=100m', zone('150Mi')], true],
  [['feature-gates=TopologyManager=true'], false],
];

/** The same with no file, as k3s starts its kubelet. Then no eviction threshold is added. */
const WITHOUT_A_FILE: [flags: string[], starts: boolean][] = [
  [[zone('200Mi')], true],
  [[zone('300Mi')], false],
];

export const FLAG_VERDICTS = [
  ...OVER_THE_FILE.map(([flags, starts]) => ({ text: KUBELET_VERDICTS[0]?.text, flags, starts })),
  ...WITHOUT_A_FILE.map(([flags, starts]) => ({
    text: undefined,
    flags: [...ALIGNED_FLAGS, ...flags],
    starts,
  })),
];
