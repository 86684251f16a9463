import { expect, test } from 'vitest';
import { milliseconds } from '../../../src/base/time.js';
import { plain } from '../../../src/cli/views/terminal.js';
import { applySetId } from '../../../src/engine/state/ownership.js';
import { diagnosePod } from '../../../src/engine/wait/diagnosis.js';
import { readiness } from '../../../src/engine/wait/readiness.js';
import { proxyFor } from '../../../src/kube/auth/proxy.js';
import type { KubeObject } from '../../../src/kube/objects.js';
import { parseSelector } from '../../../src/kube/placement.js';
import { formatAmount, formatQuantity, parseQuantity } from '../../../src/kube/quantity.js';
import { redacted } from '../../../src/stack/snapshot/redact.js';
import { writerOf } from '../../../src/stack/updaters/topologies.js';
import { definition, object, recordedFailure, workload } from '../../e2e/objects.js';

const withStatus = (base: KubeObject, status: object) => ({
  ...base,
  metadata: { ...base.metadata, generation: 2 },
  status,
});
const daemonSet = (status: object, more = {}) =>
  withStatus(workload('DaemonSet', 'a', undefined, more), {
    observedGeneration: 2,
    desiredNumberScheduled: 3,
    ...status,
  });
const deployment = (status: object) =>
  withStatus(workload('Deployment', 'a'), { observedGeneration: 2, ...status });
const statefulSet = (partition: number, status: object) =>
  withStatus(
    workload('StatefulSet', 'a', undefined, {
      replicas: 3,
      updateStrategy: { rollingUpdate: { partition } },
    }),
    {
      observedGeneration: 2,
      replicas: 3,
      availableReplicas: 3,
      ...status,
    },
  );
const claim = (phase: string, spec: object, annotations = {}) =>
  withStatus(object('v1', 'PersistentVolumeClaim', 'a', { spec }, { annotations }), { phase });
const CLASS = { storageClassName: 'fast' };
const conditions = (type: string, status: string, reason = '') => ({
  conditions: [{ type, status, reason }],
});

test.each<[string, KubeObject, string]>([
  [
    'a DaemonSet of an older generation',
    daemonSet({ observedGeneration: 1, updatedNumberScheduled: 3, numberAvailable: 3 }),
    'progressing',
  ],
  ['a DaemonSet with old pods', daemonSet({ updatedNumberScheduled: 2, numberAvailable: 3 }), 'progressing'],
  ['a rolled-out DaemonSet', daemonSet({ updatedNumberScheduled: 3, numberAvailable: 3 }), 'ready'],
  [
    'an OnDelete DaemonSet',
    daemonSet({ numberAvailable: 3 }, { updateStrategy: { type: 'OnDelete' } }),
    'ready',
  ],
  [
    'a Deployment whose available pod is the old one',
    deployment({ replicas: 2, updatedReplicas: 1, availableReplicas: 1 }),
    'progressing',
  ],
  [
    'a Deployment past its deadline',
    deployment(conditions('Progressing', 'False', 'ProgressDeadlineExceeded')),
    'failed',
  ],
  [
    'a CRD that is installing',
    withStatus(definition('a.b', 'C', 'cs'), conditions('Established', 'False', 'Installing')),
    'progressing',
  ],
  [
    'a CRD whose names are taken',
    withStatus(definition('a.b', 'C', 'cs'), conditions('NamesAccepted', 'False')),
    'failed',
  ],
  ['a StatefulSet updated down to its partition', statefulSet(2, { updatedReplicas: 1 }), 'ready'],
  ['a StatefulSet short of its partition', statefulSet(1, { updatedReplicas: 1 }), 'progressing'],
  ['a StatefulSet that is held back whole', statefulSet(5, {}), 'ready'],
  [
    'a StatefulSet with a held pod down',
    statefulSet(2, { updatedReplicas: 1, availableReplicas: 2 }),
    'progressing',
  ],
  ['a StatefulSet that is scaling down', statefulSet(0, { updatedReplicas: 4, replicas: 4 }), 'progressing'],
  ['a bound claim', claim('Bound', { volumeName: 'v' }), 'ready'],
  ['a lost claim', claim('Lost', CLASS), 'failed'],
  ['a claim that may wait for a consumer', claim('Pending', CLASS), 'ready'],
  ['a claim without a class', claim('Pending', {}), 'progressing'],
  ['a claim that names its volume', claim('Pending', { ...CLASS, volumeName: 'v' }), 'progressing'],
  [
    'a claim with a consumer',
    claim('Pending', CLASS, { 'volume.kubernetes.io/selected-node': 'n' }),
    'progressing',
  ],
  ['a running Job', withStatus(object('batch/v1', 'Job', 'a'), {}), 'progressing'],
  [
    'a custom object that is not Ready',
    withStatus(object('a.b/v1', 'C', 'a'), conditions('Ready', 'False')),
    'progressing',
  ],
  [
    'an autoscaler without metrics',
    withStatus(
      object('autoscaling/v2', 'HorizontalPodAutoscaler', 'a'),
      conditions('ScalingActive', 'False'),
    ),
    'ready',
  ],
])('%s is judged', (_name, subject, state) => {
  expect(readiness(subject).state).toBe(state);
});

