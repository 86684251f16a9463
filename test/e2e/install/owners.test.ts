import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { StatusReport } from '../../../src/check/status.js';
import { render } from '../../../src/index.js';
import {
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  CONFIG_MAP,
  CRD,
  SERVICE_ACCOUNT,
} from '../../../src/kube/kinds.js';
import type { Pod, Workload } from '../../../src/kube/types.js';
import { eventually } from '../../cluster/processes.js';
import { findHelm } from '../../cluster/programs.js';
import { run, words } from '../../cluster/run.js';
import { changes, CRD_NAME, Harness, NFD, RTE, RTE_NAMESPACE } from '../harness.js';
import { configMap, definition, namespace, object, rbac, recordedFailure, workload } from '../objects.js';

const h = new Harness({ workers: 2 });
const MAP = { ...CONFIG_MAP, namespace: 'default', name: 'map' };
const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' };

test("someone else's CRD that appears during a deploy is not used unchecked", async () => {
  const relay = await h.relay();
  let planted: Promise<unknown> | undefined;
  relay.handle = async (exchange) => {
    if (exchange.writes && exchange.path.includes(CRD_NAME))
      await (planted ??= h.plant(
        definition('topology.node.k8s.io', 'NodeResourceTopology', 'noderesourcetopologies'),
      ));
    return exchange.forward();
  };
  await h.baseline.restore();
  expect((await h.json(1, 'deploy api', relay.via)).errors).toMatchObject([{ reason: 'InTheWay' }]);
  expect((await h.json(1, 'deploy api')).errors).toMatchObject([{ reason: 'IncompatibleCRD' }]);
  expect(await h.has({ ...CRD, name: CRD_NAME })).toBe(true);
});

// Helm 4 applies on the server, so it must also be told to take tasd's fields.
test.each([
  [3, ''],
  [4, '--force-conflicts'],
] as const)("an install that Helm %i took over is Helm's in every command", async (major, flag) => {
  const { kubeconfig, directory } = h.cluster.plane;
  const chart = join(directory, `taken-${major}`);
  await h.ok('deploy rte --updater-verbose 3');
  await h.ok('deploy rte --wait');
  await h.ok(`render rte --helm-chart ${chart}`);
  const args = words(`upgrade --install numa ${chart} --take-ownership --skip-crds ${flag}`.trim());
  const helm = await run(findHelm(major), args, { env: { KUBECONFIG: kubeconfig, HOME: directory } });
  expect(helm.code, helm.stderr).toBe(0);

  const owner = 'the Helm release "numa"';
  const { components } = await h.json<StatusReport>(0, 'status --wait -E 200ms');
  expect(components.at(-1)).toMatchObject({ name: 'rte', managedBy: owner, tool: 'Helm' });
  for (const command of ['deploy rte --adopt --force-conflicts', 'diff rte', 'rollback'])
    expect((await h.json(1, command)).errors[0]).toMatchObject({ reason: 'Claimed' });
  const report = await h.json(0, 'remove rte --wait');
  expect(changes(report).filter((line) => !line.startsWith('kept'))).toEqual([]);
  expect(report.objects.find(({ kind }) => kind === 'DaemonSet')?.reason).toBe(`it belongs to ${owner}`);
  expect([await h.topologies(), await h.has({ ...MAP, namespace: 'kube-system', name: 'tasd-rte' })]).toEqual(
    [['worker-0', 'worker-1'], false],
  );
});

test("an extra that came with Helm's marks is pruned, and one that Argo CD took is not", async () => {
  const marks = { annotations: { 'meta.helm.sh/release-name': 'old' } };
  await h.ok(`deploy rte --extra ${h.file(configMap('default/map'), configMap('default/own', {}, marks))}`);
  await h.edit(MAP, { metadata: { labels: { 'app.kubernetes.io/instance': 'numa' } } }, 'argocd-controller');
  expect(changes(await h.json(0, 'deploy rte -f ' + h.config({})))).toEqual(['deleted ConfigMap own']);
  expect(await h.has(MAP)).toBe(true);
});

