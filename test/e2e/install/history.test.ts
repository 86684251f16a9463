import yaml from 'js-yaml';
import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { VERSION } from '../../../src/base/version.js';
import { deploy, getConfig, history, rollback } from '../../../src/index.js';
import type { HistoryReport } from '../../../src/install/history.js';
import { pack, readPart, writeChunks } from '../../../src/install/revisions/chunks.js';
import type { Part } from '../../../src/install/revisions/format.js';
import { readHistory } from '../../../src/install/revisions/store.js';
import { CONFIG_MAP, SECRET } from '../../../src/kube/kinds.js';
import { type Ref, refOf } from '../../../src/kube/objects.js';
import type { ConfigMap, Workload } from '../../../src/kube/types.js';
import { eventually } from '../../cluster/processes.js';
import { flushNamespaces } from '../../cluster/reset.js';
import { actions, changes, Harness, NFD, RTE, RTE_NAMESPACE, SCHEDULER } from '../harness.js';
import { configMap, object, podSpec, recordedFailure, workload } from '../objects.js';

const h = new Harness({ workers: 2 });
const INDEX = refOf({ ...CONFIG_MAP, namespace: 'kube-system', name: 'tasd-history' });
const LOGIN = refOf({ ...SECRET, namespace: RTE_NAMESPACE, name: 'login' });
const login = (password: string) => object('v1', 'Secret', 'login', { stringData: { password } });
const revisions = async () => (await h.json<HistoryReport>(0, 'history')).revisions;
const stored = async () =>
  [...(await h.names(CONFIG_MAP, 'kube-system')), ...(await h.names(SECRET, 'kube-system'))].filter((name) =>
    name.startsWith('tasd-revision'),
  );
const containerOf = async (ref: Ref) => (await h.get<Workload>(ref)).spec.template.spec.containers[0];

test('each change is a revision with its user and outcome, and only so many are kept', async () => {
  // The harness leaves the API as an earlier tasd would: installed, with no revision.
  await h.ok('deploy api');
  await h.delete(INDEX);
  expect((await h.json(0, 'history')).warnings).toEqual([
    expect.stringContaining('No revision is recorded for api'),
  ]);
  for (const command of ['config get', 'rollback', 'diff --reuse-config'])
    expect((await h.json(1, command)).errors).toMatchObject([{ reason: 'NoHistory' }]);

  await h.ok('deploy rte --wait');
  const relay = await h.relay();
  await h.ok('deploy rte --wait', relay.via);
  expect(relay.writes).toEqual([]);
  h.nodes.fate = ({ spec }) =>
    spec?.containers[0]?.args?.includes('-v=9') ? recordedFailure('crash-loop') : 'run';
  await h.exits(1, 'deploy rte --updater-verbose 9 --atomic');
  await h.exits(1, 'deploy rte --updater-verbose 9 --wait');
  expect(await revisions()).toMatchObject([
    {
      revision: 1,
      user: 'admin',
      tasdVersion: VERSION,
      outcome: 'deployed',
      changes: ['api added', 'rte added'],
    },
    { revision: 2, outcome: 'rolled back', changes: ['updater.verbose=9'] },
    { revision: 3, outcome: 'failed', changes: ['updater.verbose=9'] },
  ]);
  await h.exits(1, 'deploy rte --updater-verbose 9 --wait --set history.keep=1');
  expect((await h.ok('history')).stdout).toMatch(
    /^REVISION .*\n1 .*deployed.*admin\n.*\n4 .*failed.*\n +history.keep=1\n$/,
  );
  expect(await stored()).toEqual(['tasd-revision-1-api-0', 'tasd-revision-1-rte-0', 'tasd-revision-4-rte-0']);
  await h.ok('rollback --wait');
  await h.ok('diff rte');
  const again = await h.json(0, 'rollback --wait');
  expect([changes(again), (await revisions()).at(-1)?.revision]).toEqual([[], 5]);
  expect(again.warnings).toEqual([expect.stringContaining('"tasd rollback REVISION"')]);

  await h.ok('remove rte');
  expect(await stored()).toEqual(['tasd-revision-1-api-0']);
  await h.edit(INDEX, { data: { format: '3' } });
  for (const command of ['history', 'deploy api'])
    expect((await h.json(1, command)).errors).toMatchObject([{ reason: 'NewerFormat' }]);
});

