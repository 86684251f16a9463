import { expect, onTestFinished, test, vi } from 'vitest';
import { lastingRefusalFinder } from '../../src/engine/wait/refused-pods.js';
import type { Workload } from '../../src/kube/types.js';
import { workload } from '../e2e/objects.js';

const quota = (requested: string, limit: string) =>
  `exceeded quota: all, requested: requests.cpu=${requested}, used: requests.cpu=${limit}, limited: requests.cpu=${limit}`;
const FULL = quota('500m', '1');
const always = () => true;

test.each<[string, string, (second: number) => boolean, number | undefined, object?]>([
  ['a policy', 'violates PodSecurity "baseline:latest"', () => false, 0],
  ['a quota that is smaller than the pod', quota('2', '1'), always, 0],
  ['a quota that demands limits', 'failed quota: all: must specify limits.cpu', always, 0],
  ['a full quota, with a pod missing throughout', FULL, always, 16],
  ['a full quota, with a minReadySeconds of 20', FULL, always, 36, { minReadySeconds: 20 }],
  ['a full quota, with a pod missing from the tenth second', FULL, (second) => second >= 10, 26],
  ['a full quota, with each missing pod made within seconds', FULL, (second) => second % 10 !== 9, undefined],
  ["a quota that the workload's own pods fill", FULL, () => false, undefined],
  ['a webhook that does not answer', 'failed calling webhook "a.test"', always, undefined],
])(
  'a refusal by %s ends a wait only once it is sure to last',
  async (_name, text, lacksPodAt, endsAt, spec) => {
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const find = lastingRefusalFinder(() => Promise.resolve({ verdict: 'refused', text }));
    const live = workload('DaemonSet', 'default/agent', undefined, spec) as Workload;
    const refusedAt: number[] = [];
    for (let second = 0; second < 60; second++) {
      if (await find(live, lacksPodAt(second))) refusedAt.push(second);
      vi.advanceTimersByTime(1000);
    }
    expect(refusedAt[0]).toBe(endsAt);
  },
);
