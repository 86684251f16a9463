import fc from 'fast-check';
import { expect, test } from 'vitest';
import { overlay } from '../../../src/base/data.js';
import { validate } from '../../../src/index.js';
import { checkKubelet } from '../../../src/kubelet/rules.js';
import { tasd } from '../../cluster/run.js';
import { complaint, kubeletIn, scratch } from '../files.js';

const { file } = scratch();
const memory = (amount: string, numaNode = 0) => ({ numaNode, limits: { memory: amount } });
const GOOD = {
  kind: 'KubeletConfiguration',
  cpuManagerPolicy: 'static',
  memoryManagerPolicy: 'Static',
  topologyManagerPolicy: 'single-numa-node',
  reservedSystemCPUs: '0,16',
  kubeReserved: { memory: '500Mi' },
  systemReserved: { memory: '1Gi' },
  reservedMemory: [memory('1624Mi')],
};
const check = (config: object) => validate({ kubeletConfig: file(config) });

test("real kubelets' replies pass and fail, with no cluster", async () => {
  expect(await tasd('validate --kubelet-config test/data/configz-ready.json')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^PASSED>>:/) as unknown,
  });
  expect(await tasd('validate --kubelet-config test/data/configz-default.json')).toMatchObject({
    code: 3,
    stdout: expect.stringContaining('memory: 100Mi') as unknown,
  });
});

test.each<[string, object]>([
  ['the default eviction threshold', {}],
  [
    'CPU reserved by count',
    { reservedSystemCPUs: undefined, kubeReserved: { memory: '500Mi', cpu: '100m' } },
  ],
  ['memory spread over zones', { reservedMemory: [memory('1Gi'), memory('600Mi', 1)] }],
  [
    'an empty evictionHard, which loses the default',
    { evictionHard: {}, reservedMemory: [memory('1524Mi')] },
  ],
  [
    'merged eviction defaults',
    { evictionHard: { 'nodefs.available': '5%' }, mergeDefaultEvictionSettings: true },
  ],
  ['a threshold of 0%', { evictionHard: { 'memory.available': '0%' }, reservedMemory: [memory('1524Mi')] }],
])('%s passes', async (_name, change) => {
  expect(await check({ ...GOOD, ...change })).toMatchObject({ success: true, warnings: [] });
});

test.each<[string, object]>([
  ['CPU manager/policy', { cpuManagerPolicy: 'Static' }],
  ['memory manager/policy', { memoryManagerPolicy: 'static' }],
  ['topology manager/policy', { topologyManagerPolicy: 'single-numa' }],
  ['topology manager/scope', { topologyManagerScope: 'Pod' }],
  ['CPU manager/reconcile period', { cpuManagerReconcilePeriod: '10' }],
  ['configuration/CPU', { reservedSystemCPUs: undefined }],
  ['configuration/CPU', { reservedSystemCPUs: '3-1' }],
  ['configuration/CPU', { systemReservedCgroup: '/system.slice' }],
  ['configuration/memory', { reservedMemory: [memory('1702887425')] }],
  ['configuration/memory', { evictionHard: { 'nodefs.available': '5%' } }],
  ['configuration/memory', { evictionHard: { 'memory.available': '100Mi', 'nodefs.available': 'banana' } }],
  ['configuration/memory', { reservedMemory: [memory('1624Mi'), memory('0', 1)] }],
  ['configuration/memory', { reservedMemory: [memory('1Gi'), memory('600Mi')] }],
  [
    'configuration/memory',
    { reservedMemory: [{ numaNode: 0, limits: { memory: '1624Mi', 'hugepages-1Gi': '1Gi' } }] },
  ],
])('%s would stop the kubelet with %j', async (setting, change) => {
  const { errors } = await check({ ...GOOD, ...change });
  expect(
    errors.map((error) => [
      `${error.component}/${error.setting}`,
      error.expected.includes('would not start'),
    ]),
  ).toEqual([[setting, true]]);
});

test('a percentage is worked out in 32-bit floats, as the kubelet does', async () => {
  const severities = async (bytes: string) => {
    const config = await kubeletIn(
      file({
        ...GOOD,
        kubeReserved: {},
        systemReserved: {},
        evictionHard: { 'memory.available': '5%' },
        reservedMemory: [memory(bytes)],
      }),
    );
    return checkKubelet(config, '25273536512').map(({ severity }) => severity);
  };
  expect([await severities('1263676844'), await severities('1263676825')]).toEqual([['warning'], ['error']]);
});

test("without the node's size, the fix keeps the threshold that reservedMemory implies", async () => {
  const { fixes } = await check({
    ...GOOD,
    evictionHard: { 'memory.available': '5%' },
    reservedMemory: [memory('2724Mi')],
  });
  expect(fixes[0]?.kubeletConfig).toEqual({ evictionHard: { 'memory.available': '1200Mi' } });
});

test.each([
  ['k3s', /kind: KubeletConfiguration[^]*systemctl stop k3s-agent\n[^]*updater pod/],
  ['talos', /^(?![^]*systemctl)[^]*machine config[^]*updater pod/],
] as const)('the steps suit %s', async (distribution, pattern) => {
  const { fixes } = await validate({
    kubeletConfig: 'test/data/configz-default.json',
    config: { cluster: { distribution } },
  });
  expect(fixes[0]?.instructions.map(({ text, command = '' }) => `${text}: ${command}`).join('\n')).toMatch(
    pattern,
  );
});

test('any config passes once its fragment is pasted over it, or merged into it', async () => {
  const amounts = fc.record(
    { cpu: fc.constantFrom('0', '1', 'x'), memory: fc.constantFrom('1G', '333Ki', '1.5Gi', 'lots') },
    { requiredKeys: [] },
  );
  const config = fc.record(
    {
      cpuManagerPolicy: fc.constantFrom('none', 'static', 'Static'),
      memoryManagerPolicy: fc.constantFrom('None', 'Static'),
      reservedSystemCPUs: fc.constantFrom('0-1', 'a'),
      kubeReservedCgroup: fc.constant('/kube'),
      kubeReserved: amounts,
      systemReserved: amounts,
      mergeDefaultEvictionSettings: fc.boolean(),
      evictionHard: fc.record(
        {
          'memory.available': fc.constantFrom('5%', '100%', '1Gi', '?'),
          'nodefs.available': fc.constantFrom('5%', 'banana'),
        },
        { requiredKeys: [] },
      ),
      reservedMemory: fc.array(fc.constantFrom(memory('1Gi'), memory('100Mi', 1)), { maxLength: 2 }),
    },
    { requiredKeys: [] },
  );
  const property = fc.asyncProperty(config, async (before) => {
    before = { ...before, cpuManagerPolicy: before.cpuManagerPolicy ?? 'none' };
    const fragment = (await check(before)).fixes[0]?.kubeletConfig ?? {};
    for (const after of [{ ...before, ...fragment }, overlay(before, fragment)])
      expect((await check(after)).errors).toEqual([]);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('a misspelt key, or a file of another kind, is bad input', async () => {
  expect(await complaint(check({ cpuManagerPolcy: 'static' }))).toContain('Did you mean "cpuManagerPolicy"?');
  expect(await complaint(check({ kind: 'Pod' }))).toContain('holds no KubeletConfiguration');
});
