import { describe, expect, test } from 'vitest';
import { CLUSTER_ROLE, CONFIG_MAP, CRD, NAMESPACE, SERVICE_ACCOUNT } from '../../../src/kube/kinds.js';
import { condition, type KubeObject, refOf } from '../../../src/kube/objects.js';
import type { Workload } from '../../../src/kube/types.js';
import { eventually } from '../../cluster/processes.js';
import { CLI, run } from '../../cluster/run.js';
import { actions, changes, CRD_NAME, EXPIRY, Harness, NFD, RTE, RTE_NAMESPACE } from '../harness.js';
import { configMap, definition, namespace, object, podSpec, rbac, workload } from '../objects.js';

const h = new Harness({ keepApi: false });
const WORKERS = ['worker-0', 'worker-1', 'worker-2'];

describe('deploy', () => {
  test('creates the CRD and RTE in order over one connection, and a rerun writes only its lock', async () => {
    const relay = await h.relay();
    const report = await h.json(0, 'deploy rte --wait', relay.via);
    expect(report).toMatchObject({ ok: true, context: 'local', warnings: [], errors: [] });
    expect(report.objects.at(-1)).toEqual({ component: 'rte', ...RTE, action: 'created' });
    expect(new Set(report.objects.map(({ action }) => action))).toEqual(new Set(['created']));
    expect(await h.topologies()).toEqual(WORKERS);
    expect(relay.connections).toBe(1);
    expect(relay.mostInFlight).toBeGreaterThan(1);
    const order = relay.writes
      .filter(({ path }) => !/tasd-(history|revision)/.test(path))
      .map(({ path }) => /([^/]+)\/[^/]+\?/.exec(path)?.[1]);
    expect(order.slice(0, 2)).toEqual(['configmaps', 'configmaps']);
    expect(order.indexOf('namespaces')).toBeLessThan(order.indexOf('serviceaccounts'));
    expect(order.at(-1)).toBe('daemonsets');
    for (const { headers, path } of relay.log.filter(({ writes, method }) => writes && method !== 'DELETE')) {
      expect([headers['content-type'], path.includes('fieldManager=tasd')]).toEqual([
        'application/apply-patch+yaml',
        true,
      ]);
    }

    relay.log.length = 0;
    expect(changes(await h.json(0, 'deploy RTE --wait', relay.via))).toEqual([]);
    expect(relay.writes).toEqual([]);
  });

  test('rolls the pods once when their ConfigMap changes, and waits for that generation', async () => {
    await h.ok(`deploy rte --wait --rte-config-file ${h.file('resourceExclude: {}')}`);
    const before = await h.podsByNode();
    const flags = `--wait --rte-config-file ${h.file('resourceExclude: {"*": [memory]}')}`;
    expect(changes(await h.json(0, `deploy rte ${flags}`))).toEqual([
      'configured ConfigMap rte-config',
      `configured DaemonSet ${RTE.name}`,
    ]);
    const after = await h.podsByNode();
    for (const node of WORKERS) expect(after[node]).not.toBe(before[node]);
    await h.ok(`deploy rte ${flags}`);
    expect(await h.podsByNode()).toEqual(after);
  });

  test('refuses a taken name before any write, naming the object and its owner', async () => {
    await h.plant(rbac('ClusterRole', 'rte', {}, { annotations: { 'meta.helm.sh/release-name': 'theirs' } }));
    const relay = await h.relay();
    for (const flags of ['', '--adopt --force-conflicts --recreate']) {
      const report = await h.json(1, `deploy rte ${flags}`, relay.via);
      expect(report.errors).toMatchObject([
        {
          reason: 'Claimed',
          message: 'ClusterRole rte already exists and belongs to the Helm release "theirs".',
        },
      ]);
      expect(actions(report)).toContain('failed ClusterRole rte');
    }
    expect(relay.writes).toEqual([]);
  });

  test("uses someone else's compatible CRD and namespace, and never changes or removes them", async () => {
    await h.plant(
      definition('topology.node.k8s.io', 'NodeResourceTopology', 'noderesourcetopologies', {
        version: 'v1alpha2',
      }),
      namespace(RTE_NAMESPACE),
    );
    await h.kubectl(`wait --for condition=Established crd/${CRD_NAME}`);
    const theirs = () =>
      Promise.all([h.get({ ...CRD, name: CRD_NAME }), h.get({ ...NAMESPACE, name: RTE_NAMESPACE })]);
    const before = await theirs();
    expect(actions(await h.json(0, 'deploy rte --wait --adopt'))).toContain(
      `unchanged CustomResourceDefinition ${CRD_NAME}`,
    );
    await h.ok('status');
    await h.ok('remove --wait --force');
    expect(await theirs()).toEqual(before);
  });

  test('refuses an incompatible CRD', async () => {
    await h.plant(
      definition('topology.node.k8s.io', 'NodeResourceTopology', 'noderesourcetopologies', {
        version: 'v1alpha1',
      }),
    );
    expect((await h.exits(1, 'deploy rte')).stderr).toContain('is incompatible: it does not serve v1alpha2');
    expect(await h.has({ ...NAMESPACE, name: RTE_NAMESPACE })).toBe(false);
  });

  test("refuses a second updater on the same nodes, tasd's or anyone's, and allows one on others", async () => {
    await h.label('worker-0', { pool: 'theirs' });
    await h.label('worker-1', { pool: 'ours' });
    await h.plant(
      workload(
        'DaemonSet',
        'default/their-nfd',
        podSpec({ command: ['nfd-topology-updater'] }, { nodeSelector: { pool: 'theirs' } }),
      ),
    );
    const { errors } = await h.json(1, 'deploy rte');
    expect(errors).toMatchObject([{ reason: 'SecondUpdater', nodes: ['worker-0'] }]);
    expect(errors[0]?.message).toContain('DaemonSet default/their-nfd');
    await h.exits(1, 'deploy rte nfd --node-selector pool=ours');
    await h.ok('deploy rte --node-selector pool=ours');
    expect((await h.exits(1, 'deploy nfd --node-selector pool=ours')).stderr).toContain('--replace-updater');
  });

  test('reports every failure, skips what depends on them, and converges on a rerun', async () => {
    const lift = await h.forbid('CREATE', ['clusterroles', 'networkpolicies'], () =>
      h.kubectl('create clusterrole probe --verb get --resource pods --dry-run=server'),
    );
    const report = await h.json(1, 'deploy rte --wait');
    expect(report.errors).toHaveLength(2);
    expect(actions(report)).toEqual(
      expect.arrayContaining([
        'failed ClusterRole rte',
        `failed NetworkPolicy ${RTE.name}`,
        'skipped ClusterRoleBinding rte',
        `skipped DaemonSet ${RTE.name}`,
        'created ServiceAccount rte',
      ]),
    );
    await lift();
    await h.ok('deploy rte --wait');
  });

  test('creates race-free: version 1 makes an absent object of each kind, and is refused for a present one', async () => {
    const { items } = await h.json<{ items: KubeObject[] }>(
      0,
      'render rte scheduler --metrics --distribution gke --topology-manager-policy none --topology-manager-scope pod',
    );
    const lease = {
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name: 'probe', namespace: 'default' },
    };
    for (const item of [...items, lease]) {
      await h.api.create(item);
      await expect(h.api.create(item), item.kind).rejects.toMatchObject({ code: 409 });
    }
  });

  test('labels every object and keeps an ApplySet parent, whose newer format it refuses', async () => {
    await h.ok('deploy rte');
    const ref = refOf({ ...CONFIG_MAP, namespace: 'kube-system', name: 'tasd-rte' });
    const { labels, annotations } = (await h.get(ref)).metadata;
    expect(annotations).toMatchObject({ 'applyset.kubernetes.io/additional-namespaces': RTE_NAMESPACE });
    expect(annotations?.['applyset.kubernetes.io/contains-group-kinds']).toContain(
      'DaemonSet.apps,Namespace',
    );
    for (const member of [
      RTE,
      { ...CLUSTER_ROLE, name: 'rte' },
      { ...SERVICE_ACCOUNT, namespace: RTE_NAMESPACE, name: 'rte' },
    ]) {
      expect((await h.get(member)).metadata.labels).toMatchObject({
        'app.kubernetes.io/managed-by': 'tasd',
        'applyset.kubernetes.io/part-of': labels?.['applyset.kubernetes.io/id'],
      });
    }
    await h.edit(ref, { data: { format: '2' } });
    for (const command of ['deploy rte', 'remove rte', 'status'])
      expect((await h.exits(1, command)).stderr).toMatch(/in format 2.*\n.*Upgrade tasd/);
  });

  test("leaves alone a stranger's ConfigMap under the inventory's name", async () => {
    await h.plant(configMap('kube-system/tasd-rte'));
    expect((await h.exits(1, 'deploy rte')).stderr).toContain('where tasd keeps its inventory');
    await h.ok('remove');
    expect(await h.baseline.added()).toEqual(['ConfigMap kube-system/tasd-rte']);
  });
});

