import { expect, test } from 'vitest';
import { findingsOf } from '../../../src/base/errors.js';
import { lastFleetRun, markOfRun, undoTarget } from '../../../src/install/revisions/fleet-runs.js';
import type { Revision } from '../../../src/install/revisions/format.js';

const runAt = (id: string, hour: number) => ({
  id,
  started: `2026-01-01T0${hour}:00:00.000Z`,
  clusters: ['0', '1'],
});
const [A, B] = [runAt('a', 1), runAt('b', 2)];
const part = (revision: number) => ({ revision, chunks: 0, secretChunks: 1, digest: '', fromFile: true });

/** Numbers the revisions from 1. Each has a config of its own, unless it says otherwise. */
function history(...revisions: Partial<Revision>[]): Revision[] {
  const blank = {
    time: '',
    user: 'ops',
    tasdVersion: '',
    outcome: 'deployed' as const,
    changes: [],
    unrecorded: [],
  };
  return revisions.map((each, index) => ({
    ...blank,
    revision: index + 1,
    parts: { rte: part(index + 1) },
    ...each,
  }));
}

const named = (histories: Revision[][]) => new Map(histories.map((each, index) => [String(index), each]));

test.each([
  ['no run', [history({}), []], undefined],
  ['the later of two runs on different clusters', [history({ fleetRun: B }), history({ fleetRun: A })], 'b'],
  [
    'the order in a history before the clock',
    [history({ fleetRun: B }), history({ fleetRun: B }, { fleetRun: A })],
    'a',
  ],
  ['a run that undid itself', [history({ fleetRun: A }, { fleetRun: B, outcome: 'rolled back' })], 'b'],
  [
    'not one that only put drift right',
    [history({ fleetRun: A }, { fleetRun: B, parts: { rte: part(1) } })],
    'a',
  ],
  ['a run with a single deploy after it', [history({ fleetRun: A }, {})], 'a'],
])('the last run on a fleet: %s', (_title, histories, id) => {
  expect(lastFleetRun(named(histories))?.id).toBe(id);
});

const [DONE, KILLED] = [history({}, { fleetRun: B }), history({}, { fleetRun: B, outcome: 'pending' })];

test.each<[string, Revision[][], string[], boolean]>([
  ['reaches the cluster that the last run skipped', [DONE, history({})], ['1'], true],
  ['finishes a killed run', [KILLED, history({})], ['0', '1'], true],
  ['also changes a cluster that was done', [DONE, history({})], ['0', '1'], false],
  ['follows a run that ended well', [DONE, DONE], ['1'], false],
  ['is the next wave', [DONE, DONE, history({})], ['2'], false],
  [
    'follows a rollback',
    [history({}, { fleetRun: B }, { fleetRun: B, rollbackTo: 1 }), history({})],
    ['1'],
    false,
  ],
])('whether a run that %s is part of the last one', (_title, histories, changing, isPart) => {
  expect(markOfRun(named(histories), changing).id === B.id).toBe(isPart);
});

test.each<[string, Partial<Revision>[], number | string | undefined]>([
  ['was not changed', [{ fleetRun: A }], undefined],
  ['has no history', [], undefined],
  ['was changed', [{}, { fleetRun: A }, { fleetRun: B }], 2],
  ['was left half changed', [{}, { fleetRun: B, outcome: 'failed' }], 1],
  ['was killed in the run', [{}, { fleetRun: B, outcome: 'pending' }], 1],
  ['needed a rerun', [{}, { fleetRun: B }, { fleetRun: B }], 1],
  ['had failed before', [{}, { outcome: 'failed' }, { fleetRun: B }], 1],
  ['was restored by --atomic', [{}, { fleetRun: B, outcome: 'rolled back' }], undefined],
  ['was undone before', [{}, { fleetRun: B }, { fleetRun: B, rollbackTo: 1 }], 1],
  ['failed to be undone', [{}, { fleetRun: B }, { fleetRun: B, rollbackTo: 1, outcome: 'rolled back' }], 1],
  ['was undone, and changed again', [{}, { fleetRun: B }, { fleetRun: B, rollbackTo: 1 }, {}], undefined],
  ['was undone by itself', [{}, { fleetRun: B }, { rollbackTo: 1 }], 1],
  ['had only its drift put right', [{}, { fleetRun: B }, { parts: { rte: part(2) } }], 1],
  ['was changed again', [{}, { fleetRun: B }, {}], 'ChangedSince'],
  ['lost a component', [{}, { fleetRun: B, removedSince: ['scheduler'] }], 'ChangedSince'],
  ['got its first install', [{ fleetRun: B }], 'NoSuchRevision'],
])('where a rollback takes a cluster that %s', (_title, revisions, expected) => {
  const outcome = () => {
    try {
      return undoTarget(history(...revisions), B)?.revision;
    } catch (error) {
      return findingsOf(error)[0]?.reason;
    }
  };
  expect(outcome()).toBe(expected);
});
