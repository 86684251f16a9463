import yaml from 'js-yaml';
import { expect, test } from 'vitest';
import type { Distribution } from '../../../src/kubelet/distribution.js';
import { configText } from '../../../src/prepare/init/config-text.js';
import { propose } from '../../../src/prepare/init/proposal.js';
import type { ConfigInput } from '../../../src/stack/config/config.js';
import { parsePlatform } from '../../../src/stack/platform/detect.js';
import { clusterOf, type NodeGroup } from '../nodes.js';
import { settingsOf } from '../updaters.js';

type Groups = Record<string, NodeGroup>;

function initOn(groups: Groups, platform = 'kubernetes:v1.34', distribution: Distribution = 'kubeadm') {
  const { nodes, kubelets } = clusterOf(groups);
  const proposal = propose(nodes, kubelets, { platform: parsePlatform(platform), distribution });
  const text = configText(proposal);
  const { apiVersion, kind, ...settings } = yaml.load(text) as ConfigInput;
  // It must be a valid config, whatever it says.
  settingsOf({ apiVersion, kind, ...settings });
  return { proposal, text, settings };
}

const WEB = { count: 2, policy: 'none' };
const NONE = { updater: 'none' };
const RESTRICTED = { kubelet: { topologyManagerPolicy: 'restricted' } };
const DPDK = [{ key: 'dedicated', value: 'dpdk', effect: 'NoSchedule' }];
const CONTROL_PLANE = {
  policy: 'none',
  labels: { 'node-role.kubernetes.io/control-plane': '' },
  taints: ['node-role.kubernetes.io/control-plane'],
};
const ARM = { 'kubernetes.io/arch': 'arm64' };
const TYPE = 'node.kubernetes.io/instance-type';
const KARPENTER = 'karpenter.sh/nodepool';
const role = (...names: string[]) =>
  Object.fromEntries(names.map((name) => [`node-role.kubernetes.io/${name}`, '']));

