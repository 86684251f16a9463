import { mapValues } from 'es-toolkit';
import { expect, test } from 'vitest';
import {
  currentOf,
  type Draft,
  type Revision,
  rollbackTarget,
} from '../../../src/install/revisions/format.js';
import {
  disproved,
  sharingProofs,
  stillUnproven,
  trimmed,
  unprovenIn,
  withGoodParts,
} from '../../../src/install/revisions/outcomes.js';

/** Each revision gives its outcome, and for each component the revision that stored its part. */
type Row = [outcome: Revision['outcome'], parts: Record<string, number>, more?: Partial<Revision>];

const historyOf = (...rows: Row[]) =>
  rows.map(([outcome, parts, more], index) => {
    const refs = mapValues(parts, (revision) => ({ revision }));
    return { revision: index + 1, outcome, parts: refs, unrecorded: [] as string[], ...more } as Revision;
  });

const GOOD: Row = ['deployed', { rte: 1, scheduler: 1 }];
const FAILED: Row = ['failed', { rte: 2, scheduler: 1 }];
const CARRIES: Row = ['deployed', { rte: 2, scheduler: 3 }];

test.each<[string, Row[], string[]]>([
  ['a failed part that a later run carried along', [GOOD, FAILED, CARRIES], ['rte']],
  ['a failed part that a rerun put right', [GOOD, FAILED, ['deployed', { rte: 2, scheduler: 1 }]], []],
  ['a failed part that was replaced', [GOOD, FAILED, ['deployed', { rte: 3, scheduler: 1 }]], []],
  [
    'a part that was undone',
    [GOOD, ['rolled back', { rte: 2, scheduler: 1 }], ['deployed', { rte: 1, scheduler: 3 }]],
    [],
  ],
])('in a history of an earlier release, the outcomes tell of %s', (_name, rows, expected) => {
  const revisions = historyOf(...rows);
  expect(unprovenIn(revisions, revisions.at(-1))).toEqual(expected);
});

test.each<[string, string[], Partial<Draft>, boolean, string[]]>([
  ['leaves the component out', ['rte'], { included: ['scheduler'] }, true, ['rte']],
  ['includes it and waits', ['rte', 'rte/a'], { included: ['rte'] }, true, []],
  ['includes it, and neither waits nor writes it', ['rte'], { included: ['rte'] }, false, ['rte']],
  ['includes it and writes it', ['rte'], { included: ['rte'], written: ['rte'] }, false, []],
  [
    'includes one of its pools',
    ['rte', 'rte/a', 'rte/b'],
    { included: ['rte'], pools: ['a'] },
    true,
    ['rte', 'rte/b'],
  ],
])('a run that succeeds and %s proves only what it has shown', (_name, unproven, draft, waited, expected) => {
  expect(stillUnproven([], unproven, { written: [], fresh: new Map(), ...draft } as Draft, waited)).toEqual(
    expected,
  );
});

test.each<[string, Row[], Record<string, number>, string[]]>([
  ['a failed updater gives way to the last good one', [GOOD, FAILED, CARRIES], { rte: 1, scheduler: 3 }, []],
  [
    'a failed swap gives way to the other updater',
    [GOOD, ['failed', { nfd: 2, scheduler: 1 }], ['deployed', { nfd: 2, scheduler: 3 }]],
    { rte: 1, scheduler: 3 },
    [],
  ],
  [
    'routing goes back with its scheduler',
    [
      ['deployed', { rte: 1, scheduler: 1, routing: 1 }],
      ['failed', { rte: 1, scheduler: 2, routing: 2 }],
      ['deployed', { rte: 3, scheduler: 2, routing: 2 }],
    ],
    { rte: 3, scheduler: 1, routing: 1 },
    [],
  ],
  [
    'a component without a good part stays as it is',
    [['deployed', { scheduler: 1 }], FAILED, CARRIES],
    { scheduler: 3 },
    ['rte'],
  ],
  ['a failed revision that the user names keeps its own part', [GOOD, FAILED], { rte: 2, scheduler: 1 }, []],
])('in a rollback, %s', (_name, rows, parts, unrecorded) => {
  const revisions = historyOf(...rows);
  const { restored } = withGoodParts(revisions, revisions[rows.length - 1] as Revision);
  expect([mapValues(restored.parts, ({ revision }) => revision), restored.unrecorded]).toEqual([
    parts,
    unrecorded,
  ]);
});

