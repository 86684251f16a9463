import { describe, expect, test } from 'vitest';
import { known } from '../../../src/base/fact.js';
import { errorsIn, type Finding } from '../../../src/base/finding.js';
import { guardEmptyPools } from '../../../src/install/guards/empty-pools.js';
import { judgeNodes, kubeletsToAsk } from '../../../src/install/guards/nodes.js';
import { guardNarrowing } from '../../../src/install/schedulers/narrowing.js';
import { describeUser } from '../../../src/install/schedulers/stranded.js';
import { CONFIG_MAP, is } from '../../../src/kube/kinds.js';
import { namesOf } from '../../../src/kube/nodes.js';
import type { KubeObject } from '../../../src/kube/objects.js';
import { requiring, serves } from '../../../src/kube/placement.js';
import { buildOffline } from '../../../src/stack/build.js';
import { poolOf } from '../../../src/stack/components/parts/pool.js';
import type { ConfigInput } from '../../../src/stack/config/config.js';
import {
  mayUse,
  readSchedulerSettings,
  type SchedulerSettings,
} from '../../../src/stack/schedulers/settings.js';
import { configuredUpdaters, selectComponents } from '../../../src/stack/selection.js';
import type { RecordedPool } from '../../../src/stack/updaters/pool-record.js';
import { isUpdater } from '../../../src/stack/updaters/recognise.js';
import { pod, podSpec, topology, workload } from '../../e2e/objects.js';
import { clusterOf, type NodeGroup } from '../nodes.js';
import { owned, settingsOf, stackChangeOf } from '../updaters.js';

type Groups = Record<string, NodeGroup>;

function objectsOf(config: ConfigInput): KubeObject[] {
  const { spec } = settingsOf(config);
  const updaters = configuredUpdaters(spec);
  return buildOffline(
    spec,
    selectComponents([], { all: updaters, 'topology-updater': updaters }),
    () => undefined,
  );
}

function profileOf(config: ConfigInput): SchedulerSettings {
  const [settings] = objectsOf(config).flatMap((each) =>
    is(each, CONFIG_MAP) ? (readSchedulerSettings(each) ?? []) : [],
  );
  if (!settings) throw new Error('The scheduler has no config.');
  return settings;
}

/** A deploy of one config over another, on these nodes. Each node has a NodeResourceTopology if something is installed. */
function deploying(config: ConfigInput, groups: Groups, installed?: ConfigInput) {
  const { nodes, kubelets } = clusterOf(groups);
  const live = installed ? objectsOf(installed).map((each) => owned(each)) : [];
  const topologies = installed ? namesOf(nodes).map((name) => topology(name)) : [];
  return {
    stackChange: { ...stackChangeOf(objectsOf(config), live, nodes), topologies },
    kubelets,
    spec: settingsOf(config).spec,
  };
}

const brief = (findings: readonly Finding[]) =>
  findings.map(({ severity, reason }) => `${severity} ${reason}`);
const selecting = (pool: string): ConfigInput => ({ updater: { nodeSelector: { pool } } });
const inPool = (pool: string, more: NodeGroup = {}): NodeGroup => ({ labels: { pool }, ...more });
const [A, B] = [{ nodeSelector: { pool: 'a' } }, { nodeSelector: { pool: 'b' } }];
const ARM = { 'kubernetes.io/arch': 'arm64' };