test('a rollback crosses a namespace change and a swap, and gives the images of its revision', async () => {
  await h.ok('deploy --wait');
  const image = (await containerOf(SCHEDULER))?.image;
  await h.ok(
    `deploy --updater-type nfd --replace-updater --set scheduler.namespace=moved -P kubernetes:v1.28`,
  );
  expect(actions(await h.json(0, 'rollback --dry-run'))).toContain(`deleted DaemonSet ${NFD.name}`);
  await flushNamespaces(h.api);
  await h.ok('rollback --wait');
  expect([await h.has(RTE), await h.has(NFD), (await containerOf(SCHEDULER))?.image]).toEqual([
    true,
    false,
    image,
  ]);
  await h.ok('diff');
  expect([(await revisions()).at(-1)?.changes[0], ...h.nodes.doubled]).toEqual(['rollback to 1']);

  // As if an older tasd, with other images, had made revision 1.
  const ref = (await readHistory(h.api)).revisions[0]?.parts.rte;
  if (!ref) throw new Error('Revision 1 has no part for rte.');
  const older = JSON.parse(
    JSON.stringify(await readPart(h.api, 'rte', ref)).replace(/:v0\.\d+\.\d+"/, ':v0.1.0"'),
  ) as Part;
  await writeChunks(h.api.writer, 'rte', ref.revision, pack(older));
  await h.ok('rollback 1');
  expect((await containerOf(RTE))?.image).toMatch(/:v0\.1\.0$/);
  expect((await h.json(1, 'rollback 99')).errors).toMatchObject([{ reason: 'NoSuchRevision' }]);
});

test("config get gives the installed config, and a Secret's value only on request", async () => {
  const patches = [{ target: { kind: 'Secret' }, merge: { stringData: { token: 'patched-secret' } } }];
  const config = (password: string) =>
    h.config({ metrics: { enabled: true }, rte: { extra: [login(password), configMap('near')], patches } });
  const logs = [
    await h.ok(`deploy -v 4 -f ${config('first-secret')}`),
    await h.ok(`deploy -o json -f ${config('second-secret')}`),
  ];
  const hidden = await h.ok('config get');
  expect(yaml.load(hidden.stdout)).toMatchObject({
    metrics: { enabled: true },
    rte: { extra: [{ data: { password: '<masked>' } }, {}] },
  });
  await h.ok('diff -f -', { input: hidden.stdout });
  await h.ok('deploy -f -', { input: hidden.stdout });
  expect((await h.exits(1, 'render -f -', { input: hidden.stdout })).stderr).toContain('has a mask');
  expect((await h.get(LOGIN)).data).toEqual({
    password: btoa('second-secret'),
    token: btoa('patched-secret'),
  });
  const shown = await h.ok('config get --show-secrets');
  await h.ok('diff -f -', { input: shown.stdout });
  expect((await h.ok('config get --revision 1 --show-secrets')).stdout).toContain('first-secret');
  await h.ok('rollback 1');
  expect((await h.get(LOGIN)).data).toMatchObject({ password: btoa('first-secret') });

  const maps = await h.api.list<ConfigMap>(CONFIG_MAP, { namespace: 'kube-system' });
  const everything = JSON.stringify([maps, logs, hidden, await revisions()]);
  expect(maps.filter(({ binaryData }) => binaryData)).toEqual([]);
  for (const value of ['first-secret', 'second-secret', 'patched-secret'])
    expect(everything).not.toMatch(new RegExp(`${value}|${btoa(value).slice(0, 16)}`));

  await h.ok('deploy scheduler --reset-config');
  expect((await h.exits(1, 'config get')).stderr).toContain(
    'disagree on metrics.enabled: rte has true, scheduler has the default',
  );
  expect(yaml.load((await h.ok('config get rte')).stdout)).toMatchObject({ metrics: { enabled: true } });
  expect((await h.json(1, 'deploy --reuse-config')).errors).toMatchObject([{ reason: 'ConfigsDisagree' }]);
  await h.ok('diff scheduler --reuse-config');
});

test('a rollback passes over a config that was deployed without a wait, and then failed one', async () => {
  await h.ok('deploy rte --wait');
  h.nodes.fate = ({ spec }) =>
    spec?.containers[0]?.args?.includes('-v=9') ? recordedFailure('crash-loop') : 'run';
  await h.ok('deploy rte --updater-verbose 9');
  await h.exits(1, 'deploy rte --updater-verbose 9 --wait');
  await h.ok('deploy rte --updater-verbose 3');
  await h.ok('rollback');
  await h.ok('diff rte');
});

test("an extra that moves to another component leaves the first one's config", async () => {
  const extra = `--extra ${h.file(configMap('default/far'))}`;
  await h.ok(`deploy ${extra}`);
  await h.ok(`deploy rte ${extra}`);
  expect(yaml.load((await h.ok('config get')).stdout)).toEqual({
    apiVersion: 'tasd/v1',
    kind: 'Config',
    rte: { extra: [configMap('default/far')] },
  });
  expect((await h.json(0, `deploy ${extra}`)).warnings).toEqual([]);
  await h.ok(`deploy rte ${extra}`);
  await h.ok('deploy rte');
  await h.ok('diff --reuse-config');
});

test('one thing is changed with --reuse-config, and drift shows without a file', async () => {
  const file = h.config({ protect: true, rte: { extra: [configMap('near')] }, scheduler: { verbose: 2 } });
  await h.ok(`deploy --wait -f ${file}`);
  await h.plant(
    workload('Deployment', 'default/db', podSpec({}, { schedulerName: SCHEDULER.name }), { replicas: 0 }),
  );
  const report = await h.json(
    0,
    'deploy --reuse-config --wait --set scheduler.profileName=other --allow-stranded',
  );
  expect(changes(report)).toEqual([
    'configured ConfigMap scheduler-config',
    `configured Deployment ${SCHEDULER.name}`,
  ]);
  await h.ok(`diff --reuse-config -f ${file}`);
  await h.edit(RTE, { spec: { template: { spec: { nodeSelector: { 'kubernetes.io/os': 'linux' } } } } });
  const added = '"someone" has set nodeSelector';
  expect((await h.ok('diff --reuse-config')).stderr).toContain(added);
  await h.delete({ ...CONFIG_MAP, namespace: RTE_NAMESPACE, name: 'near' });
  await h.exits(3, 'diff --reuse-config');
  const { stdout } = await h.exits(3, 'status');
  expect(stdout).toContain(added);
  await h.ok(/"tasd (deploy rte [^"]*)"/.exec(stdout)?.[1] ?? 'no hint');
  await h.ok('diff --reuse-config');
  expect((await h.json(1, 'deploy')).errors).toMatchObject([{ reason: 'Protected' }]);
});

