import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { onFleet } from '../../../src/index.js';
import { tasd } from '../../cluster/run.js';

const cwd = mkdtempSync(join(tmpdir(), 'tasd-offline-'));
afterAll(() => rmSync(cwd, { recursive: true }));
/** No kubeconfig is there to be read. */
const env = { KUBECONFIG: join(cwd, 'none') };
const HEAD = 'apiVersion: tasd/v1\nkind: ';
const FLEET = `${HEAD}Fleet
config: [base.yaml]
clusters:
  - { context: lab, config: [lab.yaml] }
  - { context: east, config: [east.yaml], wave: 2 }
`;

function write(lab: string, east: string): void {
  const files = { 'fleet.yaml': FLEET, 'base.yaml': `${HEAD}Config`, 'lab.yaml': lab, 'east.yaml': east };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
}

const GOOD = 'updater: { verbose: 3 }';
const LEFT_TO_CLUSTER = 'kubelet: { policySource: configz }\nscheduler: { replicas: -1 }';
const BAD_PATCH = 'rte: { patches: [{ target: { kind: DeamonSet }, merge: {} }] }';
const OVERLAP = 'pools: { a: { nodeSelector: { x: a } }, b: { nodeSelector: { x: a } } }';
const ON_FLEET = '--fleet fleet.yaml';

test.each<[string, string, string, number, RegExp]>([
  [ON_FLEET, GOOD, LEFT_TO_CLUSTER, 0, /\[east\] PASSED[^]*\[east\] .*Not checked: the cluster/],
  [ON_FLEET, 'updatr: {}', 'rte: { imag: x }', 2, /lab\.yaml:1.*updatr[^]*east\.yaml:1.*imag/],
  [ON_FLEET, BAD_PATCH, 'extra: [gone.yaml]', 2, /\[lab\] failed[^]*\[east\] failed/],
  [ON_FLEET, GOOD, OVERLAP, 3, /\[lab\] done.*\n\[east\] unfit/],
  [`${ON_FLEET} --wave 1`, GOOD, BAD_PATCH, 0, /\[lab\] done.*\n$/],
  [`${ON_FLEET} --wave 3`, GOOD, GOOD, 2, /no wave 3/],
  [`${ON_FLEET} --cluster est`, GOOD, GOOD, 2, /Did you mean "east"/],
  ['-f base.yaml -f lab.yaml', GOOD, GOOD, 0, /^PASSED>>: The config is valid/],
  ['-f base.yaml -f lab.yaml', BAD_PATCH, GOOD, 2, /Did you mean "DaemonSet"/],
  ['-f base.yaml -f lab.yaml', 'components: [rte, nfd]', GOOD, 3, /select the same nodes/],
  ['-f base.yaml --pool gpu', GOOD, GOOD, 2, /no pool/],
  ['', GOOD, GOOD, 2, /no config to check/],
  ['--reuse-config', GOOD, GOOD, 2, /need a cluster/],
  ['-f base.yaml --from base.yaml', GOOD, GOOD, 2, /Keep one/],
])('validate --offline %s, with %j and %j', async (flags, lab, east, code, text) => {
  write(lab, east);
  const outcome = await tasd(`validate --offline ${flags}`.trim(), { cwd, env });
  expect(outcome.stderr + outcome.stdout).toMatch(text);
  expect(outcome.code).toBe(code);
});

test('the library checks a part of a fleet, and refuses a misspelt choice that would widen the run', async () => {
  write(BAD_PATCH, GOOD);
  const options = { fleet: join(cwd, 'fleet.yaml'), offline: true, env };
  expect(await onFleet('validate', { ...options, waves: [2] })).toMatchObject({
    ok: true,
    clusters: [{ name: 'east' }],
  });
  await expect(onFleet('rollback', { fleet: options.fleet, env, revision: 1 })).rejects.toThrow(
    'belongs to one cluster',
  );
});
