import { expect, test } from 'vitest';
import { failure } from '../../../src/base/errors.js';
import { known } from '../../../src/base/fact.js';
import { fault } from '../../../src/base/finding.js';
import type { ClusterState } from '../../../src/install/pipeline/cluster-state.js';
import { decide } from '../../../src/install/pipeline/decide.js';
import type {
  ChangeRequest,
  Provenance,
  Purpose,
  StageName,
  Stages,
} from '../../../src/install/pipeline/request.js';
import { scopeOf } from '../../../src/install/pipeline/scope.js';
import type { KubeObject } from '../../../src/kube/objects.js';
import { buildOffline } from '../../../src/stack/build.js';
import { POOL_LABEL } from '../../../src/stack/components/parts/pool.js';
import { COMPONENTS } from '../../../src/stack/components/registry.js';
import { configMap, object, workload } from '../../e2e/objects.js';
import { partOf, requestFor, revisionWith, stateOf } from '../cluster-states.js';
import { owned, updater } from '../updaters.js';

const [MAP, CLAIM] = [configMap('ns/map', {}), object('v1', 'PersistentVolumeClaim', 'ns/claim')];
const [OLD_MAP, OLD_CLAIM] = [owned(MAP), owned(CLAIM)];
const RTE_NAME = 'resource-topology-exporter';
const inPool = (pool: string) =>
  owned(updater(`${RTE_NAME}-${pool}`, pool, { labels: { [POOL_LABEL]: pool } }));
const [POOL_A, POOL_B] = [inPool('a'), inPool('b')];
const FORBIDDEN = { known: false, cause: failure('Forbidden', 'It may not be read.', '') } as const;
const STRANDING = {
  lostProfile: { policies: [], profile: 'numa', users: known([workload('Deployment', 'team/app')]) },
};
const APPLY: Stages = { purpose: 'apply', done: [] };

const DEPLOY = requestFor();
const REMOVE = requestFor({}, { removing: { namesApi: false } });
const given = (provenance: Partial<Provenance>) => ({
  ...DEPLOY,
  provenance: { ...DEPLOY.provenance, ...provenance },
});
const removing = (live: KubeObject[], more?: Partial<ClusterState>) =>
  stateOf([], live, { scope: scopeOf({ retiring: ['rte'] }), declared: new Map(), ...more });

/** RTE was deployed from a file that set one thing. */
const FROM_FILE = (() => {
  const part = partOf({ 'updater.verbose': 4 }, [MAP]);
  const history = known({ revisions: [revisionWith({ rte: part }, true)], chunks: [] });
  return stateOf([MAP], [OLD_MAP], { history, stored: known(new Map([['rte', part]])) });
})();
const UNRECORDED = revisionWith({}, false, { unrecorded: ['rte'] });
const WITHOUT_HISTORY = stateOf([], [OLD_MAP], {
  history: known({ revisions: [], chunks: [] }),
  stored: known(new Map()),
});

