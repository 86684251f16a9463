import { expect, test } from 'vitest';
import { findingsOf } from '../../../src/base/errors.js';
import { deadline, sleep, whileWaiting } from '../../../src/base/time.js';
import { diagnosePod, summarise } from '../../../src/engine/wait/diagnosis.js';
import { recordOfTrial } from '../../../src/install/updaters/canary-record.js';
import { refOf } from '../../../src/kube/objects.js';
import type { Pod } from '../../../src/kube/types.js';
import { UPDATERS } from '../../../src/stack/components/registry.js';
import { isWrittenBy } from '../../../src/stack/updaters/first-write.js';
import { rolloutRules } from '../../../src/stack/updaters/rollout-rules.js';
import { configMap, object, recordedFailure } from '../../e2e/objects.js';
import { updater } from '../updaters.js';

test("a socket that the updater may not use points to SELinux, and another workload's does not", () => {
  const { pod } = recordedFailure('crash-loop');
  const [status] = pod.status?.containerStatuses ?? [];
  const terminated = { exitCode: 1, message: 'dial unix /kubelet.sock: connect: permission denied\nexiting' };
  Object.assign(status ?? {}, { state: { terminated }, restartCount: 2, ready: false });
  const hints = [rolloutRules(updater('x', 'a')) ?? {}, {}].map((rules) => diagnosePod(pod, [], rules)?.hint);
  expect(hints).toEqual([expect.stringContaining('SELinux'), expect.stringContaining('kubectl logs')]);
});

const crash = (exitCode: number, message = '', name = 'app') => ({
  name,
  restartCount: 2,
  state: { terminated: { exitCode, message } },
});
const waiting = (reason: string, message: string, image = 'app:1') => ({
  name: 'app',
  image,
  state: { waiting: { reason, message } },
});
const pull = (image: string) => waiting('ErrImagePull', 'not found', image);
const lacks = (secret: string) => waiting('CreateContainerConfigError', `secret "${secret}" not found`);

test.each<[string, object, object, number]>([
  ['exit codes', crash(1), crash(139), 2],
  ['container names', crash(1, '', '1-app'), crash(1, '', '2-app'), 2],
  ['image tags', pull('app:1.2'), pull('app:1.3'), 2],
  ['the missing Secret', lacks('tls-1'), lacks('tls-2'), 2],
  ['their last words', crash(1, 'no socket'), crash(1, 'no policy'), 2],
  ['addresses', crash(1, 'dial 10.0.0.1:443'), crash(1, 'dial 10.0.0.22:443'), 1],
  ['times', crash(1, 'gave up after 59s'), crash(1, 'gave up after 1m2s'), 1],
  ["their own node's name", crash(1, 'no node worker-0.'), crash(1, 'no node worker-1.'), 1],
])(
  'two pods that differ in %s share a finding only if their fault is the same',
  (_name, first, second, faults) => {
    const troubles = [first, second].flatMap((status, index) => {
      const pod = object('v1', 'Pod', 'p', { status: { containerStatuses: [status] } }) as Pod;
      const trouble = diagnosePod(pod, [], {});
      return trouble ? [[`worker-${index}`, trouble] as const] : [];
    });
    expect(summarise(updater('x', 'a'), new Map(troubles), true).map(({ nodes }) => nodes)).toEqual(
      faults === 1 ? [['worker-0', 'worker-1']] : [['worker-0'], ['worker-1']],
    );
  },
);

test("a timeout names the flag of its own deadline, and a rollback's names none", async () => {
  const hintOf = async (signal: AbortSignal) => {
    const error = await sleep(1000, signal).catch((reason: unknown) => reason);
    return findingsOf(whileWaiting(error, { what: 'it', hint: 'Look.', maySucceed: true }))[0]?.hint;
  };
  expect(await hintOf(deadline('1ms'))).toContain('--wait-timeout');
  expect(await hintOf(deadline('1ms', 'Deploy the old config.'))).toBe('Deploy the old config. Look.');
});

test.each([
  ['nfd-topology-updater', '00:00:01', true],
  ['nfd-topology-updater', '00:00:00', false],
  ['resource-topology-exporter', '00:00:09', false],
  ['renamed', '00:00:01', true],
  ['tasd', '00:00:09', false],
])('a write by %s at %s is that of an NFD pod from 00:00:00: %s', (manager, time, expected) => {
  const topology = object('v1', 'T', 'n', {}, { managedFields: [{ manager, time: `2026-01-01T${time}Z` }] });
  const pod = object('v1', 'Pod', 'p', {}, { creationTimestamp: '2026-01-01T00:00:00Z' });
  expect(UPDATERS.filter(({ name }) => name === 'nfd').map((nfd) => isWrittenBy(topology, pod, nfd))).toEqual(
    [expected],
  );
});

test("a canary's record names the old objects, and holds none of their content", () => {
  const old = configMap('old', { password: 'in-a-config' });
  const entries = [
    { component: 'rte', ref: refOf(old), before: old },
    { component: 'rte', ref: refOf(configMap('new')) },
  ];
  expect(recordOfTrial('rte', [], { entries, lost: [] }).record).toEqual({
    nodes: [],
    changes: [entries[1]],
    unsaved: [refOf(old)],
  });
});
