import { expect, test } from 'vitest';
import { findingsOf } from '../../../src/base/errors.js';
import { deadline, sleep, whileWaiting } from '../../../src/base/time.js';
import { diagnosePod } from '../../../src/engine/wait/diagnosis.js';
import { recordOfTrial } from '../../../src/install/updaters/canary-record.js';
import { refOf } from '../../../src/kube/objects.js';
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
