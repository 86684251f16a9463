import { range } from 'es-toolkit';
import fc from 'fast-check';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { explain } from '../../../src/index.js';
import { capacityOf } from '../../../src/numa/capacity.js';
import { demandOf } from '../../../src/numa/demand.js';
import { ALIGNING_POLICY, readTopology } from '../../../src/numa/zones.js';
import { tasd } from '../../cluster/run.js';
import { guaranteed, object, pod, podSpec, topology } from '../../e2e/objects.js';
import { scratch } from '../files.js';

const { file } = scratch();
const sample = (name: string) => `test/data/inputs/${name}.yaml`;
const ZONES = sample('zones-with-node');
const spec = (cpu: string, memory = '1Gi', more: object = {}) => podSpec(guaranteed(cpu, memory), more);

test.each<[string, string, number, RegExp]>([
  ['workload-leaderworkerset', 'zones', 0, /LeaderWorkerSet serve \(Guaranteed\) fits 1 of 1/],
  ['workload-jobset', 'zones', 3, /lacks 2 cpu/],
  ['pods-three', 'zones', 3, /small .* fits 1[^]*medium .* fits 1[^]*large .* fits 0/],
  ['pod-other-scheduler', 'zones', 0, /^(?![^]*ignores NUMA)[^]*does not know the pod's scheduler/],
  [
    'pod-init-container',
    'zones-uneven',
    3,
    /not the kubelet[^]*init container gets node-0, which ties container db/,
  ],
  ['pod-memory-across-zones', 'zones-best-effort', 3, /not the kubelet[^]*node-1 cannot join/],
  ['pod-level-resources', 'zones', 3, /^(?![^]*takes router)[^]*pins neither CPUs nor memory/],
  ['pod-odd-cpus', 'snapshot-whole-cores', 3, /not certain[^]*full-pcpus-only refuses the 3 CPUs/],
  ['workload-part-without-template', 'zones', 0, /spec.predictor.model sets resources .* not explained/],
  ['workload-resources-beside-template', 'zones', 0, /spec.executor sets resources beside[^]*not certain/],
  ['pod-missing-device', 'zones-with-node', 3, /^(?![^]*would fit)[^]*The node has no example\.com\/vf/],
])('explain %s on %s exits %i', async (subject, zones, code, words) => {
  expect(await tasd(`explain ${sample(subject)} --from ${sample(zones)}`)).toMatchObject({
    code,
    stdout: expect.stringMatching(words) as string,
  });
});

test.each([
  ['zones-other-names', /ignores the zones numa0, numa1: .*named node-0/],
  ['zones-placeholder', /ignores the zones stub \(of type stub\)/],
  ['zones-no-memory', /publish no memory.*memory manager/],
])('topology says what is wrong with %s', async (zones, words) => {
  expect((await tasd(`topology --from ${sample(zones)}`)).stdout).toMatch(words);
});

test.each(['gather', 'gather/nodes/rack-1.yaml --from test/data/inputs/gather/topologies/rack-1.yaml'])(
  'every file of --from %s is read',
  async (from) => {
    const { code, stdout } = await tasd(`explain ${sample('pod-small')} --from test/data/inputs/${from}`);
    expect([code, stdout]).toEqual([3, expect.stringContaining('rack-1: excluded. The taint repair')]);
  },
);

test.each<[string, object, RegExp]>([
  [
    'fractional CPUs',
    spec('2500m'),
    /aligned on none[^]*asks for 2500m cpu, not whole CPUs. Give container app 2 or 3 cpu/,
  ],
  [
    'a sidecar without limits',
    { containers: [...spec('2').containers, { name: 'proxy' }] },
    /container proxy has no limits/,
  ],
])('a pod with %s fits, and is told why it is not aligned', async (_name, given, words) => {
  const subject = file(pod('p', { schedulerName: 'topology-aware-scheduler', ...given }));
  expect(await tasd(`explain ${subject} --from ${ZONES}`)).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(words) as string,
  });
});

test("a refused pod leads with the kubelet's words, although its like would fit", async () => {
  const status = {
    phase: 'Failed',
    qosClass: 'Guaranteed',
    reason: 'TopologyAffinityError',
    message: 'No locality',
  };
  const subject = file({ ...pod('p', spec('2', '1Gi', { nodeName: 'rack-1' })), status });
  const { code, stdout } = await tasd(`explain ${subject} --from ${ZONES}`);
  expect([code, stdout.split('\n')[0]]).toEqual([
    3,
    'The kubelet of rack-1 refused Pod p with TopologyAffinityError: No locality.',
  ]);
});