test.each([
  ['Ready', 'True', 1, 'progressing'],
  ['Ready', 'True', 2, 'ready'],
  ['Ready', 'True', 0, 'ready'],
  ['Ready', 'True', undefined, 'ready'],
  ['Stalled', 'True', 1, 'progressing'],
  ['Stalled', 'True', 2, 'failed'],
  ['Stalled', 'False', 1, 'ready'],
])('at generation 2, %s=%s of generation %s is %s', (type, status, observedGeneration, state) => {
  const subject = withStatus(object('a.b/v1', 'C', 'a'), {
    conditions: [{ type, status, observedGeneration }],
  });
  expect(readiness(subject).state).toBe(state);
});

test.each([
  ['resource-topology-exporter', 'rte'],
  ['nfd-topology-updater', 'nfd'],
  ['node-feature-discovery-topology-updater', 'nfd'],
  ['kubectl', undefined],
])('an NRT written by %s is that of %s', (manager, name) => {
  const topology = object(
    'topology.node.k8s.io/v1alpha2',
    'NodeResourceTopology',
    'n',
    {},
    { managedFields: [{ manager }] },
  );
  expect(writerOf(topology)?.updater.name).toBe(name);
});

test('a gate that is never set, and a single failed pull, get time; repeated pulls do not', () => {
  const gate = recordedFailure('readiness-gate-never-set');
  expect(diagnosePod(gate.pod, gate.events, { gatePatienceMs: 25_000 })).toMatchObject({
    reason: 'ReadinessGate',
    patienceMs: 25_000,
  });
  const { pod, events } = recordedFailure('image-pull-not-found');
  expect(
    [events.map((event) => ({ ...event, count: 1 })), events].map(
      (seen) => diagnosePod(pod, seen, {})?.patienceMs,
    ),
  ).toEqual([20_000, 0]);
});

test.each([
  ['https://api.corp.test', 'corp.test', false],
  ['https://api.corp.test', '.corp.test', false],
  ['https://corp.test', '.corp.test', true],
  ['https://mycorp.test', 'corp.test', true],
  ['https://api.corp.test:6443', 'a.test, *.corp.test:443', true],
  ['https://192.0.2.7:6443', '192.0.2.0/24', false],
  ['https://192.0.2.7', '192.0.2.0/99,2.7', true],
  ['https://[2001:db8::1]', '2001:db8::/32', false],
  ['https://localhost', '', false],
  ['https://api.corp.test', '*', false],
])('%s with NO_PROXY=%s uses the proxy: %s', (server, NO_PROXY, used) => {
  expect(
    proxyFor({ server: new URL(server), cluster: {} }, { HTTPS_PROXY: 'proxy.test:3128', NO_PROXY }) !==
      undefined,
  ).toBe(used);
});

test.each([
  ['a=1', true],
  ['a==1,b', false],
  ['a in (1, 2),!b', true],
  ['a notin (1)', false],
  ['b!=1', true],
  ['a=(', undefined],
])('the selector %s matches a=1: %s', (selector, matches) => {
  expect(parseSelector(selector)?.(object('v1', 'Node', 'n', {}, { labels: { a: '1' } }))).toBe(matches);
});

test('quantities are exact in every notation', () => {
  expect(
    ['33554432k', '1.5Gi', '12e2', '9007199254740993', '.5Ki'].map((text) =>
      formatQuantity('memory', parseQuantity(text)),
    ),
  ).toEqual(['32000Mi', '1536Mi', '1200', '9007199254740993', '512']);
  expect([
    formatQuantity('cpu', parseQuantity(0.1) + parseQuantity('200m')),
    formatAmount('memory', parseQuantity('2047Mi')),
  ]).toEqual(['300m', '1.9Gi']);
});

test('durations are read as Go reads them', () => {
  expect(['1m30s', '500ms', '1.5h', '0'].map(milliseconds)).toEqual([90_000, 500, 5_400_000, 0]);
});

test("an ApplySet's ID is the one that kubectl computes", () => {
  expect(applySetId('my-set.test.Secret.')).toBe('applyset-0eFHV8ySqp7XoShsGvyWFQD3s96yqwHmzc4e0HR1dsY-v1');
});

test('text from the cluster cannot drive the terminal', () => {
  expect(plain('a\u001b[2Jb\u0007\r\nc')).toBe('ab\nc');
});

test("a snapshot keeps only what decides readiness of a custom resource's status", () => {
  const ready = { type: 'Ready', status: 'False', message: 'no quorum', observedGeneration: 2 };
  const live = withStatus(object('a.b/v1', 'C', 'a'), {
    observedGeneration: 2,
    token: 'secret',
    conditions: [
      { ...ready, token: 'secret' },
      { type: 'Joined', status: 'True', message: 'secret' },
    ],
  });
  expect(redacted(live).status).toEqual({ observedGeneration: 2, conditions: [ready] });
});
