import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { JOB } from '../../../src/kube/kinds.js';
import { eventually } from '../../cluster/processes.js';
import { ROOT } from '../../cluster/run.js';
import { changes, EXPIRY, Harness, SCHEDULER } from '../harness.js';
import { definition, object, pod, podSpec } from '../objects.js';

const h = new Harness({ workers: 1, keepApi: false });

const extra = (name: string) => `${ROOT}test/data/inputs/extra-${name}.yaml`;
const deploy = (name: string, flags = '') => `deploy api --extra ${extra(name)} ${flags}`;
const field = (target: string, path: string) => h.kubectl(`get ${target} -o jsonpath={${path}}`);

async function expectSettled(args: string): Promise<void> {
  expect(changes(await h.json(0, args))).toEqual([]);
}

test.each([
  ['old-booleans', 'daemonset/irq-tuner', '.spec.template.spec.hostPID', 'true'],
  ['empty-value', 'configmap/zone-notes', '.metadata.labels.release', ''],
  ['repeated-key', 'deployment/zone-viewer', '.spec.template.metadata.labels.app', 'zone-viewer'],
  ['pod-needs-sibling', 'pod/zone-probe', '.spec.serviceAccountName', 'zone-probe'],
  ['aggregated-role', 'clusterrole/numa-observers', '.rules[0].resources[0]', 'nodes'],
])('%s deploys, and a rerun changes nothing', async (name, target, path, value) => {
  await h.ok(deploy(name, '--dry-run'));
  const { warnings } = await h.json(0, deploy(name));
  expect(warnings.some((each) => each.includes('duplicate key "app"'))).toBe(name === 'repeated-key');
  await expect.poll(() => field(target, path)).toBe(value);
  await expectSettled(deploy(name));
});

test('a 64-bit integer keeps every digit through a diff, the history and a rollback', async () => {
  const mask = () => field('coremasks.example.com/isolated', '.spec.mask');
  await h.ok(deploy('big-integer'));
  await expectSettled('deploy api --reuse-config');
  const next = h.file(readFileSync(extra('big-integer'), 'utf8').replace('FFF}', 'FFE}'));
  expect((await h.exits(3, `diff api --extra ${next}`)).stdout).toMatch(
    /- {2}mask: \d+846975\n\+ {2}mask: \d+846974/,
  );
  await h.ok(`deploy api --extra ${next}`);
  expect(await mask()).toBe('1152921504606846974');
  await h.ok('rollback');
  expect(await mask()).toBe('1152921504606846975');
  expect((await h.ok('config get -o json')).stdout).toContain('"mask": 1152921504606846975');
});

test('a token Secret is made only once its ServiceAccount is there', async () => {
  const relay = await h.relay();
  const made = new Set<string>();
  const early: string[] = [];
  relay.handle = async (exchange) => {
    const [, kind, name = ''] = /default\/(secrets|serviceaccounts)\/([a-z]+)/.exec(exchange.path) ?? [];
    if (exchange.writes && kind === 'secrets' && !made.has(name)) early.push(name);
    if (exchange.writes && kind === 'serviceaccounts') await setTimeout(100).then(() => made.add(name));
    await exchange.forward();
  };
  await h.ok(deploy('token-secret'), relay.via);
  expect([early, made.size]).toEqual([[], 6]);
});

test('a Pod may name a PriorityClass and a RuntimeClass of the same run, and a missing one is named', async () => {
  const user = pod('default/user', podSpec({}, { priorityClassName: 'fast', runtimeClassName: 'sandbox' }));
  const { errors } = await h.json(1, `deploy api --extra ${h.file(user)}`);
  expect(errors[0]?.hint).toContain('give it as an extra');
  const classes = [
    object('scheduling.k8s.io/v1', 'PriorityClass', 'fast', { value: 5 }),
    object('node.k8s.io/v1', 'RuntimeClass', 'sandbox', { handler: 'sandbox' }),
  ];
  // Admission reads priority classes from a cache, whose lag the relay makes certain.
  const relay = await h.relay();
  let lags = 2;
  const message = 'pods "user" is forbidden: no PriorityClass with name fast was found';
  relay.handle = (exchange) =>
    exchange.writes && exchange.path.includes('/pods') && lags-- > 0
      ? exchange.answer(403, { kind: 'Status', reason: 'Forbidden', message })
      : exchange.forward();
  await h.ok(`deploy api --extra ${h.file(user, ...classes)}`, relay.via);
  expect(lags).toBeLessThan(0);
  expect(await field('pod/user', '.spec.priority')).toBe('5');
});

