import { describe, expect, onTestFinished, test } from 'vitest';
import { valueAt } from '../../../src/base/data.js';
import { DEPLOYMENT, POD, STATEFUL_SET, VOLUME_CLAIM } from '../../../src/kube/kinds.js';
import { isTrue, refOf } from '../../../src/kube/objects.js';
import type { Pod, Workload } from '../../../src/kube/types.js';
import { eventually } from '../../cluster/processes.js';
import { changes, Harness } from '../harness.js';
import { configMap, object, podSpec, recordedFailure, workload } from '../objects.js';

const h = new Harness({ keepApi: false });

const deploy = (...extras: object[]) => `deploy api --extra ${h.file(...extras)}`;
const imageOf = (pod: Pod | undefined) => pod?.spec?.containers[0]?.image;

function breakBadImage(): void {
  h.nodes.fate = (pod) => (imageOf(pod) === 'bad' ? recordedFailure('crash-loop') : 'run');
}

test("a wait names the node that keeps a StatefulSet's pod from ending", async () => {
  const set = (image: string) => workload('StatefulSet', 'default/set', podSpec({ image }));
  await h.ok(`${deploy(set('one'))} --wait`);
  const [node = ''] = Object.keys(await h.podsByNode('default'));
  h.nodes.lingers = () => true;
  await h.nodes.setReady(node, false);
  const { errors } = await h.json(1, `${deploy(set('two'))} --wait`);
  expect(errors[0]?.message).toContain(`its node ${node} is NotReady`);
});

describe('a claim that has grown', () => {
  const CLAIM = refOf({ ...VOLUME_CLAIM, namespace: 'default', name: 'data' });
  const NOTE = 'it keeps its size of 20Gi, since it cannot shrink to 10Gi';
  const claim = (storage: string, mode = 'ReadWriteOnce') =>
    object('v1', 'PersistentVolumeClaim', 'default/data', {
      spec: {
        storageClassName: 'fast',
        volumeName: 'disk',
        accessModes: [mode],
        resources: { requests: { storage } },
      },
    });
  const app = (image: string) => workload('Deployment', 'default/app', podSpec({ image }));

  async function install(): Promise<void> {
    const fields = { provisioner: 'disk.tasd.test', allowVolumeExpansion: true };
    const storageClass = object('storage.k8s.io/v1', 'StorageClass', 'fast', fields);
    await h.plant(storageClass);
    onTestFinished(async () => {
      await h.api.delete(storageClass);
    });
    await h.ok(deploy(claim('10Gi'), app('good')));
    const status = JSON.stringify({ status: { phase: 'Bound', capacity: { storage: '10Gi' } } });
    await h.kubectl([
      'patch',
      'pvc/data',
      '-n',
      'default',
      '--subresource=status',
      '--type=merge',
      '-p',
      status,
    ]);
  }

  async function sizeAndImage(): Promise<unknown[]> {
    const { spec } = await h.get<Workload>({ ...DEPLOYMENT, namespace: 'default', name: 'app' });
    const size = valueAt(await h.get(CLAIM), ['spec', 'resources', 'requests', 'storage']);
    return [size, spec.template.spec.containers[0]?.image];
  }

  test('keeps its size in a rollback, and is no drift afterwards', async () => {
    await install();
    await h.ok(deploy(claim('20Gi'), app('next')));
    expect((await h.ok('rollback')).stdout).toContain(NOTE);
    expect(await sizeAndImage()).toEqual(['20Gi', 'good']);
    await h.ok('diff api --reuse-config');
    expect(changes(await h.json(0, 'rollback'))).toEqual([]);
    expect(changes(await h.json(0, 'rollback 2'))).toEqual(['configured Deployment app']);
  });

  test('is no conflict if someone else has grown it', async () => {
    await install();
    await h.edit(CLAIM, { spec: { resources: { requests: { storage: '20Gi' } } } });
    const { objects } = await h.json(0, deploy(claim('10Gi'), app('good')));
    expect(objects.find(({ name }) => name === 'data')).toMatchObject({ action: 'unchanged', reason: NOTE });
  });

  test('keeps its size when --atomic undoes the run', async () => {
    breakBadImage();
    await install();
    const { rollback } = await h.json(1, `${deploy(claim('20Gi'), app('bad'))} --atomic`);
    expect(rollback?.errors).toEqual([]);
    expect(rollback?.objects.find(({ name }) => name === 'data')?.reason).toBe(NOTE);
    expect(await sizeAndImage()).toEqual(['20Gi', 'good']);
  });
});