test.each(['restricted', 'best-effort', 'single-numa-node'])(
  'a pod 12 of 34 zones wide gets an answer in seconds under %s',
  async (policy) => {
    const resources = [
      ['cpu', '8'],
      ['memory', '8Gi'],
    ].map(([name, all]) => ({ name, capacity: all, allocatable: all, available: all }));
    const zones = range(34).map((id) => ({ name: `node-${id}`, type: 'Node', resources }));
    const from = file(
      topology('wide', { zones, attributes: [{ name: 'topologyManagerPolicy', value: policy }] }),
    );
    const { nodes } = await explain({
      pod: pod('p', spec('96', '96Gi')),
      from,
      config: { scheduler: { scoring: { type: 'LeastNUMANodes' } } },
    });
    const isSingle = policy === 'single-numa-node';
    expect(nodes).toMatchObject([{ admitted: !isSingle, certain: isSingle }]);
  },
  10_000,
);

test('each template is found and named, and neither a schema nor the containers that an operator adds is one', async () => {
  const template = { spec: spec('1') };
  const items = [
    object('ray.io/v1', 'RayCluster', 'ray', {
      spec: { headGroupSpec: { template }, workerGroupSpecs: [{ groupName: 'gpu', replicas: 3, template }] },
    }),
    object('kubeflow.org/v2beta1', 'MPIJob', 'mpi', {
      spec: { mpiReplicaSpecs: { Launcher: { template }, Worker: { replicas: 8, template } } },
    }),
    object('batch/v1', 'CronJob', 'cron', { spec: { jobTemplate: { spec: { template } } } }),
    object('monitoring.coreos.com/v1', 'Prometheus', 'own', { spec: { containers: [{ name: 'sidecar' }] } }),
    object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'crd', {
      spec: { properties: { containers: { type: 'array' } } },
    }),
  ];
  const { subjects } = await explain({ pod: file({ kind: 'List', items }), from: ZONES });
  expect(subjects.map(({ subject, replicas }) => `${subject} ${replicas ?? ''}`.trim())).toEqual([
    'RayCluster ray headGroupSpec',
    'RayCluster ray gpu 3',
    'MPIJob mpi Launcher',
    'MPIJob mpi Worker 8',
    'CronJob cron',
  ]);
});

// Two zones of 12 CPUs and 48Gi, on a node that takes 110 pods.
test.each<[string, object, number]>([
  ['5 CPUs, twice a zone', spec('5'), 4],
  ['7 CPUs, although the node has room for three', spec('7'), 2],
  ['memory', spec('1', '20Gi'), 4],
  ['shared CPUs, which only the node limits', spec('1500m'), 16],
  [
    'a larger init container, whose CPUs stay taken',
    spec('2', '1Gi', { initContainers: [{ name: 'init', ...guaranteed('7') }] }),
    2,
  ],
  ['no requests', podSpec(), 110],
  ['a host port', podSpec({ ports: [{ hostPort: 80 }] }), 1],
])('capacity for %s', async (_name, given, capacity) => {
  const at = (count: number) => explain({ pod: pod('p', given), from: ZONES, count });
  expect([await at(capacity), await at(capacity + 1)]).toMatchObject([{ ok: true, capacity }, { ok: false }]);
});