describe('render', () => {
  test.each(['', 'nfd --metrics', 'scheduler -R 2 --sched-resync-period 5s'])(
    '"%s" passes strict server-side apply',
    async (flags) => {
      const { stdout } = await h.ok(`render ${flags}`);
      const applied = await h.kubectl(
        'apply --server-side --validate=strict --warnings-as-errors -f -',
        stdout,
      );
      expect(applied.match(/serverside-applied/g)).toHaveLength(stdout.match(/^---$/gm)?.length ?? 0);
    },
  );

  test('--output-dir is accepted by kubectl apply -k', async () => {
    const directory = `${h.cluster.plane.directory}/rendered`;
    await h.ok(`render --output-dir ${directory}`);
    await h.kubectl(`apply -k ${directory}`);
    expect(await h.has(RTE)).toBe(true);
  });
});

describe('--wait', () => {
  test('times out naming each node whose pod or NRT is not there yet', async () => {
    h.nodes.fate = ({ spec }) =>
      spec?.nodeName === 'worker-1' ? 'hold' : spec?.nodeName === 'worker-2' ? 'idle' : 'run';
    await h.ok('deploy nfd');
    await eventually(
      async () =>
        (await h.topologies()).length === 1 && (await h.get<Workload>(NFD)).status?.numberReady === 2,
    );
    const { errors } = await h.json(1, `deploy nfd --wait --timeout ${EXPIRY}`);
    expect(errors).toMatchObject([
      { reason: 'Timeout', nodes: expect.arrayContaining(['worker-1', 'worker-2']) as unknown },
    ]);
    expect(errors[0]?.message).toMatch(
      /after 10s waiting for DaemonSet tas-nfd\/.*ready 1\/3.*worker-1\): pod not ready.*worker-2\): no NodeResourceTopology yet/,
    );
  });

  test('fails at once for a DaemonSet that matches no node, unless --allow-empty', async () => {
    const { errors } = await h.json(1, 'deploy rte --wait --node-selector pool=none');
    expect(errors).toMatchObject([{ reason: 'NoMatchingNodes' }]);
    await h.ok('deploy rte --wait --node-selector pool=none --allow-empty');
  });

  test("an extra's DaemonSet for another architecture leaves the stack healthy", async () => {
    const nodeSelector = { 'kubernetes.io/arch': 'ppc64le' };
    const extra = h.file(workload('DaemonSet', 'default/plugin', podSpec({}, { nodeSelector })));
    await h.ok(`deploy rte --wait --allow-empty --extra ${extra}`);
    expect((await h.ok('status')).stdout).toContain('default/plugin has no pods');
  });

  test('ends soon after a pod has gone whose anti-affinity kept the updater off its node', async () => {
    const labelSelector = { matchLabels: { 'app.kubernetes.io/name': RTE.name } };
    const term = { topologyKey: 'kubernetes.io/hostname', namespaceSelector: {}, labelSelector };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
    const nodeSelector = { 'kubernetes.io/hostname': 'worker-0' };
    // With a lower priority, the updater's pod would preempt it.
    const spec = podSpec({}, { nodeSelector, affinity, priorityClassName: 'system-node-critical' });
    await h.plant(object('v1', 'Pod', 'default/old', { spec }));
    await eventually(() => h.nodes.pods.get('default/old')?.spec?.nodeName);
    const running = h.ok('deploy rte --wait');
    await eventually(() =>
      [...h.nodes.pods.values()].some((each) => condition(each, 'PodScheduled')?.reason === 'Unschedulable'),
    );
    await h.kubectl('delete pod old');
    await running;
  });

  test('refuses a tainted worker that aligns, until --toleration covers it', async () => {
    await h.nodes.add('gpu-0', { taints: [{ key: 'gpu', value: 'yes', effect: 'NoSchedule' }] });
    expect((await h.exits(1, 'deploy rte')).stderr).toContain('with --toleration gpu=yes:NoSchedule added');
    await h.ok('deploy rte --wait --toleration gpu=yes:NoSchedule');
    expect(await h.topologies()).toContain('gpu-0');
  });

  test('polls where a watch is forbidden', async () => {
    const user = await h.asUserWith({
      apiGroups: ['*'],
      resources: ['*'],
      verbs: ['get', 'list', 'create', 'patch', 'delete', 'escalate', 'bind'],
    });
    const { stderr } = await h.ok('deploy rte --wait --wait-interval 200ms -v 4', user);
    expect(stderr).toMatch(/watch=true.* 403 /);
    expect(await h.topologies()).toEqual(WORKERS);
    await h.ok('remove rte --wait -E 200ms', user);
    expect(await h.has({ ...NAMESPACE, name: RTE_NAMESPACE })).toBe(false);
  });
});

