import { mapValues, range } from 'es-toolkit';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readFleetFile } from '../../../src/fleet/file.js';
import { render, type StackOptions } from '../../../src/index.js';
import { fromRevision } from '../../../src/install/pipeline/desired.js';
import { readSelection } from '../../../src/install/stack-request.js';
import { transition } from '../../../src/install/updaters/transition.js';
import { complementOf } from '../../../src/kube/complement.js';
import type { KubeObject } from '../../../src/kube/objects.js';
import { matchesSelector, serves } from '../../../src/kube/placement.js';
import type { Workload } from '../../../src/kube/types.js';
import { poolOf } from '../../../src/stack/components/parts/pool.js';
import { COMPONENTS } from '../../../src/stack/components/registry.js';
import type { ConfigInput } from '../../../src/stack/config/config.js';
import { configFrom, mergeLayers, readConfig, readLayers } from '../../../src/stack/config/load.js';
import { setOverride } from '../../../src/stack/config/overrides.js';
import { splitConfig } from '../../../src/stack/config/spec.js';
import { decodePools, isPoolRecord } from '../../../src/stack/updaters/pool-record.js';
import { isUpdater } from '../../../src/stack/updaters/recognise.js';
import { complaint, scratch } from '../files.js';
import { nodesIn } from '../updaters.js';

const { file } = scratch();
const POOLS = {
  gpu: { nodeSelector: { pool: 'a' } },
  dpdk: { nodeSelector: { pool: 'b' }, kubelet: { dir: '/data' }, syncPeriod: '5s' },
  rest: { updater: 'NFD' },
} as const;

async function daemonSets(config: ConfigInput, more: StackOptions = {}): Promise<Record<string, Workload>> {
  const objects = await render({ config, ...more });
  return Object.fromEntries(objects.filter(isUpdater).map((each) => [poolOf(each) ?? '', each]));
}

test('the complement of any selectors matches just the nodes that none of them does', () => {
  const labels = fc.dictionary(fc.constantFrom('a', 'b', 'c', 'constructor'), fc.constantFrom('1', '2', ''), {
    noNullPrototype: true,
  });
  fc.assert(
    fc.property(fc.array(labels, { maxLength: 5 }), labels, (selectors, node) => {
      const matches = [...complementOf(selectors)].filter((matchExpressions) =>
        matchesSelector({ matchExpressions }, node),
      );
      expect(matches).toHaveLength(
        selectors.some((matchLabels) => matchesSelector({ matchLabels }, node)) ? 0 : 1,
      );
    }),
    { numRuns: 2000, seed: 1 },
  );
});

test('fifty pools on the same two labels need one alternative each at most', () => {
  const selectors = range(50).map((n) => ({ pool: `p${n}`, zone: `z${n % 3}` }));
  expect([...complementOf(selectors)].length).toBeLessThanOrEqual(51);
});

test('each node has one pool, and no selector matches the pods of another or of an install without pools', async () => {
  const pools = Object.values(await daemonSets({ pools: POOLS }));
  expect(nodesIn('abc').map((node) => pools.filter((each) => serves(each, node)).map(poolOf))).toEqual([
    ['gpu'],
    ['dpdk'],
    ['rest'],
  ]);
  const every = [
    ...pools,
    ...Object.values(await daemonSets({})),
    ...Object.values(await daemonSets({ updater: { type: 'NFD' } })),
  ];
  for (const one of every)
    expect(
      every.filter(({ spec }) => matchesSelector(one.spec.selector, spec.template.metadata?.labels ?? {})),
    ).toEqual([one]);
  for (const { spec } of pools) {
    const [apart] =
      spec.template.spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
    expect(
      every.every((other) =>
        matchesSelector(
          apart?.labelSelector ?? { matchLabels: { none: '' } },
          other.spec.template.metadata?.labels ?? {},
        ),
      ),
    ).toBe(true);
  }
});