test('a CRD and its object change in one run, and back in a rollback', async () => {
  await h.ok(deploy('crd-field-1'));
  expect((await h.exits(3, `diff api --extra ${extra('crd-field-2')}`)).stdout).toContain('+  zone: 1');
  await h.ok(deploy('crd-field-2'));
  expect(await field('pinsets.example.com/fast', '.spec.zone')).toBe('1');
  await h.ok('rollback');
  await expectSettled(deploy('crd-field-1'));
});

test('an object is the same in every version of its kind, and an undo restores it', async () => {
  const state = () =>
    h.kubectl('get pagepools.v1alpha1.example.com/large -o jsonpath={.metadata.uid}/{.spec.pages}');
  await h.ok(deploy('crd-version-1'));
  const before = await state();
  const { stdout, stderr } = await h.exits(1, deploy('crd-version-2', `--atomic -T ${EXPIRY}`));
  expect(stdout + stderr).not.toMatch(/(created|deleted).*PagePool|PagePool.*(created|deleted)/);
  expect(await state(), stdout + stderr).toBe(before);
  await expectSettled(deploy('crd-version-1'));
  await h.ok(deploy('crd-version-2'));
  await h.ok(deploy('crd-version-1'));
  expect(await state()).toBe(before);
  await h.ok('remove api --wait');
  await h.expectOnly([]);
});

test('a rollback keeps the version in which a CRD has stored objects', async () => {
  const text = readFileSync(extra('crd-version-2'), 'utf8').split('---').slice(0, 2).join('---');
  await h.ok(deploy('crd-version-1'));
  await h.ok(
    `deploy api --extra ${h.file(text.replace(/storage: (true|false)/g, (_all, old) => `storage: ${old === 'false'}`))}`,
  );
  await h.ok('rollback');
  expect(await field('pagepools.v1alpha1.example.com/large', '.spec.pages')).toBe('16');
  await expectSettled(deploy('crd-version-1'));
});

test('a Service that is no longer headless must be recreated', async () => {
  const service = (clusterIP?: string) =>
    `deploy api --extra ${h.file(object('v1', 'Service', 'default/db', { spec: { clusterIP, ports: [{ port: 80 }] } }))}`;
  await h.ok(service('None'));
  expect((await h.json(1, service())).errors).toMatchObject([{ reason: 'ImmutableField' }]);
  await h.ok(`${service()} --recreate`);
  expect(await field('service/db', '.spec.clusterIP')).toMatch(/^\d/);
});

describe('a changed strategy', () => {
  test('is applied in place, and rolled back', async () => {
    const strategy = () => field('deployment/zone-cache', '.spec.strategy.type');
    await h.ok(deploy('strategy-1'));
    await h.ok(deploy('strategy-2'));
    expect([await strategy(), await field('deployment/zone-cache', '.metadata.generation')]).toEqual([
      'Recreate',
      '2',
    ]);
    await expectSettled(deploy('strategy-2'));
    await h.ok('rollback');
    expect(await strategy()).toBe('RollingUpdate');
  });

  test("is applied to tasd's own scheduler by a patch", async () => {
    const patches = [{ target: { kind: 'Deployment' }, merge: { spec: { strategy: { type: 'Recreate' } } } }];
    await h.ok('deploy scheduler');
    await h.ok(`deploy scheduler -f ${h.config({ scheduler: { patches } })}`);
    expect((await h.get(SCHEDULER)).spec).toMatchObject({ strategy: { type: 'Recreate' } });
  });
});