test.each<[string, Groups, object]>([
  [
    'EKS with Karpenter',
    {
      web: { ...WEB, labels: { 'eks.amazonaws.com/nodegroup': 'general', [TYPE]: 'm7' } },
      gpu: {
        count: 3,
        policy: 'restricted',
        labels: { [KARPENTER]: 'gpu', [TYPE]: 'p5' },
        taints: ['nvidia.com/gpu', 'karpenter.sh/disrupted'],
      },
      dpdk: { labels: { [KARPENTER]: 'dpdk', [TYPE]: 'c7' }, taints: ['dedicated=dpdk'] },
      cpu: { labels: { 'eks.amazonaws.com/nodegroup': 'Big_CPU', [TYPE]: 'c7' } },
    },
    {
      pools: {
        gpu: { nodeSelector: { [KARPENTER]: 'gpu' }, ...RESTRICTED },
        dpdk: { nodeSelector: { [KARPENTER]: 'dpdk' }, tolerations: DPDK },
        'big-cpu': { nodeSelector: { 'eks.amazonaws.com/nodegroup': 'Big_CPU' } },
        rest: NONE,
      },
    },
  ],
  [
    'GKE',
    {
      web: { ...WEB, labels: { 'cloud.google.com/gke-nodepool': 'default-pool' } },
      arm: {
        labels: { 'cloud.google.com/gke-nodepool': 'rest', ...ARM },
        taints: ['kubernetes.io/arch=arm64', 'cloud.google.com/gke-spot=true'],
      },
    },
    {
      pools: {
        'rest-2': {
          nodeSelector: { 'cloud.google.com/gke-nodepool': 'rest' },
          updater: 'NFD',
          tolerations: [{ key: 'kubernetes.io/arch', value: 'arm64', effect: 'NoSchedule' }],
        },
        rest: NONE,
      },
    },
  ],
  [
    'AKS, where every node has a taint',
    {
      system: {
        ...WEB,
        labels: { agentpool: 'system', 'kubernetes.azure.com/agentpool': 'system' },
        taints: ['CriticalAddonsOnly=true'],
      },
      gpu: { labels: { agentpool: '123', 'kubernetes.azure.com/agentpool': '123' }, taints: ['sku=gpu'] },
      windows: { policy: 'silent', labels: { 'kubernetes.io/os': 'windows' } },
    },
    {
      pools: { 123: { nodeSelector: { 'kubernetes.azure.com/agentpool': '123' } }, rest: NONE },
      scheduler: { tolerations: [{ key: 'CriticalAddonsOnly', value: 'true', effect: 'NoSchedule' }] },
    },
  ],
  [
    'OpenShift',
    {
      master: CONTROL_PLANE,
      web: { ...WEB, labels: role('worker') },
      cnf: { count: 2, labels: role('worker', 'worker-cnf') },
    },
    { pools: { 'worker-cnf': { nodeSelector: role('worker-cnf') }, rest: NONE } },
  ],
  ['kind', { master: CONTROL_PLANE, web: WEB }, {}],
  [
    'a lone control-plane node',
    { master: CONTROL_PLANE },
    {
      updater: {
        tolerations: [
          { key: 'node-role.kubernetes.io/control-plane', operator: 'Exists', effect: 'NoSchedule' },
        ],
      },
    },
  ],
  ['a uniform cluster', { a: { labels: { [KARPENTER]: 'a' } }, b: { labels: { [KARPENTER]: 'b' } } }, {}],
  [
    'a uniform cluster with a taint',
    { a: { policy: 'restricted' }, b: { policy: 'restricted', taints: ['dedicated=dpdk'] } },
    { updater: { tolerations: DPDK }, ...RESTRICTED },
  ],
  [
    'a cluster in which no kubelet aligns',
    { web: WEB, dpdk: { policy: 'none', taints: ['dedicated=dpdk'] } },
    { updater: { tolerations: DPDK } },
  ],
  ['arm64 alone', { arm: { labels: ARM } }, { updater: { type: 'NFD' } }],
  [
    'two architectures',
    { a: {}, arm: { labels: ARM } },
    { pools: { arm64: { nodeSelector: ARM, updater: 'NFD' }, rest: {} } },
  ],
  [
    'two policies',
    {
      a: { count: 2, labels: { [KARPENTER]: 'a' } },
      b: { policy: 'restricted', labels: { [KARPENTER]: 'b' } },
    },
    { pools: { b: { nodeSelector: { [KARPENTER]: 'b' }, ...RESTRICTED }, rest: {} } },
  ],
  [
    "kubeadm with a label of the user's",
    {
      web: { ...WEB, labels: { [TYPE]: 's' } },
      a: { labels: { numa: 'true', [TYPE]: 'l' } },
      b: { labels: { numa: 'true', [TYPE]: 'xl' } },
    },
    { pools: { numa: { nodeSelector: { numa: 'true' } }, rest: NONE } },
  ],
  [
    'a label on the web nodes alone',
    { web: { ...WEB, labels: { tier: 'web' } }, a: {} },
    { pools: { web: { nodeSelector: { tier: 'web' }, ...NONE }, rest: {} } },
  ],
  [
    'a pool in which only one type of node aligns',
    {
      web: { ...WEB, labels: { [KARPENTER]: 'all', [TYPE]: 's' } },
      a: { labels: { [KARPENTER]: 'all', [TYPE]: 'c7.metal' } },
    },
    { pools: { 'c7-metal': { nodeSelector: { [TYPE]: 'c7.metal' } }, rest: NONE } },
  ],
  [
    'a silent kubelet in a pool',
    {
      web: WEB,
      a: { labels: { [KARPENTER]: 'a' } },
      silent: { policy: 'silent', labels: { [KARPENTER]: 'a' }, taints: ['x'] },
    },
    { pools: { a: { nodeSelector: { [KARPENTER]: 'a' } }, rest: NONE } },
  ],
  [
    'an old kubelet',
    { a: {}, old: { version: 'v1.32.1' } },
    { kubelet: { topologyManagerPolicy: 'single-numa-node', topologyManagerScope: 'container' } },
  ],
  [
    '5,000 nodes',
    { a: { count: 5000 } },
    { updater: { syncPeriod: '10s' }, rte: { refreshNodeResources: false } },
  ],
  [
    'a silent kubelet on another architecture',
    { a: {}, arm: { policy: 'silent', labels: ARM } },
    { pools: { arm64: { nodeSelector: ARM, updater: 'NFD' }, rest: {} } },
  ],
  ['200 nodes', { a: { count: 200 } }, { updater: { syncPeriod: '2s' } }],
  [
    '5,000 nodes of which few align',
    { web: { ...WEB, count: 4990 }, a: { count: 10, labels: { [KARPENTER]: 'a' } } },
    { pools: { a: { nodeSelector: { [KARPENTER]: 'a' } }, rest: NONE } },
  ],
])('the config for %s', (_title, groups, expected) => {
  const { settings, text } = initOn(groups);
  expect(settings).toEqual(expected);
  expect(text.includes('#'), 'each choice has a comment').toBe(Object.keys(expected).length > 0);
});