test.each<[NonNullable<ConfigInput['pools']>[string], string]>([
  [{ image: 'mirror.example/resource-topology-exporter:v9' }, 'exporter:v9'],
  [{ resources: { requests: { cpu: '7' } } }, '"cpu":"7"'],
  [{ priorityClassName: 'mine' }, '"priorityClassName":"mine"'],
  [{ config: 'podExclude: []' }, 'rte-config-gpu'],
  [{ labels: { team: 'mine' } }, '"team":"mine"'],
  [{ annotations: { note: 'mine' } }, '"note":"mine"'],
  [{ tolerations: [{ key: 'mine' }] }, '"key":"mine"'],
  [{ verbose: 7 }, '-v=7'],
  [{ maxUnavailable: '7' }, '"maxUnavailable":7'],
  [{ syncPeriod: '7s' }, 'sleep-interval=7s'],
  [{ kubelet: { configPath: '/mine' } }, '"path":"/mine"'],
  [{ kubelet: { topologyManagerPolicy: 'restricted', topologyManagerScope: 'pod' } }, 'policy=restricted'],
  [
    { patches: [{ target: { kind: 'DaemonSet' }, merge: { spec: { minReadySeconds: 7 } } }] },
    '"minReadySeconds":7',
  ],
])('%j changes its own pool, and no object of another', async (own, shown) => {
  const base = { rte: { annotations: { note: 'theirs' } } };
  const others = (objects: KubeObject[]) =>
    objects.filter((each) => poolOf(each) !== 'gpu' && !isPoolRecord(each));
  const [before, after] = [
    await render({ config: { ...base, pools: POOLS } }),
    await render({ config: { ...base, pools: { ...POOLS, gpu: { ...POOLS.gpu, ...own } } } }),
  ];
  expect(JSON.stringify(after.find((each) => poolOf(each) === 'gpu' && isUpdater(each)))).toContain(shown);
  expect(others(after)).toEqual(others(before));
});

test("a pool inherits its updater's settings, and the patches for its DaemonSet", async () => {
  const patches = [
    {
      target: { kind: 'DaemonSet', name: 'resource-topology-exporter' },
      merge: { spec: { minReadySeconds: 7 } },
    },
  ];
  const { gpu, dpdk, rest } = await daemonSets({
    rte: { image: 'mine:1', patches },
    kubelet: { dir: '/all' },
    pools: POOLS,
  });
  expect(
    [gpu, dpdk, rest].map((each) =>
      JSON.stringify(each).match(/mine:1|minReadySeconds|\/\w+\/pod-resources/g),
    ),
  ).toEqual([
    ['mine:1', '/all/pod-resources', 'mine:1', 'minReadySeconds'],
    ['mine:1', '/data/pod-resources', 'mine:1', 'minReadySeconds'],
    ['/all/pod-resources'],
  ]);
});

test.each<[StackOptions, string[]]>([
  [{}, ['dpdk', 'gpu', 'rest']],
  [{ components: ['topology-updater'] }, ['dpdk', 'gpu', 'rest']],
  [{ components: ['rte'] }, ['dpdk', 'gpu']],
  [{ components: ['nfd'] }, ['rest']],
  [{ pools: ['gpu', 'rest'] }, ['gpu', 'rest']],
])('%j means the pools %j', async (choice, pools) => {
  expect(Object.keys(await daemonSets({ pools: POOLS }, choice))).toEqual(pools);
});

test.each<[ConfigInput['pools'], StackOptions, string]>([
  [{ a: {}, b: { nodeSelector: {} } }, {}, 'The pools a, b have no nodeSelector'],
  [{ GPU: {} }, {}, 'pools.GPU is not a valid key'],
  [{ a: { maxUnavailable: '0' } }, {}, 'In the pool a:'],
  [{ a: { kubelet: { topologyManagerScope: 'pod' } } }, {}, 'In the pool a: RTE ignores'],
  [{ a: { labels: { 'tasd/pool': 'b' } } }, {}, 'tasd sets the key tasd/pool itself'],
  [
    { a: { patches: [{ target: { kind: 'ClusterRole' }, merge: {} }] } },
    {},
    'pools.a.patches[0] targets ClusterRole',
  ],
  [{ a: {} }, { components: ['nfd'] }, 'No pool runs nfd'],
  [POOLS, { pools: ['gpus'] }, 'Did you mean "gpu"?'],
  [POOLS, { pools: ['rest'], components: ['rte'] }, 'The pool rest runs nfd'],
  [
    {
      rest: {},
      ...Object.fromEntries(
        range(12).map((n) => [`p${n}`, { nodeSelector: { [`a${n}`]: '1', [`b${n}`]: '1' } }]),
      ),
    },
    {},
    'more than 500 terms',
  ],
])('the pools %j with %j are refused', async (pools, choice, words) => {
  expect(await complaint(render({ config: { pools }, ...choice }))).toContain(words);
});

