import { describe, expect, test } from 'vitest';
import type { ExplainReport } from '../../../src/check/explain.js';
import type { StatusReport } from '../../../src/check/status.js';
import { CLUSTER_ROLE, LEASE, NODE, TOPOLOGY } from '../../../src/kube/kinds.js';
import type { Pod } from '../../../src/kube/types.js';
import type { TopologyObject } from '../../../src/numa/zones.js';
import type { ValidateReport } from '../../../src/prepare/validate.js';
import { ALIGNED, UNALIGNED } from '../../cluster/kubelets.js';
import { eventually } from '../../cluster/processes.js';
import { KUBERNETES_MINOR } from '../../cluster/programs.js';
import { Harness, refuses, RTE, RTE_NAMESPACE, SCHEDULER } from '../harness.js';
import {
  configMap,
  guaranteed,
  namespace,
  object,
  pod,
  podSpec,
  rbac,
  recordedFailure,
  workload,
} from '../objects.js';

/** The stand-in for the scheduler has no NUMA plugin, and would bind such a pod. */
const UNBOUND = { schedulerName: SCHEDULER.name, schedulingGates: [{ name: 'test' }] };
const h = new Harness();
const CONTROL_PLANE = 'node-role.kubernetes.io/control-plane';
const MASTER = {
  labels: { [CONTROL_PLANE]: '' },
  taints: [{ key: CONTROL_PLANE, effect: 'NoSchedule' }],
  kubelet: UNALIGNED,
};
const nrt = (name: string) => ({ ...TOPOLOGY, name });

describe('validate', () => {
  test('passes aligned workers, and passes over a node that is control plane only', async () => {
    await h.nodes.add('master', MASTER);
    expect((await h.ok('validate')).stdout).toBe(
      'PASSED>>: 3 kubelets checked and ready for NUMA alignment.\n',
    );
    await h.nodes.add('both', { ...MASTER, taints: [] });
    expect(new Set((await h.json<ValidateReport>(3, 'validate')).errors.map(({ node }) => node))).toEqual(
      new Set(['both']),
    );
    await h.ok('validate -l kubernetes.io/hostname=worker-1');
    await h.exits(1, 'validate -l no=match');
  });

  test('groups nodes with the same findings, and gives fragments that pass once merged', async () => {
    const { configs } = h.nodes.kubelets;
    configs
      .set('worker-0', UNALIGNED)
      .set('worker-1', UNALIGNED)
      .set('worker-2', { ...ALIGNED, evictionHard: { 'memory.available': '5%' } });
    const { stdout } = await h.exits(3, 'validate');
    expect(stdout).toMatch(
      /^ERROR#000: 2 nodes \(worker-0, worker-1\): CPU manager policy: found none, expected static\.$/m,
    );
    expect(stdout).toContain(
      'rm -f /var/lib/kubelet/cpu_manager_state /var/lib/kubelet/memory_manager_state',
    );
    const { errors, fixes } = JSON.parse((await h.exits(3, 'validate -J')).stdout) as ValidateReport;
    expect(errors[0]).toMatchObject({
      node: 'worker-0',
      area: 'kubelet',
      component: 'CPU manager',
      setting: 'policy',
      expected: 'static',
      detected: 'none',
    });
    expect(fixes.map(({ nodes }) => nodes)).toEqual([['worker-0', 'worker-1'], ['worker-2']]);
    for (const { nodes, kubeletConfig } of fixes)
      for (const node of nodes) configs.set(node, { ...configs.get(node), ...kubeletConfig });
    await h.ok('validate');
  });

  test('never passes a node that it could not read, and only warns of advice', async () => {
    h.nodes.kubelets.configs.set('worker-0', { ...ALIGNED, cpuManagerReconcilePeriod: '1m0s' });
    expect(await h.json(0, 'validate')).toMatchObject({
      success: true,
      warnings: [{ node: 'worker-0', setting: 'reconcile period' }],
    });
    h.nodes.kubelets.configs.delete('worker-1');
    expect(await h.json(1, 'validate')).toMatchObject({
      success: false,
      errors: [{ node: 'worker-1', reason: 'Unreadable' }],
    });
  });

  test('reports what would block a deploy', async () => {
    await h.nodes.add('tainted', { taints: [{ key: 'gpu', effect: 'NoSchedule' }] });
    await h.plant(
      namespace(RTE_NAMESPACE, { 'pod-security.kubernetes.io/enforce': 'restricted' }),
      workload('DaemonSet', 'default/theirs', podSpec({ command: ['nfd-topology-updater'] })),
    );
    const { errors, warnings } = await h.json<ValidateReport>(
      3,
      'validate',
      await h.asUserWith({ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] }),
    );
    expect(errors.map(({ component }) => component)).toEqual(
      expect.arrayContaining(['permissions', 'topology updater', 'Pod Security', 'taints']),
    );
    expect(warnings).toEqual([]);
  });

  test('never passes a deploy that it could not check, or that no flag would allow', async () => {
    const relay = await h.relay();
    relay.handle = (exchange) =>
      exchange.path.startsWith('/apis/apps/v1/daemonsets')
        ? exchange.answer(500, 'broken')
        : exchange.forward();
    expect(await h.json(1, 'validate', relay.via)).toMatchObject({ success: false, complete: false });
    await h.plant(rbac('ClusterRole', 'rte', {}, { annotations: { 'meta.helm.sh/release-name': 'theirs' } }));
    expect((await h.json(3, 'validate')).errors).toMatchObject([{ reason: 'Claimed' }]);
  });

  test('setup deploys only on a pass', async () => {
    h.nodes.kubelets.configs.set('worker-0', UNALIGNED);
    expect(await h.json(3, 'setup --wait')).toMatchObject({ success: false, objects: [] });
    expect(await h.has(RTE)).toBe(false);
    h.nodes.kubelets.configs.set('worker-0', ALIGNED);
    const input = JSON.stringify(configMap('piped'));
    expect((await h.ok('setup --wait --extra -', { input })).stdout).toMatch(
      /^PASSED>>:[^]*piped[^]*created +Deployment/,
    );
  });
});

