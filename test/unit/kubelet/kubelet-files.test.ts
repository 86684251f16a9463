import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toYaml } from '../../../src/base/yaml.js';
import { validate } from '../../../src/index.js';
import type { ValidateReport } from '../../../src/prepare/validate.js';
import { tasd } from '../../cluster/run.js';
import { complaint, scratch } from '../files.js';
import { FAULTY_FILES, mend } from './kubelet-fixes.js';
import { FLAG_VERDICTS, KUBELET_VERDICTS } from './kubelet-verdicts.js';

const { file, folder } = scratch();
const said = ({ errors, warnings }: ValidateReport) =>
  [...errors, ...warnings].map(({ message, hint }) => `${message} ${hint}`).join('\n');

test.each(KUBELET_VERDICTS)('agrees with the real kubelet on $title', async ({ text, dropIns, starts }) => {
  const report = await validate({ kubeletConfig: [text, ...dropIns].map((each) => file(each)) });
  expect([report.success, /would not start/.test(said(report))], said(report)).toEqual([starts, !starts]);
});

test.each(FLAG_VERDICTS)('agrees with the real kubelet on $flags', async ({ text, flags, starts }) => {
  const kubeletExtraArgs = flags.map((flag) => flag.split(/=(.*)/)).map(([name, value]) => ({ name, value }));
  const joining = toYaml({ kind: 'JoinConfiguration', nodeRegistration: { kubeletExtraArgs } });
  const report = await validate({
    kubeletConfig: file(text ? `${text}---\n${joining}` : { 'kubelet-arg': flags }),
  });
  expect([report.success, /would not start/.test(said(report))], said(report)).toEqual([starts, !starts]);
});

test.each(FAULTY_FILES)('the fix for $title makes it pass', async (faulty) => {
  const report = await validate({ kubeletConfig: (await mend(faulty, file)).mended });
  expect(report.success, said(report)).toBe(true);
});

const PASSED = /^PASSED>>:.*\n$/;

test.each<[string, number, RegExp]>([
  ['number-for-string.yaml', 3, /kubeReserved\.cpu is 2 \(.*:7\).*Put the value in quotes/],
  ['removed-gate.yaml', 3, /TopologyManager was removed/],
  ['misspelt-option.yaml', 3, /full-pcpu-only \(the nearest is full-pcpus-only\)/],
  ['appended-key.yaml', 0, /duplicate key "cpuManagerReconcilePeriod"\. The kubelet uses the last/],
  ['in-openshift.yaml', 0, PASSED],
  ['in-configmap.yaml', 0, PASSED],
  ['in-talos.yaml', 3, /expected reservedMemory of 1184Mi/],
  ['quoted-flag.yaml', 3, /the quotes in .* reach it/],
  ['unknown-flag.yaml', 3, /no flag memory-manager .*Did you mean "memory-manager-policy"/],
  ['profile-for-dra.yaml', 3, /turns the CPU, memory and topology managers off/],
  ['flag-beats-fix.yaml', 3, /^(?![^]*config\.yaml)[^]*in nodeRegistration.kubeletExtraArgs/],
  ['aks-pool.yaml', 3, /^(?![^]*(would not start|100Mi)).*AKS .* adds reservations/],
  ['sum-unchecked.yaml', 3, /expected reservedMemory of 484Mi/],
  ['ignored-field.yaml', 0, /no field systemCpus .* ignores it/],
  ['in-karpenter.yaml', 0, PASSED],
  ['eks-reserved-cpus.yaml', 3, /EKS sets both reserved cgroups/],
  ['eks-partial-eviction.yaml', 0, PASSED],
  ['k3s-drop-ins', 0, PASSED],
  ['profile-own-memory.yaml', 0, /^PASSED/],
  ['kind-worker-patch.yaml', 3, /this patch has no effect/],
  ['talos-no-cpu.yaml', 3, /found no reserved CPU/],
  ['talos-document.yaml', 0, PASSED],
  ['openshift-refused.yaml', 3, /refuses autoSizingReserved[^]*refuses .* featureGates/],
  ['gate-gone-in-1.36.yaml -P kubernetes:v1.36', 3, /MemoryManager was removed/],
])('the sample %s exits %i', async (name, code, words) => {
  expect(await tasd(`validate --kubelet-config test/data/inputs/kubelet-${name}`)).toMatchObject({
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
      metadata: {
        annotations: {
          'kubeletconfig.experimental': '{"cpuManagerPolicyOptions":{"full-pcpus-only":"false"}}',
        },
      },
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

test('a sum that the platform hides does not pass, and no number is prescribed', async () => {
  const kubeletConfig = file({
    kind: 'KubeletConfig',
    spec: { kubeletConfig: { cpuManagerPolicy: 'static' } },
  });
  const report = await validate({ kubeletConfig });
  expect(report).toMatchObject({ success: false, fixes: [] });
  expect(said(report)).toMatch(/^(?![^]*\dMi)[^]*Set memory in systemReserved/);
});

test("EKS's documents are merged, and its own share of a half-written reservation counts", async () => {
  const part = (kubelet: object) => JSON.stringify({ kind: 'NodeConfig', spec: { kubelet } });
  const config = { ...fields('none'), kubeReserved: { cpu: '1' } };
  const kubeletConfig = file(
    `${part({ config })}\n---\n${part({ flags: ['--topology-manager-policy=single-numa-node'] })}`,
  );
  expect(await validate({ kubeletConfig })).toMatchObject({
    success: false,
    checked: 1,
    errors: [{ reason: 'PlatformShare' }],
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
  const main = file({ apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration' });
  expect(await validate({ kubeletConfig: [main, join(folder, 'conf.d')] })).toMatchObject({
    success: true,
    checked: 1,
  });
});

const THRESHOLD = { evictionHard: { 'memory.available': '100Mi' } };
const RESERVED = { kubeReserved: { memory: '0' }, systemReserved: { memory: '0' } };

test.each<[string, object, string[]]>([
  ['nothing', {}, ['PlatformShare']],
  ['the threshold', THRESHOLD, ['PlatformShare']],
  ['the reservations', RESERVED, ['PlatformShare']],
  ['one reservation', { kubeReserved: { memory: '1Gi' }, ...THRESHOLD }, ['PlatformShare']],
  ['every part', { ...RESERVED, ...THRESHOLD }, []],
])('drop-ins without a main file set %s of the sum', async (name, parts, reasons) => {
  mkdirSync(join(folder, name));
  const settings = {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    cpuManagerPolicy: 'static',
    cpuManagerReconcilePeriod: '5s',
    reservedSystemCPUs: '0',
    memoryManagerPolicy: 'Static',
    reservedMemory: [{ numaNode: 0, limits: { memory: '100Mi' } }],
    topologyManagerPolicy: 'single-numa-node',
  };
  file({ ...settings, ...parts }, `${name}/numa.conf`);
  const { errors } = await validate({ kubeletConfig: join(folder, name) });
  expect(errors.map(({ reason }) => reason)).toEqual(reasons);
});

test.each<[object | string, string]>([
  ['// mine\n{"kind":"KubeletConfiguration"}', 'a comment in the style of JavaScript'],
  [{ port: 80, name: 'web' }, 'holds no KubeletConfiguration'],
  [{ kind: 'ConfigMap', data: { other: 'a: b' } }, 'holds no KubeletConfiguration'],
  [{ machine: { type: 'worker' } }, 'holds no KubeletConfiguration'],
  [{ 'kubelet-arg': ['config=/etc/kubelet.yaml'] }, 'also reads /etc/kubelet.yaml'],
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