test('--adopt refuses an unrelated namesake, and leaves a labelled copy', async () => {
  const subjects = [{ kind: 'ServiceAccount', namespace: 'default', name: 'rte' }];
  await h.plantAs(
    'kubectl-create',
    rbac('ClusterRoleBinding', 'rte', { roleRef: { ...roleRef, name: 'rte' }, subjects }),
  );
  const { errors } = await h.json(1, 'deploy rte --adopt');
  expect([errors.map(({ reason }) => reason), errors[0]?.hint.includes('--adopt')]).toEqual([
    ['NotOwned'],
    false,
  ]);

  const labels = { 'app.kubernetes.io/managed-by': 'tasd', 'app.kubernetes.io/component': 'scheduler' };
  await h.plant(namespace('tas-scheduler'), configMap('tas-scheduler/scheduler-config-old', {}, { labels }));
  await h.ok('deploy scheduler --adopt');
  await h.ok('remove rte scheduler --adopt');
  expect(await h.names(CONFIG_MAP, 'tas-scheduler')).toContain('scheduler-config-old');
  expect((await h.get({ ...CLUSTER_ROLE_BINDING, name: 'rte' })).subjects).toEqual(subjects);
});

test('--adopt deletes the account that a killed adoption left', async () => {
  const name = 'topology-aware-controller';
  await h.plantAs(
    'deployer',
    namespace('tas-scheduler'),
    object('v1', 'ServiceAccount', `tas-scheduler/${name}`),
  );
  await h.ok('deploy scheduler --adopt');
  expect(await h.names(SERVICE_ACCOUNT, 'tas-scheduler')).not.toContain(name);
});

test('an update never turns into a recreation during the run', async () => {
  const deploy = (key: string) =>
    `deploy rte --recreate --extra ${h.file(configMap('default/map', { key }))}`;
  await h.ok(deploy('old'));
  const relay = await h.relay();
  let frozen: Promise<unknown> | undefined;
  relay.handle = async (exchange) => {
    if (exchange.writes && exchange.path.includes('/configmaps/map?'))
      await (frozen ??= h.edit(MAP, { immutable: true, data: { theirs: 'precious' } }));
    return exchange.forward();
  };
  expect((await h.json(1, deploy('new'), relay.via)).errors).toMatchObject([
    { hint: 'Run the command again.' },
  ]);
  expect((await h.get(MAP)).data).toEqual({ key: 'old', theirs: 'precious' });
});

test('undoing --force-conflicts gives the field back to its manager', async () => {
  const deploy = `deploy rte --extra ${h.file(configMap('default/map'))}`;
  await h.ok(`${deploy} --wait`);
  await h.edit(MAP, { data: { key: 'theirs' } }, 'kubectl-edit');
  h.nodes.fate = ({ spec }) =>
    spec?.containers[0]?.args?.includes('-v=9') ? recordedFailure('crash-loop') : 'run';
  expect((await h.json(1, `${deploy} --force-conflicts --atomic --updater-verbose 9`)).rollback?.ok).toBe(
    true,
  );
  expect((await h.json(1, deploy)).errors).toMatchObject([{ reason: 'FieldConflict' }]);
  expect((await h.get(MAP)).data).toEqual({ key: 'theirs' });
});

test('an extra that cannot be restored does not keep the updater on its failed version', async () => {
  const deploy = (key: string) => `deploy rte --extra ${h.file(configMap('default/map', { key }))}`;
  await h.ok(`${deploy('old')} --wait`);
  h.nodes.fate = ({ spec }) =>
    spec?.containers[0]?.args?.includes('-v=9') ? recordedFailure('crash-loop') : 'run';
  const relay = await h.relay();
  let claimed: Promise<unknown> | undefined;
  relay.handle = async (exchange) => {
    const labels = { 'kustomize.toolkit.fluxcd.io/name': 'apps' };
    if (
      exchange.path.includes('/pods?') &&
      relay.writes.some(({ path }) => path.includes('/configmaps/map?'))
    )
      await (claimed ??= h.edit(MAP, { metadata: { labels } }, 'kustomize-controller'));
    return exchange.forward();
  };
  const { rollback } = await h.json(1, `${deploy('new')} --atomic --updater-verbose 9`, relay.via);
  expect(rollback?.objects).toMatchObject(
    expect.arrayContaining([
      expect.objectContaining({ name: 'map', action: 'failed' }),
      expect.objectContaining({ kind: 'DaemonSet', action: 'configured' }),
    ]) as object,
  );
});

