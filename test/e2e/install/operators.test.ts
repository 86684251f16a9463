import { describe, expect, test } from 'vitest';
import { valueAt } from '../../../src/base/data.js';
import { POD } from '../../../src/kube/kinds.js';
import { type KubeObject, refOf } from '../../../src/kube/objects.js';
import type { Pod } from '../../../src/kube/types.js';
import { eventually } from '../../cluster/processes.js';
import { actions, changes, Harness, refuses } from '../harness.js';
import { configMap, object, namespace, podSpec, rbac, recordedFailure, workload } from '../objects.js';
import { apiService, kindOf, runOperators, server, serviceAt, webhook } from '../operators.js';

const h = new Harness({ workers: 1, keepApi: false });
const running = runOperators(h);

const SERVER = 'default/tuner';
const deploy = (extras: object[], flags = '--wait') =>
  `deploy api --extra ${h.file(...extras)} ${flags}`.trim();
const client = () => ({ ...serviceAt(SERVER), caBundle: running.servers.caBundle });
const settings = (level: string) => configMap('default/settings', { level }, { labels: { checked: 'yes' } });
const guard = (more: object = {}) =>
  webhook('tuner', client(), ['/configmaps'], {
    objectSelector: { matchLabels: { checked: 'yes' } },
    ...more,
  });
const fieldOf = async (subject: KubeObject, ...path: string[]) => valueAt(await h.get(refOf(subject)), path);

const isBlocked = () =>
  refuses(h.api.previewApply(settings('0'), settings('0'), true), 'failed calling webhook');

/** Installs a webhook whose server crashes, with an object that it guards. */
async function installBroken(operations: string[], volumes: object[] = []): Promise<KubeObject> {
  const configuration = guard({ operations });
  await h.ok(deploy([...server(SERVER, 'bad', volumes), settings('1'), configuration], ''));
  await eventually(isBlocked);
  return configuration;
}