describe('a pool without a node', () => {
  const ERROR = ['error NoMatchingNodes'];

  test.each<[string, ConfigInput, ConfigInput | undefined, string[]]>([
    ['is new', { pools: { a: A, b: B } }, { pools: { a: A } }, ERROR],
    ['is new, and allowed', { pools: { a: A, b: { ...B, allowEmpty: true } } }, undefined, []],
    ['is new, and takes the other nodes', { pools: { a: A, rest: {} } }, undefined, []],
    [
      'takes the other nodes of a good selector',
      { ...selecting('a'), pools: { a: A, rest: {} } },
      undefined,
      [],
    ],
    ['inherits a mistyped selector', { ...selecting('b'), pools: { a: A, rest: {} } }, undefined, ERROR],
    ['is new, and left alone', { pools: { a: A, b: { ...B, updater: 'none' } } }, undefined, ERROR],
    [
      'is left alone, and allowed',
      { pools: { a: A, b: { ...B, updater: 'none', allowEmpty: true } } },
      undefined,
      [],
    ],
    [
      'is left alone from now on',
      { pools: { a: A, b: { ...B, updater: 'none' } } },
      { pools: { a: A, b: B } },
      [],
    ],
    ['is new, and has no name', selecting('b'), undefined, ERROR],
    ['is installed', { pools: { a: A, b: B } }, { pools: { a: A, b: B } }, []],
    ['is installed, and has no name', selecting('b'), selecting('b'), []],
    ['is all that is left', { pools: { b: B } }, { pools: { a: A, b: B } }, []],
    ['gets another setting', { pools: { b: { ...B, verbose: 5 } } }, { pools: { b: B } }, []],
    ['gets another name', { pools: { c: B } }, { pools: { b: B } }, []],
    ['gets another updater', { pools: { b: { ...B, updater: 'NFD' } } }, { pools: { b: B } }, []],
    ['gets another selector', selecting('c'), selecting('b'), ERROR],
    ['had nodes under its old selector', { pools: { a: B } }, { pools: { a: A, b: B } }, ERROR],
  ])('that %s', (_title, config, installed, expected) => {
    const { stackChange, spec } = deploying(config, { a: inPool('a') }, installed);
    expect(brief(guardEmptyPools(stackChange, spec, { waits: false, restores: false }))).toEqual(expected);
  });

  test.each<[string, Partial<RecordedPool>, string[]]>([
    ['outlived its updater', {}, []],
    ['was left alone', { updater: 'none' }, []],
    ['was only planned', { planned: true }, ERROR],
    ['had another selector', { placement: A }, ERROR],
  ])('whose record %s', (_title, entry, expected) => {
    const { stackChange, spec } = deploying({ pools: { b: B } }, { a: inPool('a') });
    const recorded = [{ name: 'b', updater: 'rte', placement: B, ...entry }];
    expect(brief(guardEmptyPools(stackChange, spec, { waits: false, restores: false, recorded }))).toEqual(
      expected,
    );
  });

  test.each([
    [false, 'warning'],
    [true, 'error'],
  ])('in a cluster without nodes, with a wait %s, is a(n) %s', (waits, severity) => {
    const { stackChange, spec } = deploying({}, {});
    expect(guardEmptyPools(stackChange, spec, { waits, restores: false })).toMatchObject([{ severity }]);
  });

  test('is told of NFD if its nodes cannot run RTE', () => {
    const { stackChange, spec } = deploying({}, { arm: { labels: ARM } });
    expect(guardEmptyPools(stackChange, spec, { waits: true, restores: false })[0]?.hint).toContain(
      'Use nfd',
    );
  });
});