test('a run on one pool warns of a flag for another pool, but not of that pool in the file', async () => {
  const base = file({ apiVersion: 'tasd/v1', kind: 'Config', pools: POOLS });
  const layers = await readLayers([base], ['pools.gpu.verbose=3', 'pools.dpdk.verbose=3'].map(setOverride));
  const request = await readSelection({ config: layers, pools: ['gpu'] });
  expect(request.warnings).toEqual([expect.stringMatching(/pool dpdk has no effect.*--pool dpdk/)]);
});

test('a rollback gives each pool its target, although the revision has it only in its settings', async () => {
  const pools = {
    ...POOLS,
    gpu: { ...POOLS.gpu, kubelet: { topologyManagerPolicy: 'restricted' } },
  } as const;
  const objects = Object.values(await daemonSets({ pools: POOLS }, { components: ['rte'] }));
  const part = { settings: {}, extras: [], objects: objects.map((object) => ({ component: 'rte', object })) };
  const { spec } = splitConfig(configFrom({ pools }));
  const nothing = { pools: [], staying: [], foreign: [] };
  const { waitables } = fromRevision(spec, COMPONENTS.slice(0, 2), new Map([['rte', part]]), nothing);
  const recorded = waitables.flatMap(({ object }) =>
    isPoolRecord(object) ? (decodePools(object) ?? []) : [],
  );
  expect(recorded.map(({ name, kubelet }) => [name, kubelet?.topologyManagerPolicy])).toEqual([
    ['dpdk', undefined],
    ['gpu', 'restricted'],
  ]);
});

test('--set reaches into a pool, null drops one, and a blank one is no silent deletion', async () => {
  const base = file({ apiVersion: 'tasd/v1', kind: 'Config', pools: POOLS });
  const sets = ['pools.gpu.nodeSelector.example.com/x=1', 'pools.gpu.verbose=3', 'pools.dpdk=null'].map(
    setOverride,
  );
  const { pools, protect } = mergeLayers(await readLayers([base, file('pools: { rest: null }')], sets));
  expect([pools, protect]).toEqual([
    { gpu: { nodeSelector: { pool: 'a', 'example.com/x': '1' }, verbose: 3, kubelet: {} } },
    true,
  ]);
  expect(await complaint(readConfig(file('apiVersion: tasd/v1\nkind: Config\npools:\n  rest:\n')))).toContain(
    'write "rest: {}"',
  );
});

test.each<[string, Record<string, string>, Record<string, string>, string[]]>([
  [
    'a pool waits for the one that gives it nodes',
    { gpu: 'a', dpdk: 'b' },
    { gpu: 'c', dpdk: 'a' },
    ['gpu after ', 'dpdk after gpu'],
  ],
  [
    'pools that trade nodes leave it to anti-affinity',
    { gpu: 'a', dpdk: 'b' },
    { gpu: 'b', dpdk: 'a' },
    ['dpdk after ', 'gpu after '],
  ],
])('%s', async (_title, before, after, order) => {
  const pooled = async (labels: Record<string, string>) =>
    Object.values(await daemonSets({ pools: mapValues(labels, (pool) => ({ nodeSelector: { pool } })) }));
  const { moves, refusals } = transition(await pooled(before), await pooled(after), nodesIn('abc'));
  expect([
    refusals,
    moves.map((move) => `${poolOf(move.updater) ?? ''} after ${move.after.map(poolOf).join()}`),
  ]).toEqual([[], order]);
});

test.each([
  ['clusters: [{ context: a }, { context: a }]', '"a" is given twice'],
  ['clusters: [{ context: a, name: x }, { context: a, name: y }]', '"y" is given twice'],
  ['clusters: []', 'clusters cannot be a list'],
  ['clusters: [{ context: a, waves: 2 }]', 'Did you mean "wave"?'],
  ['clusters: [{ context: a, wave: soon }]', 'clusters[0].wave must be'],
])('the fleet %s is refused', async (clusters, words) => {
  expect(await complaint(readFleetFile(file(`apiVersion: tasd/v1\nkind: Fleet\n${clusters}`)))).toContain(
    words,
  );
});

test('a render refuses a pool that selects every node of another', async () => {
  const pools = { gpu: POOLS.gpu, big: { nodeSelector: { pool: 'a', size: 'big' } } };
  await expect(render({ config: { pools } })).rejects.toThrow('gpu also selects every node of the pool big');
});
