import { expect, test } from 'vitest';
import { ifAllowed } from '../../../src/kube/client/errors.js';
import { CONFIG_MAP, DEPLOYMENT, NAMESPACE } from '../../../src/kube/kinds.js';
import type { Workload } from '../../../src/kube/types.js';
import { eventually } from '../../cluster/processes.js';
import { changes, Harness, RTE_NAMESPACE, SCHEDULER } from '../harness.js';
import { configMap, guaranteed, object, pod, podSpec, workload } from '../objects.js';

const h = new Harness();
const DEPLOYER = {
  apiGroups: ['*'],
  verbs: ['*'],
  resources:
    'namespaces customresourcedefinitions serviceaccounts clusterroles clusterrolebindings roles rolebindings configmaps secrets networkpolicies deployments daemonsets leases'.split(
      ' ',
    ),
};
const lists = (...resources: string[]) => ({ apiGroups: ['*'], verbs: ['list'], resources });

/** The authorizer learns of a binding a moment after it is made. */
async function userWith(...rules: object[]) {
  const user = await h.asUserWith(...rules);
  const api = h.cluster.plane.connect(h.cluster.plane.tokens.limited);
  await eventually(async () => (await ifAllowed(api.list(DEPLOYMENT))).known);
  return user;
}

test('what a user may not read is never taken for nothing', async () => {
  for (const index of [0, 1, 2])
    await h.label(`worker-${index}`, { 'node-role.kubernetes.io/control-plane': '' });
  const labels = { 'kubernetes.io/service-name': 'kubernetes' };
  await h.plant(
    object(
      'discovery.k8s.io/v1',
      'EndpointSlice',
      'default/api',
      { addressType: 'IPv4', endpoints: [], ports: [{ port: 9443 }] },
      { labels },
    ),
  );
  await h.ok('deploy scheduler -R -1');
  const user = await userWith(DEPLOYER);
  const refusals = async (flags: string) => (await h.json(1, `deploy scheduler ${flags}`, user)).errors;
  expect(await refusals('-R -1')).toMatchObject([
    { reason: 'UnknownFact', message: expect.stringContaining('list Node') as unknown },
  ]);
  expect(await refusals('-R 3')).toMatchObject([
    { reason: 'UnknownFact', hint: expect.stringContaining('--api-server-port') as unknown },
  ]);
  const ports = '--api-server-port 443 --api-server-port 9443';
  expect(changes(await h.json(0, `deploy scheduler -R 3 ${ports}`, user))).toEqual([]);
  expect((await h.get<Workload>(SCHEDULER)).spec.replicas).toBe(3);

  const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: SCHEDULER.name };
  await h.plant(
    object('autoscaling/v2', 'HorizontalPodAutoscaler', 'tas-scheduler/theirs', {
      spec: { scaleTargetRef, maxReplicas: 9 },
    }),
  );
  await h.ok('deploy scheduler');
  await h.kubectl(`scale deployment/${SCHEDULER.name} -n tas-scheduler --replicas 1`);
  await h.ok('deploy scheduler');
  expect((await refusals(ports)).map(({ message }) => message).join()).toMatch(
    /leader-elect would be changed on a guess.*HorizontalPodAutoscaler/,
  );
});

test('a render of the installed config, and a removal without its inventory, are refused rather than incomplete', async () => {
  await h.ok(`deploy scheduler --extra ${h.file(object('v1', 'ResourceQuota', 'default/far'))}`);
  const user = await userWith(
    DEPLOYER,
    lists('pods', 'statefulsets', 'replicasets', 'jobs', 'cronjobs', 'replicationcontrollers'),
  );
  expect((await h.exits(1, 'render --reuse-config', user)).stderr).toContain('You may not list the nodes');
  await h.delete({ ...CONFIG_MAP, namespace: 'kube-system', name: 'tasd-scheduler' });
  expect((await h.json(1, 'remove scheduler', user)).errors).toMatchObject([
    { reason: 'Forbidden', message: expect.stringContaining('extras of those kinds are missed') as unknown },
  ]);
  expect(await h.has(SCHEDULER)).toBe(true);
});

test('an updater that a caching scheduler brings has its extras', async () => {
  const config = h.config({
    rte: { extra: [configMap('own')] },
    extra: [configMap(`${RTE_NAMESPACE}/near`)],
  });
  await h.ok(`deploy scheduler --sched-resync-period 5s -f ${config}`);
  expect(await h.names(CONFIG_MAP, RTE_NAMESPACE)).toEqual(expect.arrayContaining(['near', 'own']));
});

test('a patch is judged against the objects for this cluster', async () => {
  await h.nodes.add('gke-0', { kubeletVersion: 'v1.34.1-gke.100' });
  const name = 'resource-topology-exporter-critical-pods';
  const patches = [
    { target: { kind: 'ResourceQuota', name }, json: [{ op: 'replace', path: '/spec/none', value: 1 }] },
  ];
  expect((await h.exits(2, `deploy rte -f ${h.config({ rte: { patches } })}`)).stderr).toContain(
    `does not apply to ResourceQuota ${RTE_NAMESPACE}/${name}`,
  );
  expect(await h.has({ ...NAMESPACE, name: RTE_NAMESPACE })).toBe(false);
  await h.ok(`deploy rte --distribution k3s -f ${h.config({ rte: { patches } })}`);
});

test("explain answers however many of the schedulers' ConfigMaps are forbidden", async () => {
  await h.ok('deploy --wait');
  const volumes = [{ name: 'config', configMap: { name: 'hidden' } }];
  await h.plant(workload('Deployment', 'default/other', podSpec({ image: 'scheduler' }, { volumes })));
  const user = await userWith(lists('nodes', 'noderesourcetopologies', 'deployments'));
  const { stdout } = await h.ok(`explain ${h.file(pod('a', podSpec(guaranteed('1'))))}`, user);
  expect(stdout).toContain("You may not read the installed scheduler's settings");
});

test('validate says no to a selector that matches nothing, on an installed stack too', async () => {
  await h.ok('deploy rte');
  expect(await h.json(3, 'validate --node-selector pool=typo')).toMatchObject({ complete: true });
});

test("tasd's RTE behind a wrapper is still guarded, and a DaemonSet with no template is refused by the server", async () => {
  const json = [{ op: 'replace', path: '/spec/template/spec/containers/0/command', value: ['/wrapper'] }];
  await h.ok(`deploy rte -f ${h.config({ rte: { patches: [{ target: { kind: 'DaemonSet' }, json }] } })}`);
  expect((await h.json(1, 'deploy nfd')).errors).toMatchObject([{ reason: 'UpdaterInstalled' }]);
  const bare = h.file(object('apps/v1', 'DaemonSet', 'bare', { spec: {} }));
  expect((await h.json(1, `deploy rte --reset-config --extra ${bare}`)).errors).toMatchObject([
    { reason: 'Invalid' },
  ]);
});
