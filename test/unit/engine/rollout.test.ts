import { expect, test } from 'vitest';
import {
  allowedUnready,
  isComplete,
  isWithinMaxUnready,
  progressOf,
} from '../../../src/engine/wait/rollout-progress.js';
import type { Pod, Workload } from '../../../src/kube/types.js';

/** A DaemonSet with a node for each letter: r is ready, l lacks something, s is starting, o is old and t is terminating. */
function rollout(nodes: string, { updated = nodes.length, only = false } = {}) {
  const states = nodes.split('');
  const having = <T>(letters: string, value: (state: string) => T) =>
    new Map(states.flatMap((state, index) => (letters.includes(state) ? [[`n${index}`, value(state)]] : [])));
  const pod = (state: string) =>
    ({ metadata: { name: 'pod', deletionTimestamp: state === 't' ? 'now' : undefined } }) as unknown as Pod;
  const live = {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata: { name: 'updater', generation: 1 },
    spec: {},
    status: {
      observedGeneration: 1,
      desiredNumberScheduled: nodes.length,
      updatedNumberScheduled: updated,
      numberAvailable: having('rl', pod).size,
    },
  } as Workload;
  const tally = {
    good: having('r', pod),
    lacking: having('l', () => 'no topology'),
    starting: having('s', pod),
    outdated: having('ot', pod),
  };
  const names = states.map((_state, index) => `n${index}`);
  return progressOf(live, tally, true, only ? { only: new Set(names) } : {});
}

test.each([
  ['every node is ready', true, rollout('rrr')],
  ['a pod is starting', false, rollout('rrs')],
  ['a node with a ready pod lacks something', false, rollout('rrl')],
  ['the controller counts an old pod', false, rollout('rrr', { updated: 2 })],
  [
    'the chosen nodes are ready, whatever the controller counts',
    true,
    rollout('rr', { updated: 0, only: true }),
  ],
])('when %s, a rollout is complete: %s', (_case, expected, progress) => {
  expect(isComplete(progress)).toBe(expected);
});

test.each([
  ['1', 1],
  ['50%', 2],
  ['100%', 4],
  ['9', 4],
])('--max-unready %s covers %i of five nodes', (maxUnready, expected) => {
  expect(allowedUnready(rollout('sssss'), maxUnready)).toBe(expected);
});

test.each([
  ['one starting pod', true, rollout('rrs'), []],
  ['two starting pods', false, rollout('rss'), []],
  ['an old pod that awaits its turn', false, rollout('rro', { updated: 2 }), []],
  ['an old pod with a fault', true, rollout('rro', { updated: 2 }), ['n2']],
  ['an old pod that is terminating', true, rollout('rrt', { updated: 2 }), []],
  ['ready pods that the controller counts as old', false, rollout('rrs', { updated: 1 }), []],
])('--max-unready 1 covers %s: %s', (_case, expected, progress, troubled: string[]) => {
  expect(isWithinMaxUnready(progress, 1, new Map(troubled.map((node) => [node, 'a fault'])))).toBe(expected);
});
