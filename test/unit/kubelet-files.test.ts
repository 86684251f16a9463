import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toYaml } from '../../src/base/yaml.js';
import { validate } from '../../src/library/operations.js';
import type { ValidateReport } from '../../src/operations/validate.js';
import { tasd } from '../cluster/run.js';
import { complaint, scratch } from './files.js';
import { KUBELET_VERDICTS } from './kubelet-verdicts.js';

const { file, folder } = scratch();
const sample = (name: string) => `test/data/inputs/kubelet-${name}.yaml`;
const said = ({ errors, warnings }: ValidateReport) =>
  [...errors, ...warnings].map(({ message, hint }) => `${message} ${hint}`).join('\n');

test.each(KUBELET_VERDICTS)('agrees with the real kubelet on $title', async ({ text, dropIns, starts }) => {
  const report = await validate({ kubeletConfig: [text, ...dropIns].map((each) => file(each)) });
  expect([report.success, /would not start/.test(said(report))], said(report)).toEqual([starts, !starts]);
});

test.each<[string, number, RegExp]>([
  ['number-for-string', 3, /kubeReserved\.cpu is 2 \(.*:7\).*Put the value in quotes/],
  ['removed-gate', 3, /TopologyManager was removed/],
  ['misspelt-option', 3, /full-pcpu-only \(the nearest is full-pcpus-only\)/],
  ['appended-key', 0, /duplicate key "cpuManagerReconcilePeriod"\. The kubelet uses the last/],
  ['in-openshift', 0, /^PASSED>>:.*\n$/],
  ['in-configmap', 0, /^PASSED>>:.*\n$/],
  ['in-talos', 0, /the platform sets systemReserved itself/],
])('the sample %s exits %i', async (name, code, words) => {
  expect(await tasd(`validate --kubelet-config ${sample(name)}`)).toMatchObject({
    code,
    stdout: expect.stringMatching(words) as string,
  });
});

const fields = (policy: string) => ({
  cpuManagerPolicy: 'static',
  memoryManagerPolicy: 'Static',
  topologyManagerPolicy: policy,
  kubeReserved: { cpu: '1', memory: '700Mi' },
  systemReserved: { memory: '0' },
  evictionHard: { 'memory.available': '100Mi' },
  reservedMemory: [{ numaNode: 0, limits: { memory: '800Mi' } }],
});
const flags = (policy: string) => ({
  'cpu-manager-policy': 'static',
  'memory-manager-policy': 'Static',
  'topology-manager-policy': policy,
  'kube-reserved': 'cpu=1,memory=700Mi',
  'eviction-hard': 'memory.available<100Mi',
  'reserved-memory': '0:memory=500Mi;1:memory=300Mi',
});
const listed = (policy: string, dashes = '') =>
  Object.entries(flags(policy)).map((pair) => dashes + pair.join('='));
const patch = (policy: string) => toYaml({ kind: 'KubeletConfiguration', ...fields(policy) });

test.each<[string, (policy: string) => object]>([
  [
    'a KubeletConfig in a List',
    (policy) => ({
      kind: 'List',
      items: [{ kind: 'KubeletConfig', spec: { kubeletConfig: fields(policy) } }],
    }),
  ],
  [
    'a PerformanceProfile',
    (policy) => ({
      kind: 'PerformanceProfile',
      metadata: { annotations: { 'kubeletconfig.experimental': '{"topologyManagerScope":"pod"}' } },
      spec: { cpu: { reserved: '0-1' }, numa: { topologyPolicy: policy } },
    }),
  ],
  ["kubeadm's ConfigMap", (policy) => ({ kind: 'ConfigMap', data: { kubelet: patch(policy) } })],
  [
    "kubeadm's flags",
    (policy) => ({
      kind: 'JoinConfiguration',
      nodeRegistration: {
        kubeletExtraArgs: Object.entries(flags(policy)).map(([name, value]) => ({ name, value })),
      },
    }),
  ],
  ["kind's Cluster", (policy) => ({ kind: 'Cluster', kubeadmConfigPatches: [patch(policy)] })],
  [
    "kind's workers",
    (policy) => ({
      kind: 'Cluster',
      nodes: [
        { role: 'control-plane' },
        {
          role: 'worker',
          kubeadmConfigPatches: [
            toYaml({ kind: 'JoinConfiguration', nodeRegistration: { kubeletExtraArgs: flags(policy) } }),
          ],
        },
      ],
    }),
  ],
  ["EKS's config", (policy) => ({ kind: 'NodeConfig', spec: { kubelet: { config: fields(policy) } } })],
  [
    "EKS's flags over its config",
    (policy) => ({
      kind: 'NodeConfig',
      spec: { kubelet: { config: fields('none'), flags: listed(policy, '--') } },
    }),
  ],
  [
    "eksctl's node group",
    (policy) => ({ kind: 'ClusterConfig', nodeGroups: [{ kubeletExtraConfig: fields(policy) }] }),
  ],
  ["Talos' config", (policy) => ({ machine: { kubelet: { extraConfig: fields(policy) } } })],
  [
    "GKE's system config",
    (policy) => ({
      kubeletConfig: {
        cpuManagerPolicy: 'static',
        memoryManager: { policy: 'Static' },
        topologyManager: { policy },
      },
    }),
  ],
  ["k3s' kubelet-arg", (policy) => ({ 'kubelet-arg': listed(policy) })],
])('reads %s', async (_name, wrap) => {
  const good = await validate({ kubeletConfig: file(wrap('single-numa-node')) });
  expect([good.success, said(good)]).toEqual([true, '']);
  const { errors } = await validate({ kubeletConfig: file(wrap('restricted')) });
  expect(errors.map(({ detected }) => detected)).toEqual(['restricted']);
});