test('the last good part of a component outlasts the trimming of the history', () => {
  const later = [4, 5].map((revision): Row => ['deployed', { rte: 2, scheduler: revision }]);
  expect(trimmed(historyOf(GOOD, FAILED, CARRIES, ...later), 2).map(({ revision }) => revision)).toEqual([
    1, 4, 5,
  ]);
});

test('a canary that has not passed is not current, and a rollback undoes it', () => {
  const revisions = historyOf(GOOD, ['deployed', { rte: 2 }], ['pending', { rte: 3 }, { onTrial: true }]);
  expect([currentOf(revisions)?.revision, rollbackTarget(revisions).revision]).toEqual([2, 2]);
});

test.each<[string, boolean, number]>([
  ['only accepted', true, 1],
  ['seen ready', false, 2],
])('a failed wait for a part that was %s decides where a rollback goes', (_name, unwaited, part) => {
  const rows = historyOf(GOOD, ['deployed', { rte: 2, scheduler: 1 }, { unwaited }], CARRIES);
  const revisions = disproved(rows, rows.at(-1), ['rte']);
  const restored = revisions.slice(-1).map((each) => withGoodParts(revisions, each).restored);
  expect(restored).toMatchObject([{ parts: { rte: { revision: part }, scheduler: { revision: 3 } } }]);
});

test.each<[string, string[], Partial<Revision>, string[]]>([
  ['leaves the failed image', ['updater.verbose=4'], {}, ['rte']],
  ['undoes another change of the failed run', ['updater.syncPeriod reset'], {}, ['rte']],
  ['changes the failed image', ['rte.image=good:3'], {}, []],
  ['resets the failed image', ['rte.image reset', 'updater.verbose=4'], {}, []],
  ['follows a write that failed', ['updater.verbose=4'], { unwaited: true }, []],
])('a run without a wait that %s', (_name, changes, more, expected) => {
  const revisions = historyOf(GOOD, [
    'failed',
    FAILED[1],
    { changes: ['rte.image=bad:2', 'updater.syncPeriod=1s'], ...more },
  ]);
  const draft = { included: ['rte'], fresh: new Map([['rte', {}]]), changes } as unknown as Draft;
  expect(stillUnproven(revisions, ['rte'], draft, false)).toEqual(expected);
});

test('a part that proves good after all is good in the earlier revisions too', () => {
  const both = { unproven: ['rte', 'scheduler'] };
  const revisions = historyOf(
    ['deployed', GOOD[1], both],
    ['deployed', { rte: 2, scheduler: 1 }, { unproven: [] }],
  );
  expect(sharingProofs(revisions).map(({ unproven }) => unproven)).toEqual([['rte'], []]);
});

test('a run without a wait that takes back one of two new images proves nothing', () => {
  const changes = ['rte.image=good:2', 'Deployment default/agent changed'];
  const revisions = historyOf(GOOD, ['failed', FAILED[1], { changes }]);
  const draft = { included: ['rte'], fresh: new Map([['rte', {}]]), changes: ['rte.image reset'] };
  expect(stillUnproven(revisions, ['rte'], draft as unknown as Draft, false)).toEqual(['rte']);
});

test.each([
  ['bad', ['rte']],
  ['other', []],
])('after an undone run, a run without a wait gives the config %s', (digest, expected) => {
  const [good, undone, again] = historyOf(GOOD, ['rolled back', FAILED[1]], ['pending', { rte: 3 }]);
  const having = (each: Revision | undefined, own: string) =>
    ({ ...each, parts: { rte: { ...each?.parts.rte, digest: own } } }) as Revision;
  const revisions = [having(good, 'good'), having(undone, 'bad'), having(again, digest)];
  const draft = { included: ['rte'], fresh: new Map([['rte', {}]]), changes: [] };
  expect(stillUnproven(revisions, ['rte'], draft as unknown as Draft, false)).toEqual(expected);
});
