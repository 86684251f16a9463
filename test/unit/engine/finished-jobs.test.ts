import { expect, test } from 'vitest';
import type { Change } from '../../../src/engine/plan/change.js';
import { deploySteps } from '../../../src/engine/plan/deploy.js';
import { adviseUnconfirmed, unlessFinished } from '../../../src/engine/plan/finished-jobs.js';
import type { Target } from '../../../src/engine/plan/gate.js';
import { waitStep } from '../../../src/engine/plan/steps.js';
import type { Content } from '../../../src/engine/state/inventory.js';
import { reasonToKeep } from '../../../src/install/guards/contents.js';
import { object } from '../../e2e/objects.js';
import { changeSetOf } from '../updaters.js';

const JOB = object('batch/v1', 'Job', 'ns/migrate', { spec: { ttlSecondsAfterFinished: 0 } });
const waitable = { component: 'scheduler', object: JOB, needs: [] };
const CREATE: Change = { waitable, manifest: JOB, verb: 'create' };
const found = (type: string): Change => ({
  ...CREATE,
  verb: 'none',
  live: { ...JOB, status: { conditions: [{ type, status: 'True' }] } },
});

type Deploy = readonly [change: Change, waits: boolean];

const ready = (target: Target) => waitStep('ready', 'await ready', target, () => Promise.resolve());

function stepsOf(content: Content, [change, waits]: Deploy) {
  const inventories = [{ component: 'scheduler', content }];
  const changeSet = { ...changeSetOf([], []), changes: [unlessFinished(change, inventories)], inventories };
  return deploySteps(changeSet, reasonToKeep, ready, waits);
}

/** What the inventory holds after these deploys have succeeded. */
function contentAfter(...deploys: Deploy[]): Content {
  return deploys.reduce<Content>(
    (content, deploy) =>
      stepsOf(content, deploy).findLast((step) => step.type === 'record')?.content ?? content,
    { members: [] },
  );
}

test.each<[string, Deploy[], RegExp]>([
  ['was awaited', [[CREATE, true]], /^finished: it has run/],
  [
    'was awaited, and then left alone',
    [
      [CREATE, true],
      [CREATE, false],
    ],
    /^finished: it has run/,
  ],
  ['was only started', [[CREATE, false]], /^finished: .*before tasd saw/],
  [
    'was only started, and then left alone',
    [
      [CREATE, false],
      [CREATE, false],
    ],
    /^finished: .*before tasd saw/,
  ],
  [
    'was found complete later',
    [
      [CREATE, false],
      [found('Complete'), false],
    ],
    /^finished: it has run/,
  ],
  [
    'was found failed later',
    [
      [CREATE, false],
      [found('Failed'), false],
    ],
    /^create/,
  ],
])('a Job that %s is judged once its TTL has deleted it', (_name, deploys, words) => {
  const { verb, note = '' } = unlessFinished(CREATE, [
    { component: 'scheduler', content: contentAfter(...deploys) },
  ]);
  expect(`${verb}: ${note}`).toMatch(words);
});

const adviceFor = (content: Content) =>
  adviseUnconfirmed([unlessFinished(CREATE, [{ component: 'scheduler', content }])]).map(
    ({ message }) => message,
  );

test('a deleted Job that no run saw complete is named as not checked', () => {
  expect(adviceFor(contentAfter([CREATE, false]))).toEqual([
    expect.stringContaining('Not checked: that Job ns/migrate succeeded'),
  ]);
});

test("a Job in an earlier release's inventory counts as done", () => {
  expect(adviceFor({ members: [], jobs: contentAfter([CREATE, false]).jobs })).toEqual([]);
});

test('a finished Job that moves to another component is not run again', () => {
  const inventories = [{ component: 'routing', content: contentAfter([CREATE, true]) }];
  expect(unlessFinished(CREATE, inventories).verb).toBe('finished');
});