describe('an operator with a webhook', () => {
  test('is installed, upgraded, rolled back, undone and removed in one run each', async () => {
    const { servers } = running;
    const policy = (spec: object) => object('ports.tasd.test/v2', 'Port', 'default/first', { spec });
    const version = (image: string, spec: object) => [
      policy(spec),
      webhook('tuner', client(), ['ports.tasd.test/ports']),
      kindOf('ports.tasd.test', 'Port', client()),
      ...server(SERVER, image),
    ];
    // Each version of the webhook takes only its own version of the resource.
    servers.denial = ({ object: port }, pod) =>
      port && valueAt(port, ['spec', 'for']) !== pod.spec?.containers[0]?.image ? 'wrong version' : undefined;

    await h.ok(deploy(version('one', { for: 'one' }), ''));
    expect(servers.admitted).toEqual(['CREATE Port first']);
    expect(changes(await h.json(0, deploy(version('one', { for: 'one' }))))).toEqual([]);
    await h.ok(deploy(version('two', { for: 'two' })));
    expect(await fieldOf(policy({}), 'spec', 'for')).toBe('two');
    await h.ok('rollback --wait');
    expect(await fieldOf(policy({}), 'spec', 'for')).toBe('one');

    const failing = [...version('two', { for: 'two' }), ...server('default/other', 'bad')];
    expect((await h.json(1, deploy(failing, '--atomic'))).rollback).toMatchObject({ ok: true });
    expect(await fieldOf(policy({}), 'spec', 'for')).toBe('one');

    const refused = await h.json(1, deploy(version('one', { for: 'nobody' })));
    expect(refused.errors[0]?.message).toContain('wrong version');
    await h.ok('remove');
    expect(servers.admitted.at(-1)).toBe('DELETE Port first');
    await h.expectOnly([]);
  });

  test('can be dropped after someone has injected its caBundle', async () => {
    const [crd, configuration] = [
      kindOf('ports.tasd.test', 'Port', serviceAt(SERVER)),
      webhook('tuner', serviceAt(SERVER), ['none.tasd.test/*']),
    ];
    await h.ok(deploy([crd, configuration]));
    const { caBundle } = running.servers;
    await h.edit(refOf(crd), { spec: { conversion: { webhook: { clientConfig: { caBundle } } } } });
    const injected = {
      ...configuration,
      webhooks: [{ name: 'tuner.tasd.test', clientConfig: { caBundle } }],
    };
    await h.kubectl('apply --server-side --field-manager=injector -f -', injected);
    await h.ok(deploy([kindOf('ports.tasd.test', 'Port'), { ...configuration, webhooks: undefined }]));
    expect(await fieldOf(crd, 'spec', 'conversion')).toEqual({ strategy: 'None' });
    expect(await fieldOf(configuration, 'webhooks')).toBeUndefined();
  });

  test('gets its Secret from a Job with a TTL, which runs once', async () => {
    const template = { spec: podSpec({ image: 'certify' }, { restartPolicy: 'Never' }) };
    const job = object('batch/v1', 'Job', 'default/certify', {
      spec: { ttlSecondsAfterFinished: 0, template },
    });
    const runs = new Set<string | undefined>();
    const { fate } = h.nodes;
    h.nodes.fate = (pod) => {
      if (pod.spec?.containers[0]?.image !== 'certify') return fate(pod);
      runs.add(pod.metadata.uid);
      return { status: { phase: 'Succeeded' } };
    };
    const volumes = [{ name: 'tls', secret: { secretName: 'tls' } }];
    const deploying = h.json(0, deploy([job, settings('1'), guard(), ...server(SERVER, 'good', volumes)]));
    await eventually(async () => runs.size > 0 && !(await h.has(refOf(job))));
    await h.plant(object('v1', 'Secret', 'default/tls'));
    expect((await deploying).warnings).toEqual([]);
    expect(runs.size).toBe(1);
  });

  test('names the broken server, and what waits for it', async () => {
    const report = await h.json(1, deploy([...server(SERVER, 'bad'), settings('1'), guard()], ''));
    expect(report.errors).toMatchObject([{ reason: 'CrashLoop' }]);
    expect(report.objects.filter(({ action }) => /failed|skipped/.test(action))).toMatchObject([
      { name: 'settings', action: 'skipped', reason: 'it waits for ValidatingWebhookConfiguration tuner' },
      { kind: 'Deployment', action: 'failed' },
    ]);
  });

  test("lets its own server's ConfigMap and pods in before it is registered", async () => {
    const volumes = [{ name: 'settings', configMap: { name: 'settings' } }];
    const everything = webhook('tuner', client(), ['/configmaps', '/pods', 'apps/deployments']);
    const user = workload('Deployment', 'default/user');
    await h.ok(deploy([everything, user, settings('1'), ...server(SERVER, 'good', volumes)]));
    expect(running.servers.admitted.map((line) => line.replace(/ user-.*/, ' user'))).toEqual([
      'CREATE Deployment user',
      'CREATE Pod user',
    ]);
  });

  test('gets its resources once it has created their CRD itself', async () => {
    const rules = [
      { apiGroups: ['apiextensions.k8s.io'], resources: ['customresourcedefinitions'], verbs: ['*'] },
    ];
    const operator = workload('Deployment', SERVER, podSpec());
    const subjects = [{ kind: 'ServiceAccount', namespace: 'default', name: 'default' }];
    const binding = rbac('ClusterRoleBinding', 'tuner', {
      roleRef: { kind: 'ClusterRole', name: 'tuner' },
      subjects,
    });
    const late = object('late.tasd.test/v1', 'Late', 'default/first');
    const deploying = h.ok(deploy([late, operator, binding, rbac('ClusterRole', 'tuner', { rules })]));
    await eventually(() => h.has(refOf(operator)));
    await h.plant(kindOf('late.tasd.test', 'Late'));
    expect((await deploying).stdout).toMatch(/late.*created|created.*Late/i);
  });
});

test('a removal repeats a deletion that the webhook denies until another object is gone', async () => {
  const { servers } = running;
  const user = configMap('default/user', {}, { labels: { checked: 'yes' } });
  await h.ok(deploy([settings('1'), user, guard(), ...server(SERVER)]));
  let denials = 0;
  servers.denial = ({ name, dryRun }) => {
    const isInUse = denials === 0 || !servers.admitted.includes('DELETE ConfigMap user');
    return name === 'settings' && !dryRun && isInUse ? `in use, ${++denials}` : undefined;
  };
  await h.ok('remove');
  expect(servers.admitted.slice(-2)).toEqual(['DELETE ConfigMap user', 'DELETE ConfigMap settings']);
});

test('--atomic takes a new webhook away before it restores what that webhook denies', async () => {
  await h.ok(deploy([settings('1')]));
  running.servers.denial = ({ object: map }) =>
    valueAt(map, ['data', 'level']) === '2' ? undefined : 'only level 2';
  const more = configMap('default/more', { level: '2' }, { labels: { checked: 'yes' } });
  const broken = server('default/other', 'bad');
  const report = await h.json(
    1,
    deploy([settings('2'), more, guard(), ...server(SERVER), ...broken], '--atomic'),
  );
  expect(report.rollback).toMatchObject({ ok: true });
  expect(await fieldOf(settings('1'), 'data', 'level')).toBe('1');
});

