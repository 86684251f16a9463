import { expect, test } from 'vitest';
import { guardOmissions } from '../../../src/install/guards/protection.js';
import type { Provenance } from '../../../src/install/pipeline/request.js';
import { draftRevision, type RevisionInput } from '../../../src/install/pipeline/revision.js';
import { scopeOf } from '../../../src/install/pipeline/scope.js';
import type { Part } from '../../../src/install/revisions/format.js';
import { refOf } from '../../../src/kube/objects.js';
import { POOL_LABEL } from '../../../src/stack/components/parts/pool.js';
import { configMap, object } from '../../e2e/objects.js';
import { partOf, requestFor, revisionWith } from '../cluster-states.js';
import { changeSetOf, owned } from '../updaters.js';

const MAP = configMap('ns/map');
const poolMap = (pool: string) => configMap(`ns/${pool}`, {}, { labels: { [POOL_LABEL]: pool } });
const login = (password: string) => object('v1', 'Secret', 'ns/login', { data: { password } });
const POOLS = partOf({ 'pools.a.updater': 'rte', 'pools.b.updater': 'rte' }, [poolMap('a'), poolMap('b')]);
const POOL_A = partOf({ 'pools.a.updater': 'rte', 'pools.a.verbose': 2 }, [poolMap('a')]);
const ONLY_A = scopeOf({ named: ['rte'], pools: ['a'] });
const VERBOSE = partOf({ 'updater.verbose': 4 });

/** A run that declares some parts over stored ones, and writes nothing. */
function draft(
  stored: Record<string, Part>,
  declared: Record<string, Part>,
  more: Partial<RevisionInput> = {},
) {
  const { parts, fresh, ...rest } = draftRevision({
    request: requestFor(),
    scope: scopeOf({ named: Object.keys(declared) }),
    changeSet: changeSetOf([]),
    current: revisionWith(stored),
    stored: new Map(Object.entries(stored)),
    declared: new Map(Object.entries(declared)),
    installed: Object.keys(stored),
    ...more,
  });
  const stores = [...fresh].map(([name, { part, fromFile }]) => ({ name, fromFile, ...part }));
  return { ...rest, carries: Object.keys(parts), stores };
}

const given = (provenance: Partial<Provenance>) =>
  requestFor({}, { provenance: { fromFile: false, paths: [], ...provenance } });
const AFTER_A_FILE = { current: revisionWith({ rte: VERBOSE }, true) };
const SPARING_B = changeSetOf([], [poolMap('a'), poolMap('b')], {
  outOfScope: [{ component: 'rte', ref: refOf(poolMap('b')) }],
});

