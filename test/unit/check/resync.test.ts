import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { boundPodOf } from '../../../src/check/status/bound-pod.js';
import { staleCache } from '../../../src/check/status/caches.js';
import {
  canResync,
  explainMismatch,
  type Mismatch,
  type NodeReading,
  whatLasted,
} from '../../../src/check/status/resync.js';
import type { Workload } from '../../../src/kube/types.js';
import { loadFingerprint } from '../../../src/numa/fingerprint.js';
import { configFrom } from '../../../src/stack/config/load.js';
import type { CacheSettings } from '../../../src/stack/schedulers/settings.js';
import { fingerprintOf } from '../../cluster/programs-in-pods.js';
import { tasd } from '../../cluster/run.js';
import { object, podSpec, topology, workload } from '../../e2e/objects.js';

const fingerprint = await loadFingerprint();
const SHARED = { resyncMethod: 'Autodetect', informerMode: 'Shared' };
const DEDICATED = { ...SHARED, informerMode: 'Dedicated' };
const NOW = Date.parse('2026-01-01T12:00:00Z');

function bound(
  path: string,
  qosClass: string,
  requests: object = {},
  status: object = {},
  spec: object = {},
) {
  const fields = {
    spec: podSpec({ resources: { requests } }, spec),
    status: { phase: 'Running', qosClass, ...status },
  };
  return boundPodOf(object('v1', 'Pod', path, fields), NOW);
}

function inWords(mismatch: Mismatch | string): string {
  if (typeof mismatch === 'string') return mismatch;
  if (mismatch.kind !== 'pods') return mismatch.kind;
  return mismatch.culprits
    .map(({ pod, cause }) => `${cause} ${pod.name}`)
    .sort()
    .join(', ');
}

function verdict(reading: NodeReading, cache: CacheSettings): string {
  return canResync(fingerprint, reading, cache)
    ? 'ok'
    : inWords(explainMismatch(fingerprint, reading, cache));
}

test.each([
  ['default/test-pod-0', 'fe53c4dbd2c5f4a0'],
  ['namespace1/pod1', '9e0420efb37746c6'],
  ['ns3/n2 ns1/n1 ns1/n2 ns2/n1 ns3/n1', 'b92008c14168b3a6'],
  ['', 'ef46db3751d8e999'],
])(
  'the pods "%s" have the published fingerprint %s, for tasd and for the simulated updater',
  async (names, digits) => {
    const paths = names.split(' ').filter(Boolean);
    expect(fingerprint(paths.map((path) => bound(path, 'BestEffort')))).toBe(`pfp0v001${digits}`);
    expect(await fingerprintOf(paths)).toBe(`pfp0v001${digits}`);
  },
);

interface Recording {
  nodes: {
    node: string;
    attributes: object[];
    pods: { namespace: string; name: string; qos: string; phase: string; requests: (object | null)[] }[];
  }[];
}

test.each<[string, CacheSettings, string[]]>([
  ['nfd-all-running', SHARED, ['ok', 'ok']],
  ['nfd-all-running', { ...SHARED, resyncMethod: 'OnlyExclusiveResources' }, ['method', 'method']],
  ['nfd-all-stale-pending-pod', SHARED, ['pending stuck', 'ok']],
  ['nfd-after-rte-leftover-method', SHARED, ['leftover', 'ok']],
  ['nfd-after-rte-leftover-method', { ...SHARED, resyncMethod: 'All' }, ['ok', 'ok']],
  ['rte-all-running', SHARED, ['ok', 'ok']],
  ['rte-all-running', DEDICATED, ['ok', 'finished done']],
  ['rte-exclusive-idle', SHARED, ['ok', 'ok']],
  ['rte-exclusive-running', SHARED, ['ok', 'ok']],
  ['rte-exclusive-running', { ...SHARED, resyncMethod: 'All' }, ['method', 'method']],
  ['rte-exclusive-stale-pending-pod', SHARED, ['pending stuck', 'ok']],
])('the recorded nodes of %s, under %j, are %j', (name, cache, expected) => {
  const { nodes } = JSON.parse(readFileSync(`test/data/fingerprints/${name}.json`, 'utf8')) as Recording;
  const readings = nodes.map(({ node, attributes, pods }) => ({
    topology: topology(node, { attributes }),
    pods: pods.map(({ namespace, name, qos, phase, requests }) =>
      bound(`${namespace}/${name}`, qos, requests[0] ?? {}, { phase }),
    ),
  }));
  expect(readings.map((each) => verdict(each, cache))).toEqual(expected);
});