describe('a webhook whose server is broken', () => {
  test('is named if it has no replicas', async () => {
    const version = (level: string) => [
      ...server(SERVER, 'good', [], { replicas: 0 }),
      settings(level),
      guard({ operations: ['UPDATE'] }),
    ];
    await h.ok(deploy(version('1')));
    expect((await h.json(1, deploy(version('2')))).errors).toMatchObject([{ reason: 'NoPods' }]);
  });

  test('is mended, and the pods end up with the ConfigMap that it guards', async () => {
    const volumes = [{ name: 'settings', configMap: { name: 'settings' } }];
    const configuration = await installBroken(['UPDATE'], volumes);
    const mended = [...server(SERVER, 'good', volumes), settings('2'), configuration];
    const preview = await h.json(0, deploy(mended, '--dry-run'));
    expect(preview.warnings.join()).toContain('Not checked: ConfigMap default/settings.');

    const startedWith = new Map<string | undefined, unknown>();
    const { fate } = h.nodes;
    h.nodes.fate = (pod) => {
      if (!startedWith.has(pod.metadata.uid))
        startedWith.set(pod.metadata.uid, [...running.servers.admitted]);
      return fate(pod);
    };
    await h.ok(deploy(mended));
    const pods = (await h.api.list<Pod>(POD)).filter(({ metadata }) => !metadata.deletionTimestamp);
    expect(pods.map(({ metadata }) => startedWith.get(metadata.uid))).toEqual([
      ['UPDATE ConfigMap settings'],
    ]);
    expect(changes(await h.json(0, deploy(mended)))).toEqual([]);
  });

  test('is dropped from the config in the run that changes what it guards', async () => {
    await installBroken(['UPDATE']);
    await h.ok(deploy([settings('2')]));
    expect(await fieldOf(settings('2'), 'data', 'level')).toBe('2');
  });

  test('is mended and removed in order if its operator has registered it', async () => {
    await h.ok(deploy([...server(SERVER, 'bad'), settings('1')], ''));
    await h.plant(guard());
    await eventually(isBlocked);
    await h.ok(deploy([...server(SERVER), settings('2')]));
    expect((await h.ok('remove')).stderr).toContain('kubectl delete validatingwebhookconfiguration tuner');
    expect(running.servers.admitted).toEqual(['UPDATE ConfigMap settings', 'DELETE ConfigMap settings']);
  });

  test('is mended if it intercepts every resource outside its namespace', async () => {
    const everything = webhook('tuner', client(), ['*/*'], {
      namespaceSelector: { matchLabels: { guarded: 'yes' } },
    });
    await h.ok(deploy([...server(SERVER, 'bad'), everything], ''));
    await eventually(() => refuses(h.kubectl('auth can-i get pods'), 'failed calling webhook'));
    expect(changes(await h.json(0, deploy([...server(SERVER), everything])))).toEqual([
      'configured Deployment tuner',
    ]);
  });

  test('is mended before the canary of an updater that it guards', async () => {
    const extras = (image: string) =>
      `--extra ${h.file(...server(SERVER, image), webhook('tuner', client(), ['apps/daemonsets'], { operations: ['UPDATE'] }))}`;
    await h.ok(`deploy ${extras('bad')}`);
    await h.cluster.addWorkers(1, 1);
    await eventually(async () => Object.keys(await h.podsByNode()).length === 2);
    const { stderr } = await h.ok(`deploy ${extras('good')} --updater-verbose 9 --canary 1 --canary-soak 0`);
    expect(stderr).toContain('The canary is healthy');
  });

  test('does not hold up a removal', async () => {
    await installBroken(['UPDATE', 'DELETE']);
    await h.ok('remove');
    await h.expectOnly([]);
  });

  test.each([
    ['Deployment', { strategy: { type: 'Recreate' } }],
    ['StatefulSet', {}],
  ])('is restored by --atomic before what it guards, as a %s', async (kind, more) => {
    const volumes = [{ name: 'settings', configMap: { name: 'settings' } }];
    const version = (image: string, level: string) => [
      workload(kind, SERVER, podSpec({ image }, { volumes }), more),
      ...server(SERVER).slice(1),
      settings(level),
      guard({ operations: ['UPDATE'] }),
    ];
    await h.ok(deploy(version('good', '1')));
    const report = await h.json(1, deploy(version('bad', '2'), '--atomic'));
    expect(report.rollback).toMatchObject({ ok: true });
    expect(await fieldOf(settings('1'), 'data', 'level')).toBe('1');
  });
});