describe('status', () => {
  async function findings(code = 3): Promise<string[]> {
    const report = await h.json<StatusReport>(code, 'status');
    for (const { hint } of report.findings) expect(hint).not.toBe('');
    return report.findings.map(({ severity, reason, node }) => `${severity} ${reason} ${node}`.trim());
  }

  test('says when nothing is installed, and finds nothing in a healthy cluster', async () => {
    await h.ok('remove');
    expect(await findings()).toEqual(['error NotInstalled']);
    await h.nodes.add('master', MASTER);
    await h.ok('deploy --wait -R 2');
    expect(await findings(0)).toEqual([]);
    expect((await h.ok('status')).stdout).toMatch(/^rte +v0\.24\.0 +ready 3\/3$[^]*The stack is healthy/m);
    h.nodes.kubelets.configs.delete('worker-0');
    expect(await findings(1)).toEqual([]);
  });

  test('finds a missing object, a node with no NRT, and an NRT whose updater is gone', async () => {
    await h.ok('deploy rte --wait');
    await h.delete({ ...CLUSTER_ROLE, name: 'rte' });
    // Until the authorizer has noticed, the updater could write the object again.
    const asRte = `--as system:serviceaccount:${RTE_NAMESPACE}:rte`;
    await eventually(() => refuses(h.kubectl(`get noderesourcetopology worker-1 ${asRte}`), 'Forbidden'));
    await h.delete(nrt('worker-1'));
    await h.edit({ ...NODE, name: 'worker-2' }, { spec: { taints: [{ key: 'out', effect: 'NoExecute' }] } });
    await eventually(async () => !(await h.podsByNode())['worker-2']);
    expect(await findings()).toEqual([
      'error Missing',
      'error NoTopology worker-1',
      'error UncheckedNodes worker-2',
      'error StaleTopology worker-2',
    ]);
  });

  test('finds an NRT that an earlier Node owns, and a pod that crashes', async () => {
    await h.ok('deploy rte --wait');
    const earlier = {
      apiVersion: 'v1',
      kind: 'Node',
      name: 'worker-0',
      uid: '00000000-0000-0000-0000-000000000000',
    };
    // The finalizer keeps the garbage collector from being quicker than the test.
    await h.edit(nrt('worker-0'), {
      metadata: { ownerReferences: [earlier], finalizers: ['tasd.test/hold'] },
    });
    h.nodes.fate = ({ spec }) => (spec?.nodeName === 'worker-1' ? recordedFailure('crash-loop') : 'run');
    await expect
      .poll(findings, { timeout: 30_000 })
      .toEqual([
        'error NotReady',
        'error CrashLoop',
        'error EarlierNode worker-0',
        'error StaleTopology worker-1',
      ]);
  });

  test("finds empty zones, a policy unlike the kubelet's, a missing device and fatal zone numbers", async () => {
    await h.nodes.add('stock', { kubelet: UNALIGNED });
    await h.ok('deploy rte --wait');
    h.nodes.kubelets.configs.set('worker-0', { ...ALIGNED, topologyManagerScope: 'pod' });
    await h.nodes.setStatus('worker-1', { allocatable: { 'x.io/nic': '2' } });
    const [first, second] = (await h.get<TopologyObject>(nrt('worker-2'))).zones ?? [];
    await h.edit(nrt('worker-2'), { zones: [first, { ...second, name: 'node-2' }] });
    expect(await findings()).toEqual([
      'error EmptyZones stock',
      'error EmptyZones stock',
      'warning NotAligning stock',
      'error PolicyMismatch worker-0',
      'warning DeviceMissing worker-1',
      'error FatalZones worker-2',
    ]);
  });

  test('finds a lease with no holder, and pods that failed or wait on alignment', async () => {
    await h.ok('deploy --wait -R 2');
    // Replicas that are still at work would take the Lease again.
    const idles = ({ metadata }: Pod) => metadata.namespace === SCHEDULER.namespace;
    h.nodes.fate = (each) => (idles(each) ? 'idle' : 'run');
    await eventually(() => h.nodes.atRest);
    await h.edit(
      { ...LEASE, namespace: 'tas-scheduler', name: 'nrtmatch-scheduler' },
      { spec: { holderIdentity: '' } },
    );
    const { status } = recordedFailure('topology-affinity-error');
    h.nodes.fate = (each) => (each.metadata.name === 'wide' ? { status } : idles(each) ? 'idle' : 'run');
    await h.plant(
      pod('default/wide', podSpec({}, { nodeName: 'worker-0' })),
      pod('default/big', podSpec(guaranteed('12'), UNBOUND)),
    );
    const unschedulable = {
      type: 'PodScheduled',
      status: 'False',
      reason: 'Unschedulable',
      message: '0/3 nodes are available: 3 cannot align container.',
    };
    await h.kubectl([
      'patch',
      'pod/big',
      '--subresource=status',
      '-p',
      JSON.stringify({ status: { conditions: [unschedulable] } }),
    ]);
    await eventually(() => h.nodes.pods.get('default/wide')?.status?.reason);
    expect(await findings()).toEqual([
      'error NoLeader',
      'warning TopologyAffinityError worker-0',
      'warning PendingAlignment',
    ]);
  });

  test("judges a leader and a Pending pod by the server's time, whatever the local clock says", async () => {
    const skewed = (minutes: number) => {
      const script = `const now = Date.now; Date.now = () => now() + ${minutes * 60_000};`;
      return { env: { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(script)}` } };
    };
    await h.ok('deploy --wait -R 2');
    await h.plant(pod('default/new', podSpec(guaranteed('2'), { schedulerName: 'absent' })));
    expect((await h.tasd('audit', skewed(5))).stdout).not.toContain('has not looked at it');
    await h.ok('status', skewed(5));

    h.nodes.fate = ({ metadata }) => (metadata.namespace === SCHEDULER.namespace ? 'idle' : 'run');
    await eventually(() => h.nodes.atRest);
    const renewTime = new Date(Date.now() - 240_000).toISOString().replace('Z', '000Z');
    await h.edit(
      { ...LEASE, namespace: 'tas-scheduler', name: 'nrtmatch-scheduler' },
      { spec: { renewTime } },
    );
    const { findings: found } = await h.json<StatusReport>(3, 'status', skewed(-5));
    expect(found.map(({ reason }) => reason)).toContain('NoLeader');
  });

  test('finds a pod that crashes the scheduler, on a server that has pod-level resources', async () => {
    await h.ok('deploy --wait');
    await h.plant(pod('default/bare', podSpec({}, { ...UNBOUND, ...guaranteed('2') })));
    // An older server drops the field, and the pod is then harmless.
    expect(await findings(KUBERNETES_MINOR >= 34 ? 3 : 0)).toEqual(
      KUBERNETES_MINOR >= 34 ? ['error FatalPod'] : [],
    );
  });
});

describe('topology and explain', () => {
  test("read the cluster, or kubectl's output of it, with the same result", async () => {
    await h.nodes.add('master', MASTER);
    await h.ok('deploy --wait');
    const file = h.file(pod('big', podSpec(guaranteed('9'), { schedulerName: SCHEDULER.name })));
    for (const format of ['yaml', 'json']) {
      const from = `--from ${h.file(await h.kubectl(`get nodes,noderesourcetopologies -o ${format}`))}`;
      const offline = { env: { KUBECONFIG: '/missing' } };
      expect((await h.ok(`topology ${from}`, offline)).stdout).toBe((await h.ok('topology')).stdout);
      expect((await h.exits(3, `explain ${file} ${from}`, offline)).stdout).toBe(
        (await h.exits(3, `explain ${file}`)).stdout,
      );
    }
    expect((await h.exits(1, 'topology workr-1')).stderr).toContain('Did you mean "worker-1"?');
  });

  test("explain takes a workload from the cluster, with its RuntimeClass's overhead and the installed scoring", async () => {
    h.nodes.kubelets.configs.set('worker-0', { ...ALIGNED, topologyManagerScope: 'pod' });
    await h.ok('deploy --wait --sched-scoring LeastNUMANodes');
    await h.plant(
      object('node.k8s.io/v1', 'RuntimeClass', 'vm', {
        handler: 'vm',
        overhead: { podFixed: { cpu: '250m' } },
      }),
      namespace('prod'),
      workload('Deployment', 'prod/db', podSpec(guaranteed('8'), { runtimeClassName: 'vm' }), {
        replicas: 0,
      }),
    );
    const { nodes, scoring } = await h.json<ExplainReport>(0, 'explain deploy/db -n prod');
    const countsOverhead = KUBERNETES_MINOR >= 31;
    expect([scoring, nodes.map(({ reason }) => reason), nodes[1]?.score]).toEqual([
      'LeastNUMANodes',
      [countsOverhead ? 'cannot align pod' : '', '', ''],
      94,
    ]);
    expect(nodes[0]?.zones.flatMap(({ lacks }) => lacks)).toMatchObject(
      countsOverhead ? ['1250m', '250m'].map((missing) => ({ resource: 'cpu', missing })) : [],
    );
    await h.exits(1, 'explain deploy/db');
  });
});