const WHOLE = { cpu: '2', memory: '1Gi' };
const waiting = (reason: string, startTime: string) => ({
  phase: 'Pending',
  startTime,
  containerStatuses: [{ state: { waiting: { reason } } }],
});
const PODS = [
  ...['a', 'b', 'c', 'd'].map((name) => bound(`x/${name}`, 'Guaranteed', WHOLE)),
  ...['p', 'q', 'r'].map((name) => bound(`x/${name}`, 'Guaranteed', WHOLE, { phase: 'Pending' })),
  bound('x/done', 'Guaranteed', WHOLE, { phase: 'Succeeded' }),
  bound('x/half', 'Guaranteed', { cpu: '500m', memory: '1Gi' }),
  bound('x/gpu', 'Burstable', { 'x.io/gpu': '1' }),
  bound('x/nic', 'Burstable', { 'x.io/nic': '1' }),
  bound(
    'x/init',
    'Burstable',
    {},
    {},
    { initContainers: [{ resources: { requests: { 'x.io/gpu': '1' } } }] },
  ),
  bound('x/plain', 'Burstable', WHOLE),
  bound('x/pulling', 'Guaranteed', WHOLE, waiting('ContainerCreating', '2026-01-01T11:59:30Z')),
  bound('x/slow', 'Guaranteed', WHOLE, waiting('ContainerCreating', '2026-01-01T11:00:00Z')),
  bound('x/failing', 'Guaranteed', WHOLE, waiting('ErrImagePull', '2026-01-01T11:59:30Z')),
];

/** A node with these of the pods above, of which RTE has counted the `listed` ones. */
async function readingOf(present: string, listed: string): Promise<NodeReading> {
  const attributes = [
    {
      name: 'nodeTopologyPodsFingerprint',
      value: await fingerprintOf(listed.split(' ').map((name) => `x/${name}`)),
    },
    { name: 'nodeTopologyPodsFingerprintMethod', value: 'with-exclusive-resources' },
  ];
  return {
    topology: topology('n', { attributes, zones: [{ resources: [{ name: 'x.io/gpu' }] }] }),
    pods: PODS.filter(({ name }) => present.split(' ').includes(name)),
  };
}

test.each([
  ['a gpu half plain done', 'a gpu half', 'ok'],
  ['a done', 'a done', 'lingering done'],
  ['a half plain', 'a', 'unpinned half'],
  ['a gpu nic init', 'a gpu', 'device init, device nic'],
  ['a p q r half', 'a p q r', 'pending p, pending q, pending r, unpinned half'],
  ['a p q r', 'a p q', 'pending p, pending q'],
  ['a b c d', 'a b', 'unlisted c, unlisted d'],
  ['a b', 'a b static', 'unexplained'],
])('with the pods "%s", of which RTE lists "%s", the node is: %s', async (present, listed, expected) => {
  expect(verdict(await readingOf(present, listed), SHARED)).toBe(expected);
});

