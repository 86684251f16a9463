import { V1Affinity, V1Container, V1NodeAffinity, V1PodSpec, V1Toleration } from '@kubernetes/client-node';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { explain, type ExplainReport } from '../../../src/index.js';
import { tasd } from '../../cluster/run.js';
import { object, pod, topology, workload } from '../../e2e/objects.js';
import { complaint, scratch } from '../files.js';

const { file } = scratch();
type Amounts = Record<string, string | number>;

const zone = (id: number, amounts: Amounts) => ({
  name: `node-${id}`,
  type: 'Node',
  costs: [0, 1].map((other) => ({ name: `node-${other}`, value: other === id ? 10 : 20 })),
  resources: Object.entries(amounts).map(([name, available]) => ({
    name,
    available,
    allocatable: available,
    capacity: available,
  })),
});
const ZONES = [
  zone(0, { cpu: 4, memory: '16Gi', 'hugepages-1Gi': 0 }),
  zone(1, { cpu: 6, memory: '8Gi', 'hugepages-1Gi': '2Gi', 'x.io/nic': 1 }),
];
const allocatable = { cpu: 64, memory: '64Gi', 'hugepages-1Gi': '2Gi', 'x.io/nic': 4, 'x.io/licence': 1 };

function snapshot({
  scope = 'container',
  policy = 'single-numa-node',
  zones = ZONES,
  spec = {},
  names = ['n'],
} = {}): string {
  const attributes = [
    { name: 'topologyManagerPolicy', value: policy },
    { name: 'topologyManagerScope', value: scope },
  ];
  return file({
    kind: 'List',
    items: names.flatMap((name) => [
      object('v1', 'Node', name, { spec, status: { allocatable } }),
      topology(name, { attributes, zones }),
    ]),
  });
}

const g = (cpu: string | number, more: Amounts = {}, name = 'app') => ({
  name,
  resources: { limits: { cpu, memory: '1Gi', ...more } },
});
const burstable = (requests: Amounts) => ({ name: 'app', resources: { requests } });

async function verdict(
  spec: object,
  from = snapshot(),
  type: 'LeastAllocated' | 'MostAllocated' | 'BalancedAllocation' | 'LeastNUMANodes' = 'LeastAllocated',
) {
  const { nodes } = await explain({
    pod: pod('p', { schedulerName: 'topology-aware-scheduler', ...spec }),
    from,
    config: { scheduler: { scoring: { type } } },
  });
  return nodes[0] as ExplainReport['nodes'][number];
}

test('agrees with the real scheduler on every recorded case, in verdict and reason', async () => {
  const cases = readFileSync('test/data/fit-cases.jsonl', 'utf8').trim().split('\n');
  expect(cases).toHaveLength(169);
  for (const line of cases) {
    const {
      id,
      node,
      nrt,
      pod: subject,
      fits,
      message,
    } = JSON.parse(line) as Record<'node' | 'nrt' | 'pod', object> & {
      id: string;
      fits: boolean;
      message: string;
    };
    const report = await explain({
      pod: subject,
      from: file({ kind: 'List', items: [node, nrt].filter(Boolean) }),
    });
    const [first] = report.nodes;
    expect([report.capacity > 0, first?.fits, first?.reason], id).toEqual([
      fits && first?.admitted,
      fits,
      message,
    ]);
  }
});