test('a config that came from a file is protected, and the refusal names what would be reset', async () => {
  const file = h.config({ scheduler: { verbose: 2, extra: [configMap('near')] } });
  await h.ok(`deploy scheduler -f ${file}`);
  const relay = await h.relay();
  for (const flag of ['', '--dry-run']) {
    const { errors } = await h.json(1, `deploy scheduler ${flag}`, relay.via);
    expect(errors).toMatchObject([{ reason: 'Protected' }]);
    expect(errors[0]?.message).toMatch(/scheduler.verbose=2.*ConfigMap near/);
  }
  expect(relay.writes).toEqual([]);
  // A deleted record does not lift the protection, and the deploy that the error advises stores it anew.
  await h.delete({ ...SECRET, namespace: 'kube-system', name: (await stored()).at(-1) ?? '' });
  expect((await h.json(1, 'deploy scheduler')).errors).toMatchObject([{ reason: 'Protected' }]);
  expect((await h.json(1, 'config get')).errors).toMatchObject([{ reason: 'DamagedHistory' }]);
  await h.ok(`deploy scheduler -f ${file}`);
  await h.ok('diff --reuse-config');

  const report = await h.json(0, 'deploy scheduler --reset-config');
  expect(changes(report)).toEqual([`configured Deployment ${SCHEDULER.name}`, 'deleted ConfigMap near']);
  expect(report.warnings).toContainEqual(
    expect.stringMatching(/scheduler.verbose=2.*ConfigMap near.*--reuse-config.*"tasd rollback 2"/),
  );
  // A rollback brings the protection back with the config, unless that config turns it off.
  await h.ok('rollback');
  await h.exits(1, 'deploy scheduler');
  await h.ok(`deploy scheduler -f ${file} --set protect=false`);
  await h.ok('deploy scheduler');
  expect((await h.ok('config print')).stdout).not.toContain('protect');
});