test.each<[object, string]>([
  [{ kind: 'KubeletConfig', spec: { kubeletConfig: { cpuManagerPolicy: 'static' } } }, 'systemReserved'],
  [{ 'kubelet-arg': ['system-reserved=cpu=1,memory=1Gi'] }, 'evictionHard'],
])("the fix for %j sets the platform's %s too, so that its sum holds", async (content, field) => {
  const { fixes } = await validate({ kubeletConfig: file(content) });
  expect(Object.keys(fixes[0]?.kubeletConfig ?? {})).toEqual(
    expect.arrayContaining([field, 'reservedMemory']),
  );
});

test("EKS's documents are merged, and its own share of a half-written reservation counts", async () => {
  const part = (kubelet: object) => JSON.stringify({ kind: 'NodeConfig', spec: { kubelet } });
  const config = { ...fields('none'), kubeReserved: { cpu: '1' } };
  const kubeletConfig = file(
    `${part({ config })}\n---\n${part({ flags: ['--topology-manager-policy=single-numa-node'] })}`,
  );
  expect(await validate({ kubeletConfig })).toMatchObject({
    success: true,
    checked: 1,
    warnings: [{ reason: 'PlatformShare' }],
  });
});

test("reads a folder's drop-ins in order, and no other file", async () => {
  mkdirSync(join(folder, 'conf.d'));
  const dropIn = (name: string, content: object) =>
    file(
      { apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration', ...content },
      `conf.d/${name}`,
    );
  dropIn('10-base.conf', fields('none'));
  dropIn('20-policy.conf', { topologyManagerPolicy: 'single-numa-node' });
  dropIn('30-ignored.yaml', { cpuManagerPolicy: 'none' });
  expect(await validate({ kubeletConfig: join(folder, 'conf.d') })).toMatchObject({
    success: true,
    checked: 1,
  });
});

test.each<[object | string, string]>([
  ['// mine\n{"kind":"KubeletConfiguration"}', 'a comment in the style of JavaScript'],
  [{ port: 80, name: 'web' }, 'holds no KubeletConfiguration'],
  [{ kind: 'ConfigMap', data: { other: 'a: b' } }, 'holds no KubeletConfiguration'],
  [{ machine: { type: 'worker' } }, 'holds no KubeletConfiguration'],
  [{ 'kubelet-arg': ['config=/etc/kubelet.yaml'] }, 'also reads /etc/kubelet.yaml'],
  [{ 'kubelet-arg': ['cpu-manager-polcy=static'] }, 'Did you mean "cpu-manager-policy"?'],
])('%j is not read as a default kubelet', async (content, words) => {
  expect(await complaint(validate({ kubeletConfig: file(content) }))).toContain(words);
});

test.each<[string, string, boolean]>([
  ['TopologyManager', '28', true],
  ['TopologyManager', '35', false],
  ['OfANewerKubelet', '35', true],
])('the gate %s on 1.%s passes: %s', async (gate, minor, success) => {
  const kubeletConfig = file({ ...fields('single-numa-node'), featureGates: { [gate]: true } });
  expect(
    await validate({ kubeletConfig, config: { cluster: { platform: `kubernetes:v1.${minor}` } } }),
  ).toMatchObject({ success });
});