test('placing replicas in one go gives what placing them one by one does', () => {
  const container = fc
    .record({ cpu: fc.constantFrom('1', '2', '3', '1500m'), memory: fc.constantFrom('1Gi', '3Gi') })
    .map(({ cpu, memory }) => ({ name: 'c', ...guaranteed(cpu, memory) }));
  const pods = fc.record({
    containers: fc.array(container, { minLength: 1, maxLength: 3 }),
    initContainers: fc.array(container, { maxLength: 1 }),
  });
  const free = fc.array(fc.tuple(fc.nat(20), fc.nat(30)), { minLength: 1, maxLength: 3 });
  fc.assert(
    fc.property(pods, free, fc.constantFrom('pod', 'container'), (given, amounts, scope) => {
      const resource = (name: string, available: string) => ({
        name,
        available,
        allocatable: '100Gi',
        capacity: '100Gi',
      });
      const zones = amounts.map(([cpu, memory], id) => ({
        name: `node-${id}`,
        type: 'Node',
        resources: [resource('cpu', `${cpu}`), resource('memory', `${memory}Gi`)],
      }));
      const [demand, start] = [
        demandOf(given),
        { ...readTopology(topology('n', { zones })), policy: ALIGNING_POLICY, scope },
      ];
      const place = (inOneGo: boolean) =>
        capacityOf(demand, demand, { topology: start, residents: [] }, 110, inOneGo);
      expect(place(true)).toEqual(place(false));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('with no Node in the file, the zones bound the capacity, and a selector excludes nothing', async () => {
  const { capacity, nodes } = await explain({
    pod: pod('p', spec('7500m', '1Gi', { nodeSelector: { a: 'b' } })),
    from: sample('zones'),
  });
  expect([capacity, nodes[0]?.notes.join()]).toEqual([3, expect.stringContaining('has no Node')]);
});

test('what other pods request counts, unless they have ended', async () => {
  const eligible = async (phase: string) => {
    const other = {
      ...pod('default/other', podSpec({ resources: { requests: { cpu: '22' } } }, { nodeName: 'rack-1' })),
      status: { phase },
    };
    const { ok, nodes } = await explain({
      pod: pod('p', spec('4')),
      from: file(`${readFileSync(ZONES, 'utf8')}---\n${JSON.stringify(other)}`),
    });
    return [ok, nodes[0]?.fits, nodes[0]?.notes[0]?.includes("request 22 of the node's 24 cpu")];
  };
  expect([await eligible('Running'), await eligible('Succeeded')]).toEqual([
    [false, true, true],
    [true, true, false],
  ]);
});

test('a Helm hook among the extras is left out, with a warning', async () => {
  const { stdout, stderr } = await tasd(`render api --extra ${sample('extra-helm-hook')}`);
  expect([stdout.match(/tool-\w+/g), stderr]).toEqual([
    ['tool-settings'],
    expect.stringContaining('tool-wipe is a Helm hook'),
  ]);
});

const container = (name: string, cpu: string, more = {}) => ({
  name,
  ...guaranteed(cpu),
  ...more,
});

test.each<[string, object, number, RegExp]>([
  [
    'a refusal that the file records',
    { ...pod('p', spec('1')), status: { phase: 'Failed', reason: 'SMTAlignmentError', message: 'odd' } },
    3,
    /^The kubelet of .* refused Pod p with SMTAlignmentError/,
  ],
  [
    'another node by name',
    pod('p', spec('1', '1Gi', { nodeName: 'other' })),
    3,
    /The pod's nodeName is other/,
  ],
  [
    'a selector that no Node can answer',
    pod('p', spec('2', '1Gi', { nodeSelector: { a: 'b' } })),
    0,
    /not certain/,
  ],
  [
    'a large container that shares',
    pod('p', { containers: [container('app', '8500m'), container('log', '1')] }),
    0,
    /^(?![^]*The kubelet has full-pcpus)[^]*CPUs of container app are not pinned/,
  ],
  [
    'the zone of a sidecar',
    pod('p', {
      initContainers: [container('side', '8', { restartPolicy: 'Always' })],
      containers: [container('app', '8')],
    }),
    0,
    /node-0: takes side\n.*node-1: takes app/,
  ],
  [
    'resources among the fields of a pod',
    object('x.example/v1', 'Model', 'm', {
      spec: { predictor: { containers: [{ name: 's' }], model: container('m', '16') } },
    }),
    0,
    /spec.predictor.model sets resources[^]*not certain/,
  ],
])('explain tells of %s', async (_name, subject, code, words) => {
  expect(await tasd(`explain ${file(subject)} --from ${sample('zones')}`)).toMatchObject({
    code,
    stdout: expect.stringMatching(words) as string,
  });
});

const term = (topologyKey: string) => ({ topologyKey, labelSelector: { matchLabels: { app: 'db' } } });
const apart = (key: string) => ({
  affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term(key)] } },
});
const spread = (whenUnsatisfiable: string) => ({
  topologySpreadConstraints: [{ ...term('zone'), maxSkew: 1, whenUnsatisfiable }],
});

test.each<[string, object, boolean, boolean]>([
  ['no constraint', {}, true, true],
  ['anti-affinity on the host', apart('kubernetes.io/hostname'), false, false],
  ['anti-affinity on the zone', apart('zone'), true, false],
  ['a required spread', spread('DoNotSchedule'), true, false],
  ['a preferred spread', spread('ScheduleAnyway'), true, true],
])('two replicas with %s are judged on one node', async (_name, more, ok, certain) => {
  const subject = pod('p', spec('2', '1Gi', more), { labels: { app: 'db' } });
  expect(await explain({ pod: subject, from: ZONES, count: 2 })).toMatchObject({ ok, nodes: [{ certain }] });
});