describe('output', () => {
  test('is plain lines in a pipe, and live progress in a terminal', async () => {
    h.nodes.fate = ({ spec }) => (spec?.nodeName === 'worker-1' ? 'hold' : 'run');
    const piped = h.tasd('deploy rte --wait');
    await eventually(() => piped.stderr().includes('ready 2/3'));
    piped.child.kill('SIGTERM');
    const { stdout, stderr } = await piped;
    expect(stderr).toContain(`Context: local (${h.cluster.plane.server})`);
    expect(stdout).toContain(`created    DaemonSet ${RTE_NAMESPACE}/${RTE.name}\n`);
    expect(stdout + stderr).not.toContain('\u001b');

    const command = `stty cols 80; ${process.execPath} ${CLI} deploy rte --wait -T ${EXPIRY}`;
    const terminal = await run('script', ['-qec', command, '/dev/null'], {
      env: { KUBECONFIG: h.cluster.plane.kubeconfig, TERM: 'xterm' },
    });
    expect(terminal.code).toBe(1);
    expect(terminal.stdout).toContain('\u001b[');
    expect(terminal.stdout.match(/ready 2\/3 \(\d+\.\ds\)/g)?.length).toBeGreaterThan(2);
  });

  test('finishes the deploy when its reader goes away', async () => {
    const running = h.tasd('deploy rte');
    running.child.stdout?.destroy();
    expect(await running).toMatchObject({ code: 0, stderr: expect.not.stringContaining('EPIPE') as unknown });
    expect(await h.has(RTE)).toBe(true);
  });
});
