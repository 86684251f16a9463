import { rmSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { toYaml } from '../../src/base/yaml.js';
import { schedulerRelease } from '../../src/components/parts/scheduler-releases.js';
import { findProbes } from '../../src/health/probe/pod.js';
import { POD } from '../../src/kube/kinds.js';
import { refOf } from '../../src/kube/objects.js';
import type { Pod } from '../../src/kube/types.js';
import { FREE_GATES, LOCKED_OFF, LOCKED_ON } from '../../src/kubelet/feature-gates.js';
import { explain } from '../../src/library/operations.js';
import type { ChangeReport } from '../../src/operations/change-report.js';
import type { ExplainReport } from '../../src/operations/explain.js';
import type { ValidateReport } from '../../src/operations/validate.js';
import type { VerifyReport } from '../../src/operations/verify.js';
import { eventually } from '../cluster/processes.js';
import { KUBERNETES_MINOR } from '../cluster/programs.js';
import { ROOT, tasd } from '../cluster/run.js';
import { pod, topology } from '../e2e/objects.js';
import { KUBELET_VERDICTS } from '../unit/kubelet-verdicts.js';
import { loadImage, REGISTRY } from './images.js';
import { INVENTED, NODE_NAME, RealNode } from './real-node.js';
import { playUpdater } from './updater.js';
import { inventZones } from './zones.js';

const ALIGNING = {
  cpuManagerPolicy: 'static',
  memoryManagerPolicy: 'Static',
  topologyManagerPolicy: 'single-numa-node',
  reservedSystemCPUs: '0',
  reservedMemory: [{ numaNode: 0, limits: { memory: '100Mi' } }],
};
const IDLE = 'trap exit TERM; sleep 2147483647 & wait';
let node: RealNode;

beforeAll(async () => {
  node = await RealNode.start();
  loadImage('k8stopologyawareschedwg/resource-topology-exporter:v0.24.0', {
    'resource-topology-exporter': IDLE,
  });
  loadImage(`scheduler-plugins/kube-scheduler:${schedulerRelease(KUBERNETES_MINOR, () => undefined).tag}`, {
    'kube-scheduler': IDLE,
  });
  loadImage('e2e-test-images/busybox:1.36.1-1');
  loadImage('crashing:1', { 'resource-topology-exporter': 'echo cannot find the sysfs; exit 1' });
  return () => node.stop();
});

async function json<T = ChangeReport>(code: number, command: string): Promise<T> {
  const outcome = await tasd(`${command} -o json`, { env: node.env });
  expect(outcome.code, `tasd ${command}\n${outcome.stderr}${outcome.stdout.slice(0, 3000)}`).toBe(code);
  return JSON.parse(outcome.stdout) as T;
}

describe('the stack', () => {
  let deploy = '';

  beforeAll(async () => {
    // The stand-ins request no CPU, so that the one which is not reserved stays free; and they serve no probes.
    const resources = { requests: { memory: '16Mi' } };
    const unprobed = { name: 'topology-aware-scheduler', livenessProbe: null, readinessProbe: null };
    const patches = [
      { target: { kind: 'Deployment' }, merge: { spec: { template: { spec: { containers: [unprobed] } } } } },
    ];
    const settings = {
      images: { registry: REGISTRY, pullPolicy: 'Never' },
      updater: { syncPeriod: '1s' },
      rte: { resources },
      scheduler: { resources, patches },
    };
    deploy = `deploy --wait -T 90s -f ${node.plane.file('tasd.yaml', { apiVersion: 'tasd/v1', kind: 'Config', ...settings })}`;
    await node.configure({});
    return playUpdater(node.plane.api);
  });

  test('verify finds a default kubelet misaligned, and aligned after maintain with align-node.sh', async () => {
    await json(0, deploy);
    const before = await json<VerifyReport>(3, 'verify');
    expect(before.nodes).toMatchObject([
      { outcome: 'misaligned', checks: [{ ok: true }, { ok: true }, { name: 'cpus', ok: false }, {}, {}] },
    ]);

    await json(0, `maintain ${NODE_NAME} --exec ${ROOT}docs/examples/align-node.sh`);
    await json(0, 'validate');
    // The scheduler was evicted from the only node.
    await json(0, deploy);
    await json(0, 'status');
    for (const round of ['first', 'at once again']) {
      const { nodes } = await json<VerifyReport>(0, 'verify');
      expect(nodes, round).toMatchObject([
        { outcome: 'aligned', zone: 'node-0', cpus: expect.stringMatching(/^\d+$/) as string },
      ]);
    }
    expect(await findProbes(node.plane.api)).toEqual([]);
  });

  test('a probe whose image is not there is unproven', async () => {
    const { nodes } = await json<VerifyReport>(1, `verify --probe-image ${REGISTRY}/absent:1 -T 6s`);
    expect([nodes[0]?.outcome, await findProbes(node.plane.api)]).toEqual(['unproven', []]);
  });

  test('a wrong kubelet directory is diagnosed as FailedMount', async () => {
    const { errors } = await json(1, `${deploy} --kubelet-dir /var/lib/elsewhere`);
    expect(errors).toMatchObject([
      { reason: 'FailedMount', hint: expect.stringContaining('--kubelet-dir') as string },
    ]);
  });

  test('a crash loop is diagnosed with its last words', async () => {
    const { errors } = await json(1, `${deploy} --set rte.image=${REGISTRY}/crashing:1`);
    expect(errors).toMatchObject([
      { reason: 'CrashLoop', message: expect.stringContaining('cannot find the sysfs') as string },
    ]);
    await json(0, 'remove --wait');
  });
});

describe('on two invented zones, with 3 and 4 free CPUs', () => {
  const container = (cpu: string, memory = '64Mi', more = {}) => ({
    image: `${REGISTRY}/pause:1`,
    resources: { limits: { cpu, memory } },
    ...more,
  });
  const sidecar = (cpu: string) => container(cpu, '64Mi', { restartPolicy: 'Always' });
  const zones = [3, 4].map((cpus, id) => ({
    name: `node-${id}`,
    type: 'Node',
    resources: [
      { name: 'cpu', capacity: 4, allocatable: cpus, available: cpus },
      {
        name: 'memory',
        capacity: '4Gi',
        allocatable: id ? '4Gi' : '3996Mi',
        available: id ? '4Gi' : '3996Mi',
      },
    ],
  }));

  /** A pod on an invented CPU is admitted, and only then fails to start. */
  async function isAdmitted(spec: object, name: string): Promise<boolean> {
    const { api } = node.plane;
    const made = await api.create(
      pod(`default/${name}`, {
        ...spec,
        nodeName: NODE_NAME,
        automountServiceAccountToken: false,
        terminationGracePeriodSeconds: 1,
      }),
    );
    const status = await eventually(async () => {
      const now = (await api.get<Pod>(refOf(made)))?.status;
      return now?.startTime ? now : undefined;
    });
    return status.reason === undefined;
  }

  async function clear(): Promise<void> {
    const { api } = node.plane;
    await api.send({ method: 'DELETE', path: '/api/v1/namespaces/default/pods', action: 'clear' });
    await eventually(async () => (await api.list(POD, { namespace: 'default' })).length === 0);
  }

  function predict(spec: object, policy: string, scope: string): Promise<ExplainReport> {
    const attributes = [
      { name: 'topologyManagerPolicy', value: policy },
      { name: 'topologyManagerScope', value: scope },
    ];
    return explain({
      pod: pod('p', spec),
      from: node.plane.file('zones.json', topology(NODE_NAME, { attributes, zones })),
    });
  }

  const specOf = (inits: object[], apps: object[]) => ({
    initContainers: inits.map((each, index) => ({ name: `init-${index}`, ...each })),
    containers: apps.map((each, index) => ({ name: `app-${index}`, ...each })),
  });

  beforeAll(() => {
    inventZones(INVENTED);
    return () => rmSync(INVENTED, { recursive: true });
  });

  test.each<[string, string, [inits: object[], apps: object[], admitted: boolean][]]>([
    [
      'single-numa-node',
      'container',
      [
        [[], [container('4')], true],
        [[container('1')], [container('4')], false],
        [[container('500m')], [container('4')], true],
        [[container('4')], [container('2'), container('2')], true],
        [[sidecar('2')], [container('2'), container('3')], false],
        [[], [container('4500m')], true],
      ],
    ],
    [
      'single-numa-node',
      'pod',
      [
        [[container('1')], [container('4')], true],
        [[sidecar('1')], [container('4')], false],
        [[], [container('4'), container('1500m')], true],
      ],
    ],
    [
      'restricted',
      'container',
      [
        [[], [container('6', '6Gi')], true],
        [[], [container('6')], false],
      ],
    ],
  ])('explain predicts the kubelet under %s in %s scope', async (policy, scope, cases) => {
    await node.configure({ ...ALIGNING, topologyManagerPolicy: policy, topologyManagerScope: scope });
    for (const [index, [inits, apps, admitted]] of cases.entries()) {
      const spec = specOf(inits, apps);
      const verdicts = [
        await isAdmitted(spec, `case-${index}`),
        (await predict(spec, policy, scope)).nodes[0]?.admitted,
      ];
      expect(verdicts, JSON.stringify(spec)).toEqual([admitted, admitted]);
      await clear();
    }
  });
});

describe('the kubelet', () => {
  test("starts with validate's fragment, which then passes", async () => {
    const broken = {
      ...node.stock,
      kubeReserved: { memory: '300Mi' },
      evictionHard: { 'memory.available': '1%' },
    };
    await node.configure(broken);
    const { fixes } = await json<ValidateReport>(3, 'validate');
    await node.configure({ ...broken, ...fixes[0]?.kubeletConfig });
    await json(0, 'validate');
  });

  test('knows every feature gate that tasd lets pass', async () => {
    const gates = [
      ...[...FREE_GATES, ...LOCKED_ON].map((name) => [name, true]),
      ...LOCKED_OFF.map((name) => [name, false]),
    ];
    // It checks the port only after the gates.
    await node.restart(
      toYaml({ ...node.stock, healthzPort: 99_999, featureGates: Object.fromEntries(gates) as object }),
    );
    expect(node.log).toContain('healthzPort');
  });

  test.each(KUBELET_VERDICTS)('with $title, starts: $starts', async ({ text, dropIns, starts }) => {
    expect(await node.restart(text, dropIns), node.log.slice(-1000)).toBe(starts);
  });
});