test.each<[string, ChangeRequest, ClusterState, string[], Purpose?]>([
  ['a first deploy', DEPLOY, stateOf([MAP]), []],
  ['no config after a file', DEPLOY, FROM_FILE, ['Protected']],
  ['the same in a dry run', DEPLOY, FROM_FILE, ['Protected'], 'dry run'],
  ['the same in a diff', DEPLOY, FROM_FILE, [], 'diff'],
  ['the same with --reset-config', given({ resets: true }), FROM_FILE, []],
  ['the same with another file', given({ fromFile: true }), FROM_FILE, []],
  [
    'no config after a file whose part was deleted',
    DEPLOY,
    { ...FROM_FILE, stored: known(new Map()) },
    ['Protected'],
  ],
  [
    'other flags after flags whose part was deleted',
    DEPLOY,
    stateOf([], [OLD_MAP], { stored: known(new Map()) }),
    ['Protected'],
  ],
  ['no config, and a deletion that no revision records', DEPLOY, WITHOUT_HISTORY, ['Protected']],
  [
    '--reuse-config, and a deletion from a component that is not recorded',
    given({ basedOn: [UNRECORDED] }),
    { ...WITHOUT_HISTORY, history: known({ revisions: [UNRECORDED], chunks: [] }) },
    ['Protected'],
  ],
  ['a file, and the same deletion', given({ fromFile: true }), WITHOUT_HISTORY, []],
  [
    'a request made from a revision that has changed',
    given({ basedOn: [revisionWith({})] }),
    FROM_FILE,
    ['HistoryChanged'],
  ],
  ['a history that may not be read', DEPLOY, stateOf([MAP], [], { history: FORBIDDEN }), ['Forbidden']],
  ['the same in a diff', DEPLOY, stateOf([MAP], [], { history: FORBIDDEN }), [], 'diff'],
  [
    'the same, once the missing rights are listed',
    DEPLOY,
    stateOf([MAP], [], { history: FORBIDDEN, missingPermissions: [fault('MissingPermissions', '', '')] }),
    ['MissingPermissions'],
  ],
  ['updaters that may not be listed', DEPLOY, stateOf([POOL_A], [], { updaters: FORBIDDEN }), ['Forbidden']],
  [
    "someone else's updater on the nodes",
    DEPLOY,
    stateOf([updater('own', 'a')], [updater('other', 'a')]),
    ['SecondUpdater'],
  ],
  ['a deploy that strands a workload', DEPLOY, stateOf([MAP], [], STRANDING), ['Stranded']],
  ['the same in a diff', DEPLOY, stateOf([MAP], [], STRANDING), [], 'diff'],
  ['a removal that strands a workload', REMOVE, removing([OLD_MAP], STRANDING), ['Stranded']],
  [
    'a removal of all while the CRD is in use',
    REMOVE,
    removing([OLD_MAP], { crdUse: known('it is used') }),
    [],
  ],
  [
    'a removal of the API while the CRD is in use',
    { ...REMOVE, removing: { namesApi: true } },
    removing([OLD_MAP], { crdUse: known('it is used') }),
    ['InUse'],
  ],
])('refusals: %s', (_name, request, state, reasons, purpose = 'apply') => {
  const { refusals, stage } = decide(request, state, { purpose, done: [] });
  expect(refusals.map(({ reason }) => reason)).toEqual(reasons);
  expect(stage === undefined).toBe(reasons.length > 0);
});

test.each<[string, ChangeRequest, ClusterState, string[]]>([
  ['what is no longer wanted, but not a volume', DEPLOY, stateOf([], [OLD_MAP, OLD_CLAIM]), ['map']],
  [
    'a volume too with --delete-data',
    DEPLOY,
    stateOf([], [OLD_CLAIM], { gateFacts: { deleteData: true } }),
    ['claim'],
  ],
  [
    'nothing of a component that only comes along',
    DEPLOY,
    stateOf([], [OLD_MAP], { scope: scopeOf({ implied: ['rte'] }) }),
    [],
  ],
  ['all of a component that is removed, but not a volume', REMOVE, removing([OLD_MAP, OLD_CLAIM]), ['map']],
  [
    'only the chosen pool',
    { ...REMOVE, pools: ['a'] },
    removing([POOL_A, POOL_B, OLD_MAP], { scope: scopeOf({ named: ['rte'], pools: ['a'] }) }),
    [POOL_A.metadata.name],
  ],
])('the plan deletes %s', (_name, request, state, names) => {
  const steps = decide(request, state, APPLY).stage?.plan.steps;
  expect(steps?.filter(({ type }) => type === 'delete').map(({ object }) => object.metadata.name)).toEqual(
    names,
  );
});

const CACHING = requestFor({ scheduler: { cache: { resyncPeriod: '5s' } } });
const WITH_SCHEDULER = stateOf([
  ...buildOffline(
    CACHING.spec,
    COMPONENTS.filter(({ name }) => name === 'scheduler' || name === 'rte'),
    () => undefined,
  ),
]);

test.each<[string, ChangeRequest, Stages, StageName, boolean]>([
  ['a plain run has one stage', DEPLOY, APPLY, 'whole', true],
  ['a caching scheduler waits for the updaters', CACHING, APPLY, 'updaters', true],
  ['it follows them, in the same revision', CACHING, { ...APPLY, done: ['updaters'] }, 'whole', false],
  ['a preview shows all at once', CACHING, { ...APPLY, purpose: 'dry run' }, 'whole', true],
])('stages: %s', (_name, request, progress, name, drafts) => {
  const { refusals, stage, revision } = decide(request, WITH_SCHEDULER, progress);
  expect([refusals, stage?.name, revision !== undefined]).toEqual([[], name, drafts]);
});