test('no credential in a setting reaches a ConfigMap, and none in a Secret is printed unasked', async () => {
  const env = { name: 'resource-topology-exporter', env: [{ name: 'PASSWORD', value: 'in-a-patch' }] };
  const patches = [
    { target: { kind: 'DaemonSet' }, merge: { spec: { template: { spec: { containers: [env] } } } } },
  ];
  const config = (token: string) => {
    const annotations = { copy: `{"token":"${token}"}` };
    const secret = object('v1', 'Secret', 'login', { stringData: { token } }, { annotations });
    return h.config({ rte: { patches, config: 'token: in-a-file', extra: [secret] } });
  };
  await h.ok(`deploy rte -f ${config('first-token')}`);
  const maps = await h.api.list<ConfigMap>(CONFIG_MAP, { namespace: 'kube-system' });
  expect(JSON.stringify(maps)).not.toMatch(/in-a-patch|in-a-file|binaryData/);

  const printed = await h.ok('config get');
  const outputs = [
    printed,
    await h.exits(3, `diff rte -f ${config('second-token')}`),
    await h.exits(1, 'render --reuse-config'),
  ];
  expect(JSON.stringify(outputs)).not.toMatch(/(first|second)-token/);
  await h.ok('diff -f -', { input: printed.stdout });
  expect((await h.ok('render --reuse-config --show-secrets')).stdout).toContain('first-token');
});

test('a run settles only what it looks at, and guards what only comes along', async () => {
  const file = h.config({ protect: true, api: { labels: { team: 'a' } } });
  await h.ok(`deploy api -f ${file}`);
  expect((await h.json(1, 'deploy rte')).errors).toMatchObject([{ reason: 'Protected' }]);
  h.nodes.fate = () => recordedFailure('crash-loop');
  await h.exits(1, `deploy rte --wait -f ${file} --node-selector kubernetes.io/os=linux`);
  h.nodes.fate = () => 'run';
  await h.ok(`deploy api --wait -f ${file}`);
  expect((await revisions()).at(-1)?.outcome).toBe('failed');
  const { warnings } = await h.json(0, 'deploy nfd --replace-updater --reset-config');
  expect(warnings).toContainEqual(expect.stringMatching(/api.labels=.*rte.nodeSelector=/));
  await h.ok('deploy api --reset-config');
});

test("a Secret's value is recorded even if the cluster had it first", async () => {
  const patches = [
    { target: { kind: 'Secret' }, json: [{ op: 'replace', path: '/stringData/pin', value: 'patched' }] },
  ];
  const secret = (password: string) =>
    object('v1', 'Secret', 'login', { stringData: { password, pin: '0' } });
  const deployWith = (password: string) =>
    h.ok(`deploy rte -f ${h.config({ rte: { extra: [secret(password)], patches } })}`);
  await deployWith('old');
  await h.edit(LOGIN, { data: { password: btoa('rotated') } });
  await deployWith('rotated');
  await h.ok('diff --reuse-config');
  await h.ok('deploy -f -', { input: (await h.ok('config get')).stdout });
  expect([(await h.get(LOGIN)).data, (await revisions()).length]).toEqual([
    { password: btoa('rotated'), pin: btoa('patched') },
    2,
  ]);
});