describe('the nodes', () => {
  const DPDK = { taints: ['dedicated=dpdk'] };
  const OLD_EKS = { cluster: { platform: 'kubernetes:v1.32', distribution: 'eks' } } as const;
  const TOLD = { kubelet: { topologyManagerPolicy: 'restricted', topologyManagerScope: 'pod' } } as const;
  const initContainers = [{ name: 'mine', image: 'mine' }];
  const patched = (patch: object): ConfigInput => ({
    rte: { patches: [{ target: { kind: 'DaemonSet' }, ...patch }] },
  });

  test.each<[string, ConfigInput, NodeGroup, string[], ConfigInput?]>([
    ['a GPU taint', {}, { taints: ['nvidia.com/gpu=present'] }, []],
    ['a spot taint', {}, { taints: ['kubernetes.azure.com/scalesetpriority=spot'] }, []],
    ['a taint that only prefers', {}, { taints: ['x:PreferNoSchedule'] }, []],
    [
      "Karpenter's taints",
      {},
      { taints: ['karpenter.sh/disrupted', 'karpenter.sh/unregistered:NoExecute'] },
      [],
    ],
    ["the cluster autoscaler's taint", {}, { taints: ['ToBeDeletedByClusterAutoscaler=17'] }, []],
    [
      'a tainted control plane',
      {},
      {
        labels: { 'node-role.kubernetes.io/control-plane': '' },
        taints: ['node-role.kubernetes.io/control-plane'],
      },
      [],
    ],
    ['another taint', {}, DPDK, ['error UncheckedNodes']],
    ['another taint, and best-effort', {}, { ...DPDK, policy: 'best-effort' }, ['error UncheckedNodes']],
    [
      'another taint beside a passing one',
      {},
      { taints: ['karpenter.sh/disrupted', 'x'] },
      ['error UncheckedNodes'],
    ],
    ['another taint, and a default kubelet', {}, { ...DPDK, policy: 'none' }, ['warning Placement']],
    ['another taint, and a silent kubelet', {}, { ...DPDK, policy: 'silent' }, ['warning Placement']],
    [
      'another taint that is tolerated',
      { updater: { tolerations: [{ key: 'dedicated', operator: 'Exists' }] } },
      DPDK,
      [],
    ],
    ['another taint outside the selector', selecting('a'), DPDK, []],
    ['another taint in a pool that is left alone', { pools: { a: A, rest: { updater: 'none' } } }, DPDK, []],
    [
      'another taint in the pool of other nodes',
      { pools: { a: A, rest: {} } },
      DPDK,
      ['error UncheckedNodes'],
    ],
    ['a later taint, while its pod stays', {}, DPDK, ['warning Placement'], {}],
    ['a later taint, and a rollout', { updater: { verbose: 3 } }, DPDK, ['error UncheckedNodes'], {}],
    ['a later taint that evicts', {}, { taints: ['x:NoExecute'] }, ['error UncheckedNodes'], {}],
    ['arm64 and RTE', {}, { labels: ARM }, ['warning Placement']],
    ['arm64 and NFD', { updater: { type: 'NFD' } }, { labels: ARM }, []],
    ['an old kubelet and RTE', {}, { version: 'v1.32.9' }, ['error OldKubelet']],
    ['an old kubelet and NFD', { updater: { type: 'NFD' } }, { version: 'v1.32.9' }, ['error OldKubelet']],
    ['an old kubelet and its file', { kubelet: { policySource: 'file' } }, { version: 'v1.32.9' }, []],
    [
      'an old kubelet and its platform',
      { updater: { type: 'NFD' }, cluster: { platform: 'kubernetes:v1.32' } },
      { version: 'v1.32.9' },
      [],
    ],
    ['the default target before 1.33', OLD_EKS, {}, []],
    ['another policy before 1.33', OLD_EKS, { policy: 'none' }, ['error PolicyMismatch']],
    ['another scope before 1.33', OLD_EKS, { policy: 'single-numa-node/pod' }, ['error PolicyMismatch']],
    ['a silent kubelet before 1.33', OLD_EKS, { policy: 'silent' }, ['warning Unchecked']],
    ['a stated policy that another node lacks', TOLD, { policy: 'restricted/pod' }, ['error PolicyMismatch']],
    [
      'a patch that adds an init container',
      patched({ merge: { spec: { template: { spec: { initContainers } } } } }),
      {},
      [],
    ],
    [
      'a patch that replaces the init containers',
      patched({ json: [{ op: 'add', path: '/spec/template/spec/initContainers', value: initContainers }] }),
      {},
      ['error NoPolicy'],
    ],
  ])('with %s', (_title, config, group, expected, installed) => {
    const { stackChange, spec, kubelets } = deploying(config, { a: inPool('a'), other: group }, installed);
    const asked = namesOf(kubeletsToAsk(stackChange));
    const answers = new Map([...kubelets].filter(([name]) => asked.includes(name)));
    expect(brief(judgeNodes(stackChange, spec, answers))).toEqual(expected);
  });

  test.each<[ConfigInput, string]>([
    [{}, 'with --toleration dedicated=dpdk:NoSchedule --toleration maintenance:NoExecute '],
    [
      { pools: { rest: {} } },
      "--set 'pools.rest.tolerations=[{key: dedicated, value: dpdk, effect: NoSchedule}, {key: maintenance, operator: Exists, effect: NoExecute}]'",
    ],
    [
      { updater: { tolerations: [{ key: 'maintenance', operator: 'Exists' }] } },
      "--set 'rte.tolerations=[{key: maintenance, operator: Exists}, {key: dedicated, value: dpdk, effect: NoSchedule}]'",
    ],
  ])('that are refused under %j get what to add', (config, words) => {
    const { stackChange, spec, kubelets } = deploying(config, {
      dpdk: { taints: ['dedicated=dpdk', 'maintenance:NoExecute'] },
    });
    expect(judgeNodes(stackChange, spec, kubelets)[0]?.hint).toContain(words);
  });

  test.each<[string, ConfigInput, number, boolean, ConfigInput?]>([
    ['below the limit', {}, 316, false],
    ['above the limit', {}, 317, true],
    ['of which few run RTE', selecting('a'), 1000, false],
    ['that run NFD', { updater: { type: 'NFD' } }, 317, false],
    ['with the watch turned on', { rte: { refreshNodeResources: true } }, 317, false],
    ['with the watch turned off', { rte: { refreshNodeResources: false } }, 317, false],
    ['on which nothing rolls', {}, 317, false, {}],
    ['on which RTE rolls', { updater: { verbose: 3 } }, 317, true, {}],
  ])('%s', (_title, config, count, isRefused, installed) => {
    const { stackChange, spec } = deploying(
      config,
      { a: inPool('a'), other: { count: count - 1 } },
      installed,
    );
    expect(brief(errorsIn(judgeNodes(stackChange, spec, new Map())))).toEqual(
      isRefused ? ['error TooManyWatches'] : [],
    );
  });

  test.each<[number, string | undefined, string[]]>([
    [100, undefined, []],
    [101, undefined, ['warning TooManyScans']],
    [101, '2s', []],
  ])('that number %i, with the sync period %s', (count, syncPeriod, expected) => {
    const { stackChange, spec } = deploying({ updater: { syncPeriod } }, { a: { count } });
    expect(brief(judgeNodes(stackChange, spec, new Map()))).toEqual(expected);
  });
});