test('every immutable field is refused as such, and recreated with --recreate', async () => {
  const crd = definition('tasd.test', 'Pin', 'pins');
  const rule = { rule: 'self == oldSelf', message: 'choose once' };
  const properties = { cpu: { type: 'integer', 'x-kubernetes-validations': [rule] } };
  const versions = [
    { name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object', properties } } },
  ];
  const others = (value: number) =>
    h.file(
      object('scheduling.k8s.io/v1', 'PriorityClass', 'fast', { value }),
      { ...crd, spec: { ...(crd.spec as object), versions } },
      object('tasd.test/v1', 'Pin', 'one', { cpu: value }),
    );
  await h.ok(deploy('immutable-1', `--extra ${others(1)}`));
  const next = deploy('immutable-2', `--extra ${others(2)}`);
  expect((await h.json(1, next)).errors.map(({ reason }) => reason)).toEqual(Array(3).fill('ImmutableField'));
  await h.ok(`${next} --recreate`);
  await expectSettled(next);
});

test.each(['remove api --wait', 'remove api', 'deploy api --reset-config'])(
  '"%s" deletes a custom resource while its operator still runs',
  async (args) => {
    await h.ok(deploy('operator', '--wait'));
    await h.kubectl([
      'patch',
      'linkpolicys.example.com/uplink',
      '--type=merge',
      '-p',
      '{"metadata":{"finalizers":["example.com/links"]}}',
    ]);
    const running = h.tasd(args);
    await expect
      .poll(() => field('linkpolicys.example.com/uplink', '.metadata.deletionTimestamp'))
      .not.toBe('');
    expect(await field('deployment/link-operator', '.metadata.deletionTimestamp')).toBe('');
    await h.kubectl([
      'patch',
      'linkpolicys.example.com/uplink',
      '--type=merge',
      '-p',
      '{"metadata":{"finalizers":null}}',
    ]);
    expect((await running).code).toBe(0);
  },
);

describe('a Job', () => {
  const gone = () => eventually(async () => (await h.names(JOB, 'default')).length === 0);

  test('that its TTL deleted is done, and runs again only once it changes', async () => {
    h.nodes.fate = () => ({ status: { phase: 'Succeeded' } });
    await h.ok(deploy('job-with-ttl', '--wait'));
    await gone();
    expect((await h.tasd('status')).stdout).not.toContain('Job');
    expect((await h.ok('render --reuse-config')).stdout).not.toContain('kind: Job');
    await expectSettled(deploy('job-with-ttl', '--wait'));
    const next = h.file(
      readFileSync(extra('job-with-ttl'), 'utf8').replace('label-nodes:1', 'label-nodes:2'),
    );
    expect(changes(await h.json(0, `deploy api --wait --extra ${next}`))).toEqual([
      'created Job label-nodes',
    ]);
  });

  test('that failed before its TTL deleted it is run again', async () => {
    const text = readFileSync(extra('job-with-ttl'), 'utf8').replace('  ttl', '  backoffLimit: 0\n  ttl');
    const args = `deploy api --wait --extra ${h.file(text)}`;
    h.nodes.fate = () => ({ status: { phase: 'Failed' } });
    expect((await h.exits(1, args)).stderr).toContain('backoff limit');
    await gone();
    h.nodes.fate = () => ({ status: { phase: 'Succeeded' } });
    expect(changes(await h.json(0, args))).toEqual(['created Job label-nodes']);
  });

  test('whose pods are refused fails early, with the cause', async () => {
    const { errors } = await h.json(1, `deploy scheduler --wait -T 20s --extra ${extra('job-refused')}`);
    expect(errors).toMatchObject([{ reason: 'PodSecurity' }]);
  });
});

test('what is marked to keep outlasts a removal', async () => {
  await h.ok(deploy('keep'));
  expect(changes(await h.json(0, 'remove api'))).toContain('kept PersistentVolumeClaim zone-history');
});
