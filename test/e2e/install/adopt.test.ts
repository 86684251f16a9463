import { expect, test } from 'vitest';
import { CLUSTER_ROLE, CONFIG_MAP, CRD, NAMESPACE } from '../../../src/kube/kinds.js';
import { isTerminating, type KubeObject } from '../../../src/kube/objects.js';
import type { Workload } from '../../../src/kube/types.js';
import { actions, changes, CRD_NAME, Harness, RTE, RTE_NAMESPACE, SCHEDULER } from '../harness.js';
import {
  configMap,
  definition,
  namespace,
  object,
  podSpec,
  rbac,
  recordedFailure,
  workload,
} from '../objects.js';

const h = new Harness({ keepApi: false });
const POD_GROUPS = 'CustomResourceDefinition podgroups.scheduling.sigs.k8s.io';

function account(home: string, name: string): KubeObject[] {
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name };
  return [
    object('v1', 'ServiceAccount', `${home}/${name}`),
    rbac('ClusterRole', name, { rules: [{ apiGroups: [''], resources: ['endpoints'], verbs: ['get'] }] }),
    rbac('ClusterRoleBinding', name, {
      roleRef,
      subjects: [{ kind: 'ServiceAccount', namespace: home, name }],
    }),
  ];
}

const denyAll = (path: string) =>
  object('networking.k8s.io/v1', 'NetworkPolicy', path, {
    spec: { podSelector: {}, policyTypes: ['Ingress', 'Egress'] },
  });

/** The predecessor's names and selectors, made as it makes them: by POST, with no labels. */
async function installPredecessor(updater: 'rte' | 'nfd'): Promise<void> {
  h.nodes.fate = ({ metadata }) => (metadata.annotations?.['tasd/revision'] ? 'run' : 'idle');
  const containers = [
    {
      name: RTE.name,
      image: 'old',
      command: ['/bin/resource-topology-exporter'],
      env: [{ name: 'STALE', value: '1' }],
    },
    { name: 'shared-pool-container', image: 'pause' },
  ];
  const rte = [
    namespace(RTE_NAMESPACE),
    ...account(RTE_NAMESPACE, 'rte'),
    denyAll(`${RTE_NAMESPACE}/rte-default-deny-all`),
    workload(
      'DaemonSet',
      `${RTE_NAMESPACE}/${RTE.name}`,
      { containers, volumes: [{ name: 'host-kubelet', hostPath: { path: '/var/lib/kubelet' } }] },
      {},
      { name: 'resource-topology' },
    ),
  ];
  const nfd = [
    namespace('node-feature-discovery'),
    ...account('node-feature-discovery', 'nfd-topology-updater'),
    workload(
      'DaemonSet',
      'node-feature-discovery/nfd-topology-updater',
      podSpec({ command: ['nfd-topology-updater'] }),
    ),
  ];
  await h.plantAs(
    'deployer-v0.20.0-linux-amd64',
    definition('topology.node.k8s.io', 'NodeResourceTopology', 'noderesourcetopologies', {
      version: 'v1alpha2',
    }),
    definition('scheduling.sigs.k8s.io', 'PodGroup', 'podgroups'),
    ...(updater === 'rte' ? rte : nfd),
    namespace('tas-scheduler'),
    ...account('tas-scheduler', SCHEDULER.name),
    ...account('tas-scheduler', 'topology-aware-controller'),
    configMap('tas-scheduler/scheduler-config', { 'scheduler-config.yaml': 'old', stale: 'yes' }),
    denyAll(`tas-scheduler/${SCHEDULER.name}-default-deny-all`),
    workload(
      'Deployment',
      `tas-scheduler/${SCHEDULER.name}`,
      podSpec({ name: SCHEDULER.name, args: ['/bin/kube-scheduler'] }),
      {},
      { component: 'scheduler' },
    ),
    workload('Deployment', 'tas-scheduler/topology-aware-controller'),
  );
}