test('a new pod on a node that is down does not hold up --atomic', async () => {
  await h.ok('deploy rte --wait');
  const isNew = ({ metadata }: Pod) => metadata.namespace === NFD.namespace;
  h.nodes.fate = (pod) => (isNew(pod) ? 'hold' : 'run');
  h.nodes.lingers = (pod) => isNew(pod) && pod.spec?.nodeName === 'worker-1';
  const running = h.tasd('deploy nfd --replace-updater --atomic -T 20s -o json');
  await eventually(() => [...h.nodes.pods.values()].filter(isNew).length === 2);
  const down = { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } };
  await h.kubectl(['patch', 'node', 'worker-1', '--subresource=status', '-p', JSON.stringify(down)]);
  h.nodes.fate = (pod) => (isNew(pod) ? recordedFailure('crash-loop') : 'run');
  expect(JSON.parse((await running).stdout)).toMatchObject({ ok: false, rollback: { ok: true } });
  expect(await h.has(RTE)).toBe(true);
});

test("a canary tries a change that only takes back someone's edit", async () => {
  await h.ok('deploy rte --wait');
  await h.kubectl(`set image -n ${RTE_NAMESPACE} daemonset/${RTE.name} ${RTE.name}=hotfix`);
  await h.kubectl(`rollout status -n ${RTE_NAMESPACE} daemonset/${RTE.name}`);
  const before = await h.podsByNode();
  h.nodes.fate = ({ spec }) =>
    spec?.containers[0]?.image === 'hotfix' ? 'run' : recordedFailure('crash-loop');
  expect((await h.json(1, 'deploy rte --force-conflicts --canary 1')).rollback?.ok).toBe(true);
  expect((await h.get<Workload>(RTE)).spec.template.spec.containers[0]?.image).toBe('hotfix');
  expect((await h.podsByNode())['worker-1']).toBe(before['worker-1']);
});

test('the orphaned pods of a render count as an updater, and are left to their owner', async () => {
  await h.ok('deploy api --wait');
  await h.kubectl(
    `apply -f ${h.file(...(await render({ components: ['rte'] })).filter(({ kind }) => kind !== CRD.kind))}`,
  );
  await eventually(async () => (await h.topologies()).length === 2);
  await h.kubectl(`delete daemonset/${RTE.name} -n ${RTE_NAMESPACE} --cascade=orphan`);
  expect((await h.json(1, 'deploy nfd --replace-updater')).errors).toMatchObject([
    { reason: 'SecondUpdater', nodes: ['worker-0', 'worker-1'] },
  ]);
  await h.kubectl(`delete pods --all -n ${RTE_NAMESPACE}`);
  await h.ok('deploy nfd');
});

test('an updater under another name is known by its mounts and its rights', async () => {
  const volumes = [{ name: 'socket', hostPath: { path: '/var/lib/kubelet/pod-resources' } }];
  const spec = { serviceAccountName: 'agent', volumes, containers: [{ name: 'agent', image: 'agent' }] };
  const role = (verb: string) => ({
    rules: [{ apiGroups: ['topology.node.k8s.io'], resources: ['noderesourcetopologies'], verbs: [verb] }],
  });
  const subjects = [{ kind: 'ServiceAccount', namespace: 'default', name: 'agent' }];
  await h.plant(
    rbac('ClusterRole', 'agent', role('get')),
    rbac('ClusterRoleBinding', 'agent', { roleRef: { ...roleRef, name: 'agent' }, subjects }),
    workload('DaemonSet', 'default/agent', spec),
  );
  await h.ok('deploy rte --dry-run');
  await h.edit({ ...CLUSTER_ROLE, name: 'agent' }, role('update'));
  expect((await h.json(1, 'deploy rte')).errors).toMatchObject([{ reason: 'SecondUpdater' }]);
});

test("a caching scheduler's deploy deletes no pod of another tool's updater, whose rollout has stalled", async () => {
  const apply = async (verbose: number) =>
    h.kubectl(
      'apply --server-side --field-manager helm -f -',
      (await h.ok(`render rte --updater-verbose ${verbose}`)).stdout,
    );
  await apply(2);
  await h.kubectl(`rollout status daemonset/${RTE.name} -n ${RTE_NAMESPACE}`);
  await h.nodes.setReady('worker-1', false);
  const down = [...h.nodes.pods.values()].find(({ spec }) => spec?.nodeName === 'worker-1');
  h.nodes.lingers = ({ metadata }) => metadata.uid === down?.metadata.uid;
  await h.kubectl(`delete pod ${down?.metadata.name ?? ''} -n ${RTE_NAMESPACE} --wait=false`);
  await apply(3);
  const relay = await h.relay();
  await h.ok('deploy scheduler --sched-resync-period 5s --max-unready 1', relay.via);
  expect(
    relay.writes.filter(
      ({ path }) => /\/(pods|noderesourcetopologies)\//.test(path) && !path.includes('definitions'),
    ),
  ).toEqual([]);
});