describe('the objects that pools share', () => {
  const ASKS = { kubelet: { policySource: 'configz' } } as const;
  const sharedOf = (config: ConfigInput) =>
    objectsOf(config).filter((each) => !poolOf(each) && !is(each, CONFIG_MAP) && each.kind !== 'Deployment');

  describe.each(['kubernetes:v1.34', 'kubernetes:v1.32', 'openshift:v4.20'])('on %s', (platform) => {
    test.each<[string, NonNullable<ConfigInput['pools']>[string]]>([
      [
        'is told its policy',
        { kubelet: { topologyManagerPolicy: 'restricted', topologyManagerScope: 'pod' } },
      ],
      ['reads a file', { kubelet: { configPath: '/data/kubelet.yaml' } }],
      ['has its own config', { config: 'kubelet: {topologyManagerPolicy: none, topologyManagerScope: pod}' }],
      ['has other settings', { image: 'a/b:c', priorityClassName: '', labels: { a: 'b' }, syncPeriod: '9s' }],
    ])('serve a pool that asks its kubelet, whether a pool that %s comes first or last', (_title, other) => {
      const [cluster, asking] = [{ platform }, { ...B, ...ASKS }];
      const alone = sharedOf({ cluster, pools: { m: asking } });
      for (const name of ['a', 'z'])
        expect(sharedOf({ cluster, pools: { m: asking, [name]: { ...A, ...other } } })).toEqual(alone);
    });
  });
});