test.each<[string, string, object, string]>([
  ['4 CPUs', 'container', { containers: [g(4)] }, ''],
  ['7 CPUs, of 10 free', 'pod', { containers: [g(7)] }, 'cannot align pod'],
  [
    'CPU and memory in different zones',
    'container',
    { containers: [g(5, { memory: '12Gi' })] },
    'cannot align container',
  ],
  ['3, 4 and 3 CPUs', 'container', { containers: [g(3), g(4), g(3)] }, 'cannot align container'],
  ['4, 3 and 3 CPUs', 'container', { containers: [g(4), g(3), g(3)] }, ''],
  [
    'an init container',
    'pod',
    { initContainers: [g(6)], containers: [g(2, { memory: '12Gi' })] },
    'cannot align pod',
  ],
  ['an init container', 'container', { initContainers: [g(6)], containers: [g(2, { memory: '12Gi' })] }, ''],
  ['a large Burstable pod', 'pod', { containers: [burstable({ cpu: 8, memory: '20Gi' })] }, ''],
  ['two NICs', 'container', { containers: [burstable({ 'x.io/nic': 2 })] }, 'cannot align container'],
  [
    'what no zone lists',
    'container',
    { containers: [g(2, { 'x.io/licence': 1, 'ephemeral-storage': '10Gi' })] },
    '',
  ],
  ['what the node lacks', 'container', { containers: [g(2, { 'x.io/gpu': 1 })] }, 'Insufficient x.io/gpu'],
  ['overhead', 'pod', { overhead: { cpu: '250m' }, containers: [g(6)] }, 'cannot align pod'],
  ['thirds that add up exactly', 'pod', { containers: [g('0.1'), g('0.2'), g('5.7')] }, ''],
  ['one byte too many', 'pod', { containers: [g(1, { memory: '17179869185' })] }, 'cannot align pod'],
])('%s in %s scope', async (_name, scope, spec, reason) => {
  expect(await verdict(spec, snapshot({ scope }))).toMatchObject({ fits: reason === '', reason });
});

test.each([
  ['LeastAllocated', 58],
  ['MostAllocated', 37],
  ['BalancedAllocation', 96],
  ['LeastNUMANodes', 94],
] as const)('%s scores %i', async (type, score) => {
  expect((await verdict({ containers: [g(2, { memory: '4Gi' })] }, snapshot(), type)).score).toBe(score);
});

test('another policy scores only under LeastNUMANodes, and a Burstable pod scores 100', async () => {
  const from = snapshot({ policy: 'best-effort' });
  const scores = [
    await verdict({ containers: [g(7)] }, from, 'LeastNUMANodes'),
    await verdict({ containers: [g(2)] }, from),
    await verdict({ containers: [burstable({ cpu: 1 })] }, from),
  ];
  expect(scores.map(({ score }) => score)).toEqual([82, 0, 100]);
});

test('a rejection says what the container lacks in each zone, and the nearest request that fits', async () => {
  const { zones, nearest } = await verdict({
    containers: [g(3, {}, 'first'), g(7, { memory: '9Gi' }, 'second')],
  });
  expect(
    zones.map(({ lacks }) =>
      lacks.map(({ container, resource, missing }) => `${container} ${resource} ${missing}`),
    ),
  ).toEqual([['second cpu 6'], ['second cpu 1', 'second memory 1Gi']]);
  expect(nearest).toEqual([{ container: 'second', requests: { cpu: '6', memory: '8Gi' } }]);
  expect((await verdict({ containers: [g(3), g(6, { memory: '8Gi' })] })).fits).toBe(true);
});

test.each<[RegExp, object, Parameters<typeof snapshot>[0]]>([
  [/Set schedulerName: topology-aware-scheduler/, { schedulerName: '', containers: [g(1)] }, {}],
  [/Burstable, not Guaranteed/, { containers: [burstable({ cpu: 1 })] }, {}],
  [/policy is restricted/, { containers: [g(7)] }, { policy: 'restricted' }],
  [
    /taint gpu:NoSchedule excludes/,
    { containers: [g(1)] },
    { spec: { taints: [{ key: 'gpu', effect: 'NoSchedule' }] } },
  ],
  [/selector or affinity excludes/, { nodeSelector: { a: 'b' }, containers: [g(1)] }, {}],
  [
    /kubelet would refuse/,
    { initContainers: [{ ...g(3), restartPolicy: 'Always' }], containers: [g(4)] },
    { scope: 'pod' },
  ],
  [/kubelet would admit/, { containers: [g('4500m', { memory: '12Gi' })] }, {}],
  [/crashes the scheduler/, { resources: g(1).resources, containers: [{ name: 'app' }] }, {}],
  [/RuntimeClass vm was not found/, { runtimeClassName: 'vm', containers: [g(1)] }, {}],
])('notes %s', async (note, spec, node) => {
  expect((await verdict(spec, snapshot(node))).notes.join('\n')).toMatch(note);
});