test.each<[[string, string], [string, string], string]>([
  [['a p', 'a p'], ['a p', 'a p'], 'pending p'],
  [['a p q', 'a p q'], ['a b p', 'a p'], 'pending p'],
  [['a p', 'a p'], ['a q', 'a q'], 'nothing'],
  [['pulling', 'pulling'], ['pulling', 'pulling'], 'nothing'],
  [['slow', 'slow'], ['slow', 'slow'], 'pending slow'],
  [['failing', 'failing'], ['failing', 'failing'], 'pending failing'],
  [['a', 'a static'], ['a', 'a static'], 'unexplained'],
  [['a', 'a gone'], ['a', 'a other'], 'unknown'],
  [['a', 'a gone'], ['a p', 'a p'], 'unknown'],
])('from %j to %j, what lasted is: %s', async (first, second, expected) => {
  const explain = async (pods: [string, string]) =>
    explainMismatch(fingerprint, await readingOf(...pods), SHARED);
  expect(inWords(whatLasted(await explain(first), await explain(second)))).toBe(expected);
});

test.each([
  ['a p', 'a p', 'v0.34.7', 'warning StaleCache'],
  ['a nic', 'a', 'v0.34.7', 'warning StaleCache'],
  ['a nic', 'a', 'v0.35.7', 'warning UncheckedCache'],
  ['a plain', 'a plain', 'v0.34.7', 'error StaleCache'],
  ['a', 'a static', 'v0.34.7', 'error StaleCache'],
])(
  'the pods "%s", listed as "%s", under the scheduler %s give a %s',
  async (present, listed, tag, expected) => {
    const scheduler = {
      deployment: workload('Deployment', 'x/s', podSpec({ image: `scheduler:${tag}` })) as Workload,
      settings: { profile: 's', scoring: { type: 'None' }, caching: true, cache: SHARED },
    } as const;
    const mismatch = explainMismatch(fingerprint, await readingOf(present, listed), SHARED);
    expect(
      staleCache(mismatch, 'n', scheduler).map(({ severity, reason }) => `${severity} ${reason}`),
    ).toEqual([expected]);
  },
);

describe('settings', () => {
  const add = {
    op: 'add',
    path: '/spec/template/spec/containers/0/args/-',
    value: '--pods-fingerprint-method=all',
  };
  const PATCHED = { rte: { patches: [{ target: { kind: 'DaemonSet' }, json: [add] }] } };
  const NFD = { updater: { type: 'NFD' } };
  const MIXED = { pools: { a: { nodeSelector: { a: 'a' } }, b: { updater: 'NFD' } } };
  const load =
    (resyncMethod: string, more: object, resyncPeriod = '5s') =>
    () =>
      configFrom({ ...more, scheduler: { cache: { resyncPeriod, resyncMethod } } } as object);

  test.each<[string, object, string]>([
    ['All', {}, 'RTE covers only'],
    ['OnlyExclusiveResources', NFD, 'NFD covers all'],
    ['OnlyExclusiveResources', PATCHED, 'RTE covers all'],
    ['All', MIXED, 'RTE in the pool a'],
    ['OnlyExclusiveResources', MIXED, 'NFD in the pool b'],
    ['Autodetect', { updater: { syncPeriod: '0' } }, 'scans only once'],
  ])('resyncMethod %s with %j is refused, unless the cache is off', (method, more, words) => {
    expect(load(method, more)).toThrow(words);
    expect(load(method, more, '0')).not.toThrow();
  });

  test.each<[string, object]>([
    ['All', NFD],
    ['All', PATCHED],
    ['OnlyExclusiveResources', {}],
    ['Autodetect', MIXED],
    ['Autodetect', { updater: { syncPeriod: '0', notify: true } }],
  ])('resyncMethod %s with %j is accepted', (method, more) => {
    expect(load(method, more)).not.toThrow();
  });

  test.each([
    ['scheduler', /^$/],
    ['rte --sched-resync-period 5s', /^(?![^]*caching scheduler)/],
    ['scheduler --sched-resync-period 5s', /Start the scheduler after/],
    ['scheduler --sched-resync-period 5s --set scheduler.cache.informerMode=Dedicated', /Prefer\s+Shared/],
  ])('"render %s" warns %s', async (args, expected) => {
    expect((await tasd(`render ${args} -P kubernetes:v1.34`)).stderr).toMatch(expected);
  });
});
