import { expect, onTestFinished, test } from 'vitest';
import { refOf } from '../../../src/kube/objects.js';
import type { ValidateReport } from '../../../src/prepare/validate.js';
import { eventually } from '../../cluster/processes.js';
import { Harness, refuses, RTE_NAMESPACE } from '../harness.js';
import { namespace, object, pod, podSpec, workload } from '../objects.js';

const h = new Harness({ workers: 2 });
const WORDS = 'every pod must name its team';

/** Has the server refuse each new object of the sample's kind for which the expression is false, as it is for the sample. */
async function admitOnly(expression: string, sample = pod('default/trial')): Promise<void> {
  const apiVersion = 'admissionregistration.k8s.io/v1';
  const rule = {
    apiGroups: ['*'],
    apiVersions: ['v1'],
    operations: ['CREATE'],
    resources: [`${sample.kind.toLowerCase()}s`],
  };
  const objects = [
    object(apiVersion, 'ValidatingAdmissionPolicy', 'team', {
      spec: { matchConstraints: { resourceRules: [rule] }, validations: [{ expression, message: WORDS }] },
    }),
    object(apiVersion, 'ValidatingAdmissionPolicyBinding', 'team', {
      spec: { policyName: 'team', validationActions: ['Deny'] },
    }),
  ];
  const isInForce = () => refuses(h.api.previewApply(sample), WORDS);
  await h.plant(...objects);
  onTestFinished(async () => {
    for (const each of objects) await h.delete(refOf(each));
    await eventually(async () => !(await isInForce()));
  });
  await eventually(isInForce);
}

test('no running pod is taken down for a pod that a policy refuses', async () => {
  await h.ok('deploy rte --wait');
  const before = await h.podsByNode();
  await admitOnly("has(object.metadata.labels) && 'team' in object.metadata.labels");
  const relay = await h.relay();
  for (const command of ['deploy rte --atomic', 'deploy rte --dry-run', 'diff rte'])
    expect((await h.json(1, `${command} --set rte.labels.other=yes`, relay.via)).errors).toMatchObject([
      { reason: 'PodsRefused', message: expect.stringContaining(WORDS) as unknown },
    ]);
  expect(relay.writes).toEqual([]);
  expect(JSON.stringify(await h.json<ValidateReport>(3, 'validate --updater-verbose 2'))).toContain(WORDS);

  // The pods of the other updater can be tried only once its namespace and its account are there.
  const swap = 'deploy nfd --replace-updater';
  expect((await h.json(0, `${swap} --dry-run`)).warnings).toEqual([
    expect.stringContaining('Not checked: that the server admits the new pods'),
  ]);
  expect((await h.exits(1, swap)).stderr).toContain(WORDS);
  expect(await h.podsByNode()).toEqual(before);
  await h.ok(`${swap} --set nfd.labels.team=numa --updater-sync-period 1s --wait`);
});

test('a pod is tried as its controller would create it, and a quota that the old pods fill refuses nothing', async () => {
  const volumes = {
    volumeClaimTemplates: [
      {
        metadata: { name: 'data' },
        spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
      },
    ],
  };
  const store = (image: string) =>
    h.file(
      workload(
        'StatefulSet',
        'default/db',
        podSpec({ image, volumeMounts: [{ name: 'data', mountPath: '/data' }] }),
        volumes,
      ),
    );
  const quota = object('v1', 'ResourceQuota', `${RTE_NAMESPACE}/two`, { spec: { hard: { pods: '2' } } });
  await h.plant(namespace(RTE_NAMESPACE), quota);
  await h.ok('deploy rte --wait');
  await h.ok(`deploy scheduler --extra ${store('db:1')}`);
  await h.kubectl('wait statefulset/db -n default --for jsonpath={.status.replicas}=1');
  await eventually(() => refuses(h.api.previewApply(pod(`${RTE_NAMESPACE}/trial`)), 'exceeded quota'));
  // The controllers of this control plane are the user admin too, so only a dry run tells tasd from them.
  await admitOnly(
    "has(object.metadata.ownerReferences) && !(request.dryRun && request.userInfo.username == 'admin')",
  );
  expect((await h.json(0, `deploy scheduler --extra ${store('db:2')} --dry-run`)).warnings).toEqual([]);
  expect((await h.json(0, 'deploy rte --updater-verbose 2 --wait')).warnings).toEqual([]);
});

test('larger pods are refused if the quota has room for one of them, but not for all', async () => {
  const deploy = (cpu: string) => `deploy rte --set rte.resources.requests.cpu=${cpu}`;
  const spec = { hard: { 'requests.cpu': '900m' } };
  await h.plant(namespace(RTE_NAMESPACE), object('v1', 'ResourceQuota', `${RTE_NAMESPACE}/budget`, { spec }));
  await h.ok(`${deploy('200m')} --wait`);
  expect((await h.json(1, deploy('500m'))).errors).toMatchObject([
    { reason: 'Quota', message: expect.stringContaining('the quota budget allows 900m') as unknown },
  ]);
  expect((await h.json(0, `${deploy('450m')} --dry-run`)).warnings).toEqual([]);
});

test('an updater stays if the DaemonSet that is to replace it is refused', async () => {
  await h.ok('deploy rte --wait');
  const before = await h.podsByNode();
  await admitOnly('false', workload('DaemonSet', 'default/trial'));
  // The first run finds out after it has made the namespace, and the second before any write.
  for (const flags of ['', '--dry-run'])
    expect((await h.exits(1, `deploy nfd --replace-updater ${flags}`)).stderr).toContain(WORDS);
  expect(await h.podsByNode()).toEqual(before);
});