test.each<[string, ReturnType<typeof draft>, object]>([
  [
    'an unchanged run is no revision',
    draft({ rte: VERBOSE }, { rte: VERBOSE }),
    { isNew: false, stores: [], coversCurrent: true },
  ],
  [
    'a repair is a revision that stores nothing',
    draft({ rte: VERBOSE }, { rte: VERBOSE }, { changeSet: changeSetOf([MAP]) }),
    { isNew: true, stores: [], changes: ['1 object put right'] },
  ],
  [
    'a changed part is stored, and the others are carried',
    draft({ rte: partOf(), scheduler: partOf() }, { rte: VERBOSE }),
    {
      changes: ['updater.verbose=4'],
      stores: [{ name: 'rte' }],
      carries: ['rte', 'scheduler'],
      coversCurrent: false,
    },
  ],
  [
    "a Secret's new value is a change, although the digest is the same",
    draft({ rte: partOf({}, [login('YQ==')]) }, { rte: partOf({}, [login('Yg==')]) }),
    { changes: ['Secret ns/login changed'], stores: [{ name: 'rte' }] },
  ],
  [
    'a part that was deleted is stored anew',
    draft({ rte: VERBOSE }, { rte: VERBOSE }, { stored: new Map() }),
    { isNew: true, stores: [VERBOSE] },
  ],
  [
    'a run on one pool keeps what is recorded of the others',
    draft({ rte: POOLS }, { rte: POOL_A }, { scope: ONLY_A }),
    {
      pools: ['a'],
      stores: [{ settings: { ...POOLS.settings, 'pools.a.verbose': 2 }, objects: POOLS.objects }],
    },
  ],
  [
    'it stores no part if the others are not recorded',
    draft({}, { rte: POOL_A }, { scope: ONLY_A, changeSet: SPARING_B }),
    { stores: [], unrecorded: ['rte'] },
  ],
  [
    'a component that only comes along keeps its part',
    draft({ rte: VERBOSE }, { rte: partOf() }, { scope: scopeOf({ implied: ['rte'] }) }),
    { isNew: false, stores: [] },
  ],
  [
    'a part outlives a deleted inventory',
    draft({ rte: VERBOSE, scheduler: partOf() }, { rte: VERBOSE }, { installed: ['rte'] }),
    { carries: ['rte', 'scheduler'] },
  ],
  [
    'a part goes with its component',
    draft({ rte: VERBOSE }, { nfd: partOf() }, { scope: scopeOf({ named: ['nfd'], retiring: ['rte'] }) }),
    { carries: [], stores: [{ name: 'nfd' }], unrecorded: [] },
  ],
  [
    'a removed component that left only a kept volume is no change',
    draft(
      { rte: VERBOSE },
      { rte: VERBOSE },
      {
        scope: scopeOf({ named: ['rte'], retiring: ['nfd'] }),
        changeSet: changeSetOf([], [], {
          prune: {
            targets: [],
            kept: [],
            removedInventories: [
              { component: 'nfd', live: MAP, content: { members: [], kept: [refOf(MAP)] } },
            ],
          },
        }),
      },
    ),
    { isNew: false },
  ],
  [
    'an installed component without a part is named',
    draft({}, { rte: VERBOSE }, { installed: ['scheduler'] }),
    { unrecorded: ['scheduler'] },
  ],
  [
    'an extra that moves leaves its old part',
    draft(
      { scheduler: partOf({}, [MAP], [MAP]) },
      { rte: partOf({}, [MAP], [MAP]) },
      { changeSet: changeSetOf([MAP], [owned(MAP, 'scheduler')]) },
    ),
    {
      stores: [
        { name: 'rte', extras: [MAP] },
        { name: 'scheduler', extras: [], objects: [] },
      ],
    },
  ],
  [
    'a config from a file stays one',
    draft({ rte: VERBOSE }, { rte: partOf() }, AFTER_A_FILE),
    { stores: [{ fromFile: true }] },
  ],
  [
    'until --reset-config',
    draft({ rte: VERBOSE }, { rte: partOf() }, { ...AFTER_A_FILE, request: given({ resets: true }) }),
    { stores: [{ fromFile: false }] },
  ],
  [
    'a run with the default history.keep leaves it to the installed config',
    draft({}, { rte: VERBOSE }),
    { keep: undefined },
  ],
  [
    'one with another value decides',
    draft({}, { rte: VERBOSE }, { request: requestFor({ history: { keep: 3 } }) }),
    { keep: 3 },
  ],
])('%s', (_name, drafted, expected) => {
  expect(drafted).toMatchObject(expected);
});

test.each([
  ['1s', 0],
  ['7s', 1],
])(
  'leaving out a stored sync period of %s gives %i warnings, since 1s is now the default',
  (period, warnings) => {
    const stored = { rte: partOf({ 'updater.syncPeriod': period }) };
    const findings = guardOmissions({
      request: given({ fromFile: true }),
      scope: scopeOf({ named: ['rte'] }),
      changeSet: changeSetOf([], [MAP]),
      current: revisionWith(stored),
      stored: new Map(Object.entries(stored)),
      declared: new Map([['rte', partOf()]]),
      installed: ['rte'],
    });
    expect(findings).toHaveLength(warnings);
  },
);
