import { expect, onTestFinished, test, vi } from 'vitest';
import { stuckPodFinder, stuckPods } from '../../../src/engine/wait/stuck-pods.js';
import type { Pod, Workload } from '../../../src/kube/types.js';
import { object } from '../../e2e/objects.js';

const set = (spec: object = {}, status: object = { updateRevision: 'good' }) =>
  object('apps/v1', 'StatefulSet', 'ns/db', { spec, status }, { uid: 'set' }) as Workload;

function pod({ name = 'db-1', revision = 'bad', ready = 'False', owner = 'set' } = {}, metadata = {}): Pod {
  const labels = { 'controller-revision-hash': revision };
  const status = { conditions: [{ type: 'Ready', status: ready }] };
  const ownerReferences = [{ uid: owner, controller: true }];
  return object('v1', 'Pod', `ns/${name}`, { status }, { labels, ownerReferences, ...metadata });
}

const from = (partition: number) => ({ updateStrategy: { rollingUpdate: { partition } } });

test.each<[string, boolean, Workload, Pod]>([
  ['an unready pod of an old revision', true, set(), pod()],
  ['a Ready pod', false, set(), pod({ ready: 'True' })],
  ['a pod of the new revision', false, set(), pod({ revision: 'good' })],
  ["another owner's pod", false, set(), pod({ owner: 'other' })],
  ['a terminating pod', false, set(), pod({}, { deletionTimestamp: '2026-01-01T00:00:00Z' })],
  ['a pod of a set without a revision', false, set({}, {}), pod()],
  ['a pod under OnDelete', false, set({ updateStrategy: { type: 'OnDelete' } }), pod()],
  ['a pod at the partition', true, set(from(1)), pod()],
  ['a pod below the partition', false, set(from(2)), pod()],
  [
    'the first pod from ordinal 5, with partition 1',
    false,
    set({ ...from(1), ordinals: { start: 5 } }),
    pod({ name: 'db-5' }),
  ],
  ["a DaemonSet's pod", false, { ...set(), kind: 'DaemonSet' }, pod()],
])('%s is stuck: %s', (_name, isStuck, workload, each) => {
  expect(stuckPods(workload, [each])).toEqual(isStuck ? [each] : []);
});

test.each<[string, Pod[], number[]]>([
  ['once, after five seconds', [], [0, 0, 1, 0]],
  ['never while a new pod is not Ready', [pod({ name: 'db-2', revision: 'good' })], [0, 0, 0, 0]],
])('a wait picks a stuck pod %s', (_name, starting, picked) => {
  const clock = vi.spyOn(performance, 'now');
  onTestFinished(() => clock.mockRestore());
  const byName = (pods: Pod[]) => new Map(pods.map((each) => [each.metadata.name, each]));
  const tally = {
    good: byName([]),
    lacking: new Map<string, string>(),
    starting: byName(starting),
    outdated: byName([pod()]),
  };
  const find = stuckPodFinder();
  const counts = [0, 4000, 5000, 20_000].map((now) => {
    clock.mockReturnValue(now);
    return find(set(), tally).length;
  });
  expect(counts).toEqual(picked);
});