test('before 1.33, RTE is told of a scope that it cannot ask for', () => {
  const groups = {
    a: { count: 2, labels: { tier: 'a' } },
    b: { policy: 'single-numa-node/pod', labels: { tier: 'b' } },
  };
  const kubelet = { topologyManagerPolicy: 'single-numa-node', topologyManagerScope: 'pod' };
  expect(initOn(groups, 'kubernetes:v1.32', 'eks').settings).toEqual({
    cluster: { distribution: 'eks' },
    pools: { b: { nodeSelector: { tier: 'b' }, kubelet }, rest: {} },
  });
  expect(initOn(groups, 'kubernetes:v1.32').settings).toEqual({});
});

test('nodes that only a zone or a label of their own tells apart get a new label, and are not named', () => {
  const at = (zone: string, id: string) => ({ 'topology.kubernetes.io/zone': zone, 'example.com/id': id });
  const groups = {
    web: { policy: 'none', labels: at('z1', '1') },
    a: { labels: at('z2', '2') },
    b: { labels: at('z2', '3') },
  };
  const { settings, proposal, text } = initOn(groups);
  expect(settings).toEqual({
    pools: { 'single-numa-node': { nodeSelector: { 'tasd/pool': 'single-numa-node' } }, rest: NONE },
  });
  expect(proposal.pools[0]?.unlabelled).toEqual(['a-0', 'b-0']);
  expect(text).not.toMatch(/a-0|b-0/);
});

test('a kubelet that could not be read is not counted among those that do not align', () => {
  const { text, proposal } = initOn({
    web: WEB,
    gpu: { labels: { [KARPENTER]: 'gpu' } },
    dpdk: { policy: 'silent', labels: { [KARPENTER]: 'dpdk' } },
  });
  expect(proposal.pools.at(-1)).toMatchObject({ name: 'rest', nodes: 3, unread: 1 });
  expect(text).toContain('# The kubelets of 2 nodes do not align');
  expect(text).toContain('# Not checked: the kubelet of 1 node in the pool rest');
});

test('a pool that is half replaced is not told apart by how its nodes are paid for, and the config says so', () => {
  const gpu = (type: string) => ({ [KARPENTER]: 'gpu', 'karpenter.sh/capacity-type': type });
  const { settings, text } = initOn({
    old: { policy: 'none', labels: gpu('on-demand') },
    fresh: { count: 2, labels: gpu('spot') },
  });
  expect(JSON.stringify(settings)).not.toContain('capacity-type');
  expect(text).toContain(`# The kubelets of ${KARPENTER}=gpu differ.`);
});

test.each<Record<string, string>>([
  { 'eks.amazonaws.com/compute-type': 'fargate' },
  { type: 'virtual-kubelet' },
])('a node with the label %o is no machine, and counts for nothing', (labels) => {
  const { proposal } = initOn({ a: {}, virtual: { policy: 'silent', labels, taints: ['provider'] } });
  expect(proposal.pools).toMatchObject([{ name: '', nodes: 1, unread: 0 }]);
});

test.each<[Distribution, string, boolean]>([
  ['k0s', 'kubernetes:v1.34', true],
  ['gke', 'kubernetes:v1.34', true],
  ['eks', 'kubernetes:v1.34', false],
  ['eks', 'kubernetes:v1.32', true],
  ['kubeadm', 'kubernetes:v1.32', false],
])('%s with %s is named in the config: %s', (distribution, platform, isNamed) => {
  expect(initOn({ a: {} }, platform, distribution).settings).toEqual(
    isNamed ? { cluster: { distribution } } : {},
  );
});
