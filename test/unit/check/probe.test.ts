import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseReport, pinnedZone, policyProblem, whyFailed } from '../../../src/check/probe/checks.js';
import type { Pod } from '../../../src/kube/types.js';
import { readTopology } from '../../../src/numa/zones.js';
import { topology } from '../../e2e/objects.js';

const recorded = (name: string) =>
  JSON.parse(readFileSync(`test/data/probe/${name}-pod.json`, 'utf8')) as Pod;
const ZONES = new Map([
  ['0', '0-3,8-11'],
  ['1', '4-7,12-15'],
]);

test("reads a real probe's report, and a real refusal", () => {
  const report = parseReport(
    recorded('pinned').status?.containerStatuses?.[0]?.state?.terminated?.message ?? '',
  );
  expect(report && pinnedZone(report, 1)).toEqual({ zone: 'node-0' });
  expect(whyFailed(recorded('refused'))).toMatchObject({ check: 'admitted', outcome: 'misaligned' });
  expect(parseReport('sh: grep: not found')).toBeUndefined();
});

test.each<[cpus: string, memory: string, wanted: number, verdict: string]>([
  ['5', '1', 1, 'node-1'],
  ['1,9', '0', 2, 'node-0'],
  ['0-15', '0-1', 1, 'misaligned cpus'],
  ['3-4', '0', 2, 'misaligned cpus'],
  ['5', '0', 1, 'misaligned memory'],
  ['5', '0-1', 1, 'misaligned memory'],
  ['0-15', '0', 16, 'unproven cpus'],
])('CPUs %s and memory %s, for %i, are %s', (cpus, memory, wanted, verdict) => {
  const { zone, failed } = pinnedZone({ cpus, memory, online: '0-15', zones: ZONES }, wanted);
  expect(failed ? `${failed.outcome} ${failed.check}` : zone).toBe(verdict);
});

test.each<[string | undefined, string | undefined, string | undefined]>([
  ['single-numa-node', undefined, undefined],
  ['restricted', 'restricted', undefined],
  ['none', undefined, 'unproven'],
  ['none', 'single-numa-node', 'misaligned'],
])(
  'a probe that landed well under the published policy %s and the kubelet policy %s is %s',
  (published, own, outcome) => {
    expect(
      policyProblem({ cpus: '1', memory: '0', online: '0-15', zones: ZONES }, published, own)?.outcome,
    ).toBe(outcome);
  },
);

test('a refusal on a node whose zones are full proves nothing', () => {
  const resources = [{ name: 'cpu', capacity: 8, allocatable: 8, available: 0 }];
  const full = readTopology(topology('n', { zones: [{ name: 'node-0', type: 'Node', resources }] }));
  expect(whyFailed(recorded('refused'), full).outcome).toBe('unproven');
});