test('a conversion webhook that is down shows in status, and does not hold up a removal', async () => {
  const [deployment = {}, service] = server(SERVER);
  const port = object('ports.tasd.test/v2', 'Port', 'default/first');
  const extras = [port, kindOf('ports.tasd.test', 'Port', client()), deployment];
  await h.ok(deploy([...extras, { ...service }]));
  const misspelt = { ...service, spec: { selector: { app: 'tunre' }, ports: [{ port: 443 }] } };
  expect((await h.ok(deploy([...extras, misspelt]))).stderr).toContain('selects the pods of none');
  const { stdout } = await h.exits(3, 'status');
  expect(stdout).toContain('Port default/first cannot be read');
  expect(stdout).toContain('selects the pods of none');
  expect(changes(await h.json(0, 'remove --delete-data'))).toContain('deleted Port first');
});

describe('an APIService', () => {
  const GROUP = 'served.tasd.test';

  test('is installed and mended before its objects are written, and goes after them', async () => {
    await h.plant(kindOf('stored.tasd.test', 'Zone'));
    const zone = (size: number) => object(`${GROUP}/v1`, 'Zone', 'default/first', { spec: { size } });
    await h.ok(deploy([zone(1), apiService(GROUP, SERVER), ...server(SERVER)]));
    expect(await h.kubectl('get zones.stored.tasd.test -o name')).toContain('/first');

    const { fate } = h.nodes;
    h.nodes.fate = (pod) =>
      pod.spec?.containers[0]?.image === 'good' ? recordedFailure('crash-loop') : fate(pod);
    await eventually(() => refuses(h.kubectl(`get --raw /apis/${GROUP}/v1`), 'ServiceUnavailable'));
    expect((await h.exits(3, 'status')).stdout).toContain('Zone default/first cannot be read');
    await h.ok(deploy([zone(2), apiService(GROUP, SERVER), ...server(SERVER, 'mended')]));
    expect(await fieldOf(zone(2), 'spec', 'size')).toBe(2);
    await h.ok('remove');
    expect(await h.kubectl('get zones.stored.tasd.test -o name')).toBe('');
  });

  test('is pruned before its objects are written to the CRD that replaces it', async () => {
    await h.plant(kindOf('stored.tasd.test', 'Zone'));
    const zone = object(`${GROUP}/v1`, 'Zone', 'default/first');
    await h.ok(deploy([zone, apiService(GROUP, SERVER), ...server(SERVER)]));
    await h.ok(deploy([zone, kindOf(GROUP, 'Zone')]));
    expect(await h.has(refOf(zone))).toBe(true);
  });

  test('is not ready until it is Available', async () => {
    const [, service = {}] = server(SERVER);
    const report = await h.json(1, deploy([apiService(GROUP, SERVER), service], '--wait -T 4s'));
    expect(actions(report)).toContain(`failed APIService v1.${GROUP}`);
    expect(report.errors[0]?.message).toContain('not Available');
    expect((await h.exits(3, 'status')).stdout).toContain('not Available');
  });
});

describe('a renamed Service', () => {
  const service = (name: string, port = 80) =>
    object('v1', 'Service', name, {
      spec: { type: 'NodePort', ports: [{ port, nodePort: 30080 }] },
    });

  test('keeps its node port, also in a new namespace and when the run is undone', async () => {
    const [old, moved] = [service('default/old'), [namespace('edge'), service('edge/new')]];
    await h.ok(deploy([old]));
    const uid = await fieldOf(old, 'metadata', 'uid');
    await h.exits(1, deploy([service('default/new', 99_999)]));
    expect(await fieldOf(old, 'metadata', 'uid')).toBe(uid);

    const undone = await h.json(1, deploy([service('default/new'), ...server(SERVER, 'bad')], '--atomic'));
    expect(undone.rollback).toMatchObject({ ok: true });
    expect(await fieldOf(old, 'spec', 'ports', '0', 'nodePort')).toBe(30080);
    expect(changes(await h.json(0, deploy(moved)))).toEqual([
      'created Namespace edge',
      'created Service new',
      'deleted Service old',
    ]);
  });

  test('can take the ports of two Services', async () => {
    const withPorts = (name: string, ...numbers: number[]) =>
      object('v1', 'Service', `default/${name}`, {
        spec: {
          type: 'NodePort',
          ports: numbers.map((port) => ({ name: `p${port}`, port, nodePort: port })),
        },
      });
    await h.ok(deploy([withPorts('a', 30080), withPorts('b', 30081)]));
    expect(changes(await h.json(0, deploy([withPorts('both', 30080, 30081)])))).toEqual([
      'created Service both',
      'deleted Service a',
      'deleted Service b',
    ]);
  });
});
