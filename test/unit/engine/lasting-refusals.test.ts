import { expect, test } from 'vitest';
import { fitsEmptyQuota } from '../../../src/engine/plan/quota.js';
import { standstillTimer } from '../../../src/engine/wait/refused-pods.js';
import type { Pod } from '../../../src/kube/types.js';

const exceeded = (requested: string) =>
  `exceeded quota: all, requested: requests.cpu=${requested}, used: requests.cpu=1, limited: requests.cpu=1`;

test.each([
  [exceeded('500m'), true],
  [exceeded('1'), true],
  [exceeded('2'), false],
  ['failed quota: all: must specify limits.cpu', false],
  ['violates PodSecurity "baseline:latest"', false],
])('whether room in the quota would end the refusal "%s" is %s', (text, fits) => {
  expect(fitsEmptyQuota(text)).toBe(fits);
});

function pod({
  uid = 'a',
  phase = 'Running',
  ready = 'True',
  restartPolicy = 'Always',
  ending = false,
} = {}): Pod {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: uid, uid, deletionTimestamp: ending ? '2020-01-01T00:00:00Z' : undefined },
    spec: { containers: [], restartPolicy },
    status: { phase, conditions: [{ type: 'Ready', status: ready }] },
  };
}

const DONE = pod({ phase: 'Succeeded', ready: 'False', restartPolicy: 'Never' });
const STARTING = pod({ phase: 'Pending', ready: 'False' });
const thrice = (each: Pod) => [each, each, each];

test.each<[string, Pod[], number]>([
  ['a pod that stays ready', thrice(pod()), 2],
  ['a pod that has ended', thrice(DONE), 2],
  ['a pod that is starting', thrice(STARTING), 0],
  ['a pod that is terminating', thrice(pod({ ending: true })), 0],
  ["a Job's running pod", thrice(pod({ restartPolicy: 'Never' })), 0],
  [
    'a pod with a deadline',
    thrice({ ...pod(), spec: { containers: [], restartPolicy: 'Always', activeDeadlineSeconds: 60 } }),
    0,
  ],
  ['a pod that has turned ready', [STARTING, pod(), pod()], 1],
  ['a pod that was replaced between two looks', [pod(), pod({ uid: 'b' }), pod({ uid: 'b' })], 1],
])('a namespace with %s stands still only while nothing can make room', (_name, looks, ms) => {
  const standstillMs = standstillTimer();
  expect(looks.map((each, now) => standstillMs([each], now)).at(-1)).toBe(ms);
});