test("takes over the predecessor's install in place, sheds what is stale, and removes its leftovers", async () => {
  await installPredecessor('rte');
  const uids = () =>
    Promise.all(
      [RTE, SCHEDULER, { ...CRD, name: CRD_NAME }].map(async (ref) => (await h.get(ref)).metadata.uid),
    );
  const before = await uids();
  expect((await h.exits(1, 'deploy')).stderr).toMatch(/belongs to the field manager "deployer.*\n.*--adopt/);
  await h.ok('validate');
  expect((await h.exits(3, 'diff --adopt')).stdout).toMatch(/^- +name: shared-pool-container/m);

  const deleted = changes(await h.json(0, 'deploy --adopt --wait')).filter((line) =>
    line.startsWith('deleted'),
  );
  expect(deleted).toEqual(
    ['ClusterRole', 'ClusterRoleBinding', 'Deployment']
      .map((kind) => `deleted ${kind} topology-aware-controller`)
      .concat(
        'deleted NetworkPolicy rte-default-deny-all',
        `deleted NetworkPolicy ${SCHEDULER.name}-default-deny-all`,
        'deleted ServiceAccount topology-aware-controller',
      ),
  );
  expect(await uids()).toEqual(before);
  expect(JSON.stringify((await h.get<Workload>(RTE)).spec)).not.toMatch(/shared-pool|STALE|"host-kubelet"/);
  expect(
    Object.keys(
      (await h.get({ ...CONFIG_MAP, namespace: 'tas-scheduler', name: 'scheduler-config' })).data as object,
    ),
  ).toEqual(['scheduler-config.yaml']);
  await h.ok('diff');
  await h.ok('remove');
  await h.expectOnly([POD_GROUPS]);
});

test("replaces the predecessor's NFD DaemonSet, and leaves its namespace", async () => {
  await installPredecessor('nfd');
  expect((await h.exits(1, 'deploy nfd')).stderr).toContain('--adopt');
  expect(
    actions(
      await h.json(0, 'deploy topology-updater --updater-type NFD --adopt --wait --updater-sync-period 1s'),
    ),
  ).toContain('deleted DaemonSet nfd-topology-updater');
  expect([
    isTerminating(await h.get({ ...NAMESPACE, name: 'node-feature-discovery' })),
    [...h.nodes.doubled],
  ]).toEqual([false, []]);
});

test("remove --adopt removes the predecessor's install, to which the refusal points", async () => {
  await installPredecessor('rte');
  expect((await h.exits(1, 'remove')).stderr).toContain('Pass --adopt to remove that install');
  await h.ok('remove --adopt');
  await h.expectOnly([POD_GROUPS]);
});

test.each(['apply', 'apply --server-side'])(
  'takes over, or removes, a render installed by kubectl %s',
  async (verb) => {
    const install = async () =>
      h.kubectl(`${verb} -f -`, (await h.ok('render --metrics --updater-notif-enable')).stdout);
    await install();
    const { uid } = (await h.get(RTE)).metadata;
    await h.exits(1, 'deploy');
    expect(changes(await h.json(0, 'deploy --adopt'))).toContain(`deleted Service ${RTE.name}-metrics`);
    const adopted = await h.get(RTE);
    expect([adopted.metadata.uid, JSON.stringify(adopted).includes('notify')]).toEqual([uid, false]);
    await h.ok('diff');

    await h.baseline.restore();
    await install();
    // A render marks its namespaces and its CRD to be kept.
    await h.ok('remove --adopt --delete-data');
    await h.expectOnly([]);
  },
);

test("leaves NFD's own objects, although they have the predecessor's names", async () => {
  await h.plant(
    namespace('node-feature-discovery'),
    ...account('node-feature-discovery', 'nfd-topology-updater'),
  );
  const before = await h.baseline.added();
  await h.ok('deploy nfd --adopt');
  await h.ok('remove --adopt');
  await h.expectOnly(before);
});

test('remove --adopt reports each object once', async () => {
  await h.plant(rbac('ClusterRole', 'rte'));
  const lines = (await h.ok('remove rte --adopt')).stdout.trim().split('\n');
  expect(lines.filter((line) => /^kept +ClusterRole rte\b/.test(line))).toHaveLength(1);
  expect(lines).toEqual([...new Set(lines)]);
});

test('a namesake that appears during the run is not adopted, and so not deleted when the run is undone', async () => {
  const relay = await h.relay();
  let planted: Promise<unknown> | undefined;
  relay.handle = async (exchange) => {
    if (exchange.writes && exchange.path.includes('/clusterroles/rte?'))
      await (planted ??= h.plant(rbac('ClusterRole', 'rte')));
    return exchange.forward();
  };
  expect((await h.json(1, 'deploy rte --adopt --atomic', relay.via)).errors).toMatchObject([
    { reason: 'NotOwned' },
  ]);
  expect(await h.has({ ...CLUSTER_ROLE, name: 'rte' })).toBe(true);
});

test("undoing a first deploy keeps the CRD that someone else's updater needs", async () => {
  const theirs = podSpec({ command: ['nfd-topology-updater'] }, { nodeSelector: { pool: 'theirs' } });
  await h.plant(workload('DaemonSet', 'default/their-nfd', theirs));
  await h.nodes.add('ours', { labels: { pool: 'ours' } });
  h.nodes.fate = () => recordedFailure('crash-loop');
  await h.exits(1, 'deploy rte --atomic --node-selector pool=ours');
  expect([await h.has(RTE), await h.has({ ...CRD, name: CRD_NAME })]).toEqual([false, true]);
});