describe('the scheduler', () => {
  const groups = {
    a: inPool('a'),
    b: inPool('b'),
    arm: { labels: ARM },
    windows: { labels: { 'kubernetes.io/os': 'windows' } },
  };
  const { nodes } = clusterOf(groups);
  const onlyA = { target: { kind: 'DaemonSet' }, merge: { spec: { template: { spec: A } } } };

  test.each<[ConfigInput, string]>([
    [{}, 'a b'],
    [{ updater: { type: 'NFD' } }, 'a b arm'],
    [{ rte: { image: 'mirror.example/resource-topology-exporter:v1' } }, 'a b'],
    [{ rte: { image: 'mine:1' } }, 'a b arm'],
    [selecting('a'), 'a'],
    [{ ...selecting('a'), rte: B }, 'b'],
    [{ rte: { patches: [onlyA] } }, 'a'],
    [{ pools: { a: A } }, 'a'],
    [{ pools: { a: A, rest: { updater: 'NFD' } } }, 'a b arm'],
    [{ pools: { a: { ...A, updater: 'none' }, rest: {} } }, 'b'],
  ])('with %j uses just the nodes of the updaters, which are %s', (config, expected) => {
    const updaters = objectsOf(config).filter(isUpdater);
    const used = nodes.filter((node) => mayUse(profileOf(config), node));
    expect(namesOf(used).join(' ').replaceAll('-0', '')).toBe(expected);
    expect(used).toEqual(nodes.filter((node) => updaters.some((updater) => serves(updater, node))));
  });

  const needing = (...values: string[]) =>
    podSpec(
      {},
      {
        affinity: {
          nodeAffinity: requiring([{ matchExpressions: [{ key: 'pool', operator: 'In', values }] }]),
        },
      },
    );

  test.each<[string, KubeObject, boolean]>([
    ['a pod on a node that it loses', pod('ns/p', podSpec({}, { nodeName: 'b-0' })), true],
    ['a pod on a node that it keeps', pod('ns/p', podSpec({}, { nodeName: 'a-0' })), false],
    ['a pod on a node that it never used', pod('ns/p', podSpec({}, { nodeName: 'arm-0' })), false],
    ['a Pending pod for those nodes', pod('ns/p', podSpec({}, B)), true],
    ['a workload for those nodes', workload('Deployment', 'ns/d', podSpec({}, B)), true],
    ['a workload for any node', workload('Deployment', 'ns/d'), false],
    [
      'a workload for a pool that has no node today',
      workload('Deployment', 'ns/d', podSpec({}, { nodeSelector: { pool: 'c' } })),
      true,
    ],
    ['a workload with an affinity for such pools', workload('Deployment', 'ns/d', needing('c', 'd')), true],
    [
      'a workload with an affinity for a pool that stays',
      workload('Deployment', 'ns/d', needing('a', 'c')),
      false,
    ],
  ])('that is narrowed, with %s', (_title, user, isRefused) => {
    const narrowing = { before: profileOf({}), after: profileOf(selecting('a')), users: known([user]) };
    const { stackChange } = deploying(selecting('a'), groups, {});
    expect(brief(guardNarrowing(stackChange, narrowing))).toEqual(isRefused ? ['error Stranded'] : []);
  });

  test.each<[string, object, string[]]>([
    ['tolerates no node that stays', {}, ['error Stranded']],
    ['asks for an instance type', { nodeSelector: { type: 'p4d' } }, ['error Stranded']],
    ['fits a node that stays', { tolerations: [{ operator: 'Exists' }] }, []],
    ['names a pool that it never used', { nodeSelector: { pool: 'web' } }, []],
  ])('that loses a pool without nodes, with a workload that %s', (_title, placement, expected) => {
    const [before, after] = [{ pools: { a: A, b: B } }, { pools: { a: A } }];
    const users = known([workload('Deployment', 'ns/d', podSpec({}, placement))]);
    const today = { a: inPool('a', { taints: ['dedicated=dpdk'] }), web: inPool('web') };
    const narrowing = { before: profileOf(before), after: profileOf(after), users };
    expect(brief(guardNarrowing(deploying(after, today, before).stackChange, narrowing))).toEqual(expected);
  });

  test('that keeps its only pool without nodes strands no workload that waits for a device', () => {
    const before: ConfigInput = { pools: { b: B, rest: {} } };
    const after: ConfigInput = { pools: { b: B, rest: { updater: 'none' } } };
    const train = workload(
      'Deployment',
      'ns/d',
      podSpec({ resources: { limits: { 'nvidia.com/gpu': '1' } } }),
    );
    const narrowing = { before: profileOf(before), after: profileOf(after), users: known([train]) };
    expect(guardNarrowing(deploying(after, { web: inPool('web') }, before).stackChange, narrowing)).toEqual(
      [],
    );
  });
});

test("an updater's own settings beat those for any updater, and a pool's beat both", () => {
  const updater = {
    labels: { a: 'any', b: 'any', c: 'any' },
    resources: { requests: { cpu: '7' } },
    tolerations: [{ key: 'any' }],
  };
  const pools: ConfigInput['pools'] = {
    own: { ...A, labels: { c: 'pool' }, tolerations: [{ key: 'pool' }] },
    rest: { updater: 'NFD' },
  };
  const shown = objectsOf({ updater, rte: { labels: { b: 'rte', c: 'rte' } }, pools })
    .filter(isUpdater)
    .map(({ spec: { template } }) => {
      const { a, b, c } = template.metadata?.labels ?? {};
      return [
        a,
        b,
        c,
        template.spec.tolerations?.[0]?.key,
        template.spec.containers[0]?.resources?.requests?.cpu,
      ];
    });
  expect(shown).toEqual([
    ['any', 'rte', 'pool', 'pool', '7'],
    ['any', 'any', 'any', 'any', '7'],
  ]);
});

test.each([
  ['ReplicaSet', 'train-5556d', { 'pod-template-hash': '5556d' }, 'Deployment ml/train'],
  ['ReplicaSet', 'train', {}, 'ReplicaSet ml/train'],
  ['StatefulSet', 'db', {}, 'StatefulSet ml/db'],
])('a stranded pod of the %s %s is named by what its user wrote', (kind, name, labels, expected) => {
  const ownerReferences = [{ apiVersion: 'apps/v1', kind, name, uid: '1', controller: true }];
  const metadata = { name: 'pod', namespace: 'ml', labels, ownerReferences };
  expect(describeUser({ apiVersion: 'v1', kind: 'Pod', metadata })).toBe(expected);
});