test('no real field of a pod is taken for a typo', async () => {
  const fields = (model: { attributeTypeMap: { baseName: string }[] }) =>
    Object.fromEntries(model.attributeTypeMap.map(({ baseName }) => [baseName, null]));
  const affinity = { ...fields(V1Affinity), nodeAffinity: fields(V1NodeAffinity) };
  const containers = [{ ...fields(V1Container), ...g(1) }];
  const spec = { ...fields(V1PodSpec), affinity, containers, tolerations: [fields(V1Toleration)] };
  expect(await verdict(spec)).toMatchObject({ fits: true });
});

test('the schedulers of older clusters count no overhead, and do not name sidecars', async () => {
  const reasons = async (spec: object, scope: string, ...minors: number[]) =>
    Promise.all(
      minors.map(async (minor) => {
        const config = { cluster: { platform: `kubernetes:v1.${minor}` } };
        return (await explain({ pod: pod('p', spec), from: snapshot({ scope }), config })).nodes[0]?.reason;
      }),
    );
  expect(await reasons({ containers: [g(6)], overhead: { cpu: '250m' } }, 'pod', 30, 31)).toEqual([
    '',
    'cannot align pod',
  ]);
  const sidecar = { containers: [g(1)], initContainers: [{ ...g(7, {}, 'side'), restartPolicy: 'Always' }] };
  expect(await reasons(sidecar, 'container', 32, 33)).toEqual([
    'cannot align init container',
    'cannot align sidecar container',
  ]);
});

test("a RuntimeClass's tolerations and selector count", async () => {
  const from = snapshot({ spec: { taints: [{ key: 'vm', effect: 'NoSchedule' }] } });
  const works = async (scheduling: object) => {
    const items = [
      pod('p', { containers: [g(1)], runtimeClassName: 'vm' }),
      object('node.k8s.io/v1', 'RuntimeClass', 'vm', { scheduling }),
    ];
    return (await explain({ pod: file({ kind: 'List', items }), from })).ok;
  };
  const tolerations = [{ key: 'vm', operator: 'Exists' }];
  expect([
    await works({}),
    await works({ tolerations }),
    await works({ tolerations, nodeSelector: { a: 'b' } }),
  ]).toEqual([false, true, false]);
});

test('a typo or a bad quantity in the pod is refused, since it would change the verdict', async () => {
  expect(await complaint(verdict({ containers: [{ name: 'app', resorces: {} }] }))).toContain(
    'Did you mean "resources"?',
  );
  expect(await complaint(verdict({ containers: [g('2 cores')] }))).toContain('Write a quantity');
});

describe('the views', () => {
  const names = Array.from({ length: 1000 }, (_item, index) => `worker-${index}`);

  test('explain reads a workload from stdin, exits 3 if it fits nowhere, and stays short for a fleet', async () => {
    const input = JSON.stringify(workload('StatefulSet', 'db', { containers: [g(7)] }));
    const { code, stdout } = await tasd(`explain - --from ${snapshot({ names })}`, { input });
    expect([code, stdout.split('\n').length < 12]).toEqual([3, true]);
    expect(stdout).toContain('node-1: container app lacks 1 cpu (needs 7, 6 free)');
  });

  test("topology draws a real RTE's object within the width, and sums up a fleet", async () => {
    const { stdout } = await tasd('topology --from test/data/nrt-rte.yaml', { env: { COLUMNS: '50' } });
    expect(stdout).toMatch(/cpu +█+ 1\/1\n +memory █░+ 256Mi\/22.4Gi\n +largest Guaranteed pod: none fits/);
    expect(Math.max(...stdout.split('\n').map((line) => line.length))).toBeLessThanOrEqual(50);
    const from = snapshot({ names });
    expect((await tasd(`topology --from ${from}`)).stdout).toMatch(
      /^LARGEST.*\n6 cpu, 8Gi memory +1000 nodes .*\n\n.*\n$/,
    );
    expect(JSON.parse((await tasd(`topology worker-7 -o json --from ${from}`)).stdout)).toMatchObject({
      nodes: [{ name: 'worker-7', largestPod: { cpu: '6', memory: '8Gi' } }],
    });
  });
});