test('a revision of several MiB is split, and comes back whole', async () => {
  const extras = () =>
    h.file(
      ...['a', 'b', 'c', 'd'].map((name) =>
        configMap(name, { key: randomBytes(700_000).toString('base64') }),
      ),
    );
  const first = extras();
  await h.ok(`deploy api --extra ${first}`);
  await h.ok(`deploy api --extra ${extras()}`);
  expect((await stored()).filter((name) => name.startsWith('tasd-revision-1-')).length).toBeGreaterThan(3);
  await h.ok('rollback');
  await h.ok(`diff api --extra ${first}`);
  await h.ok(`deploy api --reuse-config --extra ${h.file(configMap('e', { key: 'x'.repeat(900_000) }))}`);
  const { stdout } = await h.ok('config get');
  expect(stdout.length).toBeGreaterThan(4 * 2 ** 20);
  await h.ok('diff api -f -', { input: stdout });
  await h.ok('deploy api --reset-config');
});

test('a user who may not keep the history is refused, with the rights that are missing', async () => {
  await h.ok('deploy api');
  const rule = (resources: string) => ({ apiGroups: ['*'], verbs: ['*'], resources: resources.split(' ') });
  const user = await h.asUserWith(rule('leases customresourcedefinitions configmaps'));
  await eventually(async () => (await h.tasd('diff api', user)).code === 0);
  for (const command of ['deploy api --set api.labels.team=a', 'rollback 1', 'remove api']) {
    const { errors, objects } = await h.json(1, command, user);
    expect(errors).toMatchObject([{ reason: 'MissingPermissions' }]);
    expect(errors[0]?.message).toContain('secrets in kube-system: get, list, create, patch, delete');
    expect(objects.filter(({ action }) => action !== 'skipped')).toEqual([]);
  }
  await h.ok('history', user);
});

test('flags are not silently ignored', async () => {
  await h.label('worker-0', { pool: 'a' });
  h.nodes.kubelets.configs.delete('worker-1');
  expect(await h.json(0, 'validate --node-selector pool=a')).toMatchObject({ checked: 1 });
  expect((await h.ok('setup rte -l pool=a')).stdout).toContain('also reaches 1 node (worker-1)');
  expect((await h.json(1, 'remove rte --node-selector pool=a')).errors).toMatchObject([
    { reason: 'OtherSelector' },
  ]);
  expect((await h.json(0, 'deploy rte --node-selector pool=a -R 2')).warnings).toEqual([
    '--replicas has no effect on this run of api, rte.',
  ]);
  expect((await h.json(0, 'remove rte --node-selector pool=a --metrics')).warnings).toEqual([
    '--metrics has no effect on remove.',
  ]);
});

test('the library previews without writing, and has the history too', async () => {
  const relay = await h.relay();
  const env = { KUBECONFIG: relay.kubeconfig };
  const labelled = (team: string) =>
    ({ env, components: ['api'], config: { api: { labels: { team } } } }) as const;
  expect(changes(await deploy({ ...labelled('a'), dryRun: true }))).toHaveLength(1);
  expect(relay.log.filter(({ writes }) => writes)).toEqual([]);
  for (const team of ['a', 'b']) await deploy(labelled(team));
  expect((await rollback({ env })).ok).toBe(true);
  expect([(await history({ env })).revisions.length, (await getConfig({ env })).config]).toMatchObject([
    3,
    labelled('a').config,
  ]);
  await h.ok('deploy api');
});

test('a rollback does not return to a failed config that a deploy of another component carried along', async () => {
  const verbosity = async () => (await containerOf(RTE))?.args?.find((arg) => arg.startsWith('-v='));
  await h.ok('deploy --updater-verbose 2 --wait');
  h.nodes.fate = ({ spec }) =>
    spec?.containers[0]?.args?.includes('-v=9') ? recordedFailure('crash-loop') : 'run';
  await h.exits(1, 'deploy rte --updater-verbose 9 --wait');
  await h.ok('deploy scheduler --set scheduler.replicas=2');
  await h.ok('deploy rte --updater-verbose 3');
  const { warnings } = await h.json(0, 'rollback');
  expect([await verbosity(), (await h.get<Workload>(SCHEDULER)).spec.replicas]).toEqual(['-v=2', 2]);
  expect(warnings).toContainEqual(expect.stringContaining('is taken from revision 1'));
});