describe('the broken pod of a StatefulSet', () => {
  const ledger = (image: string, more?: object) =>
    workload('StatefulSet', 'default/ledger', podSpec({ image }), { replicas: 2, ...more });
  const podNamed = (name: string) => h.api.get<Pod>({ ...POD, namespace: 'default', name });
  const REPLACED = ['configured StatefulSet ledger', 'deleted Pod ledger-1'];

  async function install(): Promise<void> {
    breakBadImage();
    await h.ok(`${deploy(ledger('good'))} --wait`);
  }

  async function getStuck(): Promise<void> {
    await install();
    await h.ok(deploy(ledger('bad')));
    await eventually(async () => {
      const pod = await podNamed('ledger-1');
      return imageOf(pod) === 'bad' && !!pod?.status?.containerStatuses;
    });
  }

  test('is replaced by a rollback that does not wait, as its dry run says', async () => {
    await getStuck();
    expect(changes(await h.json(0, 'rollback --dry-run'))).toEqual(REPLACED);
    expect(changes(await h.json(0, 'rollback'))).toEqual(REPLACED);
    await eventually(async () => {
      const pod = await podNamed('ledger-1');
      return !!pod && imageOf(pod) === 'good' && isTrue(pod, 'Ready');
    });
  });

  test('is named to a user who may not delete it, and replaced by a rerun that may', async () => {
    await getStuck();
    const verbs = ['get', 'list', 'create', 'patch'];
    const user = await h.asUserWith(
      { apiGroups: ['*'], resources: ['*'], verbs },
      {
        apiGroups: ['', 'coordination.k8s.io'],
        resources: ['configmaps', 'secrets', 'leases'],
        verbs: ['delete'],
      },
    );
    const forward = `${deploy(ledger('next'))} --wait`;
    expect((await h.exits(1, forward, user)).stderr).toContain('kubectl delete pod -n default ledger-1');
    expect(changes(await h.json(0, forward))).toEqual(['deleted Pod ledger-1']);
  });

  test('is replaced when --atomic undoes the run', async () => {
    await install();
    const { rollback } = await h.json(1, `${deploy(ledger('bad'))} --atomic`);
    expect(changes(rollback ?? { objects: [] })).toEqual(REPLACED);
  });

  test('a rollback that an immutable field refuses shows ways through that lose nothing', async () => {
    await h.ok(deploy(ledger('good', { serviceName: 'old' })));
    await h.ok(`${deploy(ledger('good', { serviceName: 'new' }))} --recreate`);
    const { errors } = await h.json(1, 'rollback');
    expect(errors[0]?.hint).toMatch(/ledger -n default --cascade=orphan.*"tasd config get --revision 1"/);
    await h.kubectl('delete statefulset ledger -n default --cascade=orphan');
    await h.ok('rollback');
    const set = await h.get({ ...STATEFUL_SET, namespace: 'default', name: 'ledger' });
    expect(valueAt(set, ['spec', 'serviceName'])).toBe('old');
  });
});

test('an undo that meets a ConfigMap which the run made immutable names a rollback that works', async () => {
  breakBadImage();
  const app = (image: string) => workload('Deployment', 'default/app', podSpec({ image }));
  await h.ok(deploy(configMap('default/settings', { mode: 'old' }), app('good')));
  const sealed = { ...configMap('default/settings', { mode: 'new' }), immutable: true };
  const { rollback } = await h.json(1, `${deploy(sealed, app('bad'))} --atomic`);
  expect(rollback?.errors[0]?.hint).toContain('"tasd rollback --recreate"');
  expect(changes(await h.json(0, 'rollback --recreate'))).toEqual([
    'configured ConfigMap settings',
    'configured Deployment app',
  ]);
});
