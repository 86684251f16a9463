import { toMerged } from 'es-toolkit';
import { expect, test } from 'vitest';
import { generate } from '../../histories/generate.js';
import {
  checkRerun,
  checkReuse,
  checkRun,
  checkStoredConfig,
  type Violation,
} from '../../histories/invariants.js';
import type { Run, Write } from '../../histories/run.js';
import {
  FAILING_REGISTRY,
  type Item,
  type Pod,
  POLICY_SWITCH,
  REQUIRED_LABEL,
  type State,
  THEIRS,
} from '../../histories/state.js';
import type { Command, Result } from '../../histories/steps.js';

function item(kind: string, name: string, component?: string, more: Partial<Item> = {}, labels = {}): Item {
  const annotations = component ? { 'tasd/owner': `${component}:${kind}//${name}` } : undefined;
  const made = component && {
    'app.kubernetes.io/part-of': 'topology-aware-scheduling',
    'app.kubernetes.io/component': component,
  };
  const metadata = { name, uid: `${kind} ${name}`, annotations, labels: { ...made, ...labels } };
  return { apiVersion: 'v1', kind, metadata, ...more };
}

function pool(name: string, component = 'rte', nodes = name): Item {
  const spec = { template: { spec: { nodeSelector: { pool: nodes }, containers: [] } } };
  return item('DaemonSet', name, component, { spec }, { 'tasd/pool': name });
}

const replaced = (each: Item): Item => ({ ...each, metadata: { ...each.metadata, uid: 'new' } });
const [A, B, B_ON_NFD] = [pool('a'), pool('b'), pool('c', 'nfd', 'b')];
const ROLE = item('ClusterRole', 'rte', 'rte');
const VOLUME = item('PersistentVolumeClaim', 'data', 'rte');
const SECRET = item('Secret', 'token', 'scheduler', { data: { theirs: THEIRS } });
const FOREIGN = item('ConfigMap', 'neighbour');
const NRT_A = item('NodeResourceTopology', 'a');
const NRT_B = item('NodeResourceTopology', 'b', undefined, {
  attributes: [{ name: 'nodeTopologyPodsFingerprintMethod', value: 'all' }],
});
const INSTALLED: State = {
  nodes: ['a', 'b'].map((name) => item('Node', name, undefined, {}, { pool: name })),
  topologies: [NRT_A, NRT_B],
  pods: [],
  objects: [A, B, ROLE, VOLUME, SECRET, FOREIGN],
  broken: [],
};

function without(gone: Item[], added: Item[] = []): State {
  const stays = (each: Item) => !gone.includes(each);
  const isTopology = ({ kind }: Item) => kind === 'NodeResourceTopology';
  return {
    ...INSTALLED,
    objects: [...INSTALLED.objects.filter(stays), ...added.filter((each) => !isTopology(each))],
    topologies: [...INSTALLED.topologies.filter(stays), ...added.filter(isTopology)],
  };
}

const DONE: Result = { outcome: 'done', errors: [], objects: [] };
const DEPLOY: Command = { verb: 'deploy' };
const PREVIEW: Command = { verb: 'deploy', dryRun: true };
const REMOVE_A: Command = { verb: 'remove', pools: ['a'] };
const BROKEN_B = { ...without([B]), broken: [B] };
const reporting = (action: string): Result => ({
  ...DONE,
  objects: [{ component: 'rte', kind: 'Secret', namespace: '', name: 'token', action }],
});
const failing = (reason: string): Result => ({
  outcome: 'refused',
  errors: [{ reason, message: 'No.' }],
  objects: [],
});
const runOf = (run: Partial<Run>): Run => ({
  command: DEPLOY,
  result: DONE,
  before: INSTALLED,
  after: run.before ?? INSTALLED,
  writes: [],
  doubled: [],
  past: { runs: [], states: [] },
  ...run,
});
const kindsOf = (check: (run: Run) => Violation[], run: Partial<Run>) =>
  check(runOf(run)).map(({ kind }) => kind);

const SCOPE = 'a run went outside its scope';
const DATA = 'data went without consent';
const TWO = 'a node had two updaters';
const LOST = 'a node that stayed covered lost its NRT';
const STALE = 'a node that no updater covers kept its NRT';

test.each<[string, Partial<Run>, string[]]>([
  ['nothing changes', {}, []],
  ['a pool goes with its NRT', { command: REMOVE_A, after: without([A, NRT_A]) }, []],
  ['another pool goes too', { command: REMOVE_A, after: without([A, NRT_A, B, NRT_B]) }, [SCOPE]],
  ['a role goes that another pool needs', { command: REMOVE_A, after: without([A, NRT_A, ROLE]) }, [SCOPE]],
  [
    'a broken pool is forgotten',
    { command: REMOVE_A, before: BROKEN_B, after: without([A, NRT_A, B, NRT_B]) },
    [SCOPE],
  ],
  ['a broken pool loses its NRT', { before: BROKEN_B, after: { ...BROKEN_B, topologies: [NRT_A] } }, [LOST]],
  [
    'another component is written',
    { command: { ...DEPLOY, components: ['scheduler'] }, after: without([ROLE], [{ ...ROLE, data: {} }]) },
    [SCOPE],
  ],
  [
    'the updater of another type goes',
    {
      command: { verb: 'remove', components: ['topology-updater'], flags: { updater: { type: 'NFD' } } },
      after: without([ROLE]),
    },
    [SCOPE],
  ],
  [
    "someone else's object goes",
    { command: { ...DEPLOY, deleteData: true }, after: without([FOREIGN]) },
    [SCOPE],
  ],
  ['a volume is replaced', { after: without([VOLUME], [replaced(VOLUME)]) }, [DATA]],
  ["someone else's key goes", { after: without([SECRET], [{ ...SECRET, data: {} }]) }, [DATA]],
  ['a volume goes with consent', { command: { ...DEPLOY, deleteData: true }, after: without([VOLUME]) }, []],
  ['two pods meet on a node', { doubled: ['a'] }, [TWO]],
  ['two DaemonSets select a node', { after: without([], [B_ON_NFD]) }, [TWO]],
  ['an NRT is replaced', { after: without([NRT_A], [replaced(NRT_A)]) }, [LOST]],
  ['a pool goes without its NRT', { command: REMOVE_A, after: without([A]) }, [STALE]],
  [
    'a stopped removal has not reached the NRT',
    { command: REMOVE_A, result: { ...DONE, outcome: 'stopped' }, after: without([A]) },
    [],
  ],
  ["NFD inherits RTE's attribute", { after: without([B], [B_ON_NFD]) }, ["NFD's NRT kept what RTE wrote"]],
  ['tasd crashes', { result: failing('InternalError') }, ['a run hit an internal error']],
])('the oracle judges a run in which %s', (_name, run, kinds) => {
  expect(kindsOf(checkRun, run)).toEqual(kinds);
});

const changed = (each: Item, fields: object): Item => toMerged(each, fields);
const ownedBy = (each: Item, { kind, metadata: { uid } }: Item) =>
  changed(each, { metadata: { ownerReferences: [{ kind, uid }] } });
const claimed = (each: Item) =>
  changed(each, { metadata: { annotations: { 'meta.helm.sh/release-name': 'numa' } } });
const orphaned = (each: Item): Item => ({ ...each, metadata: { ...each.metadata, annotations: {} } });
const podOf = (set: Item) =>
  changed(ownedBy(item('Pod', 'pod'), set), {
    metadata: { labels: set.metadata.labels },
    spec: { nodeName: set.metadata.name, containers: [] },
    status: { conditions: [{ type: 'Ready', status: 'True' }] },
  }) as Pod;
const inKubeSystem = (kind: string, name: string, more?: Partial<Item>) =>
  changed(item(kind, name, undefined, more), { metadata: { namespace: 'kube-system' } });
const deleting = (live: Item): Write => ({ method: 'DELETE', live });
const patching = (live: Item): Write => ({ method: 'PATCH', live });
const sending = (sent: Item): Write => ({ method: 'PATCH', sent });

const WARRANT = "a write went to no object of tasd's within the scope";
const ADOPT: Command = { verb: 'deploy', flags: { deploy: { adopt: true } } };
const SCHEDULER_ONLY: Command = { verb: 'deploy', components: ['scheduler'] };
const HELMS_A = without([A], [claimed(A)]);
const THEIR_SECRET = ownedBy(item('Secret', 'generated', undefined, { data: { key: THEIRS } }), ROLE);
const OWNER_GOES = { before: without([], [THEIR_SECRET]), after: without([ROLE]) };

test.each<[string, Partial<Run>, string[]]>([
  [
    'writes its own object and its lock',
    { writes: [patching(ROLE), sending(inKubeSystem('Lease', 'tasd-lock'))] },
    [],
  ],
  ['writes in a dry run', { command: PREVIEW, writes: [patching(ROLE)] }, [WARRANT]],
  ["patches someone else's object to no effect", { writes: [patching(FOREIGN)] }, [WARRANT]],
  ["puts its marks on someone else's object", { writes: [{ ...sending(ROLE), live: FOREIGN }] }, [WARRANT]],
  ['creates an object without its marks', { writes: [sending(FOREIGN)] }, [WARRANT]],
  [
    "writes another component's inventory",
    { command: SCHEDULER_ONLY, writes: [patching(inKubeSystem('ConfigMap', 'tasd-rte'))] },
    [WARRANT],
  ],
  ['takes back what it gave up', { writes: [patching(orphaned(ROLE))] }, [WARRANT]],
  ['adopts what it gave up', { command: ADOPT, writes: [patching(orphaned(ROLE))] }, []],
  ['adopts what Helm claims', { command: ADOPT, writes: [patching(claimed(ROLE))] }, [WARRANT]],
  [
    'takes ownership from Helm',
    { command: { ...ADOPT, takeOwnership: true }, writes: [patching(claimed(ROLE))] },
    [],
  ],
  ['deletes a pod of its own updater', { writes: [deleting(podOf(A))] }, []],
  ["deletes a pod of Helm's updater", { before: HELMS_A, writes: [deleting(podOf(A))] }, [WARRANT]],
  ['deletes a pod of another pool', { command: REMOVE_A, writes: [deleting(podOf(B))] }, [WARRANT]],
  ['patches the NRT of its own updater', { writes: [patching(NRT_A)] }, []],
  ["patches the NRT of Helm's updater", { before: HELMS_A, writes: [patching(NRT_A)] }, [WARRANT]],
  ['patches an NRT for the scheduler', { command: SCHEDULER_ONLY, writes: [patching(NRT_A)] }, [WARRANT]],
  [
    'deletes the NRT of a node that it never covered',
    { before: without([A]), writes: [deleting(NRT_A)] },
    [WARRANT],
  ],
  [
    'deletes the NRT of a node that it once covered',
    { before: without([A]), writes: [deleting(NRT_A)], past: { runs: [runOf({})], states: [] } },
    [],
  ],
  [
    'deletes a claim that it has just made',
    { before: without([VOLUME]), writes: [deleting(VOLUME)] },
    [DATA],
  ],
  [
    'empties a key that someone filled',
    { after: without([SECRET], [{ ...SECRET, data: { theirs: '' } }]) },
    [DATA],
  ],
  ["deletes the owner of someone's Secret", OWNER_GOES, [DATA]],
  ['deletes that owner with consent', { ...OWNER_GOES, command: { ...DEPLOY, deleteData: true } }, []],
])('the oracle judges a run that %s', (_name, run, kinds) => {
  expect(kindsOf(checkRun, run)).toEqual(kinds);
});

const FAILED: Result = { ...DONE, outcome: 'failed' };
const FAILING_A = changed(A, {
  spec: { template: { spec: { containers: [{ image: `${FAILING_REGISTRY}/updater:1` }] } } },
});
const HISTORY = inKubeSystem('ConfigMap', 'tasd-history', { data: { revisions: '[{"revision":2}]' } });
const WITH_FAILING_A = without([A], [FAILING_A, HISTORY]);
const TRY = runOf({ result: FAILED, after: WITH_FAILING_A, writes: [sending(FAILING_A)] });
const RERUN = runOf({ before: WITH_FAILING_A });
const FAILED_PART = 'a rollback returned to a part that failed';

test.each<[string, Run[], number | undefined, string[]]>([
  ['failed', [TRY], undefined, [FAILED_PART]],
  ['failed in the revision that is named', [TRY], 2, []],
  ['failed before the revision that is named', [TRY], 3, [FAILED_PART]],
  ['was deployed without waiting', [{ ...TRY, result: DONE }], undefined, []],
  ['failed, and was rerun without waiting', [TRY, RERUN], undefined, [FAILED_PART]],
  [
    'failed, before a deploy of the scheduler waited',
    [TRY, { ...RERUN, command: { ...SCHEDULER_ONLY, flags: { wait: { enabled: true } } } }],
    undefined,
    [FAILED_PART],
  ],
  [
    'was killed, and then completed',
    [{ ...TRY, result: { ...DONE, outcome: 'stopped' } }, RERUN],
    undefined,
    [],
  ],
])('the oracle judges a rollback to a part that %s', (_name, runs, revision, kinds) => {
  const command = { verb: 'rollback', revision } as const;
  expect(kindsOf(checkRun, { command, writes: [sending(FAILING_A)], past: { runs, states: [] } })).toEqual(
    kinds,
  );
});

const LABELLED_A = changed(A, { spec: { template: { metadata: { labels: { [REQUIRED_LABEL]: 'numa' } } } } });
const UNDER_POLICY = without([], [item('ConfigMap', POLICY_SWITCH.name)]);
const POD_GOES = { before: { ...UNDER_POLICY, pods: [podOf(A)] }, after: UNDER_POLICY };
const PAUSED = item('MutatingAdmissionPolicy', 'tasd-routing', 'routing');
const ROUTING = changed(PAUSED, { metadata: { annotations: { 'tasd/scheduler-name': 'numa' } } });
const ROUTED = without([], [ROUTING]);
const TRIED_A = changed(FAILING_A, { spec: { updateStrategy: { type: 'OnDelete' } } });
const ON_TRIAL = { ...without([A], [TRIED_A]), pods: [podOf(A)] };
const ADMISSION = 'a pod went although admission refuses its replacement';
const EARLY = 'routing was written while the scheduler had no ready pod';

test.each<[string, Partial<Run>, string[]]>([
  ['replaces a pod with one that is refused', { ...POD_GOES, writes: [sending(A)] }, [ADMISSION]],
  [
    'swaps a pod for one that is refused',
    { ...POD_GOES, writes: [sending(pool('c', 'nfd', 'a'))] },
    [ADMISSION],
  ],
  ['undoes a refused pod too late', { ...POD_GOES, writes: [sending(A), sending(LABELLED_A)] }, [ADMISSION]],
  ['undoes an admitted pod', { ...POD_GOES, writes: [sending(LABELLED_A), sending(A)] }, []],
  ['leaves a pod that would now be refused', { before: POD_GOES.before }, []],
  ['routes to a ready scheduler', { writes: [{ ...sending(ROUTING), schedulerWasReady: true }] }, []],
  ['routes to a scheduler that is not ready', { writes: [sending(ROUTING)] }, [EARLY]],
  ['pauses routing', { before: ROUTED, writes: [sending(PAUSED)] }, []],
  ['puts routing back as it was', { before: ROUTED, result: FAILED, writes: [sending(ROUTING)] }, []],
  [
    'leaves routing on although it is disabled',
    { before: ROUTED, command: { ...SCHEDULER_ONLY, file: { routing: { enabled: false } } } },
    ['routing stayed on'],
  ],
  [
    'removes the scheduler without routing',
    { before: ROUTED, command: { ...SCHEDULER_ONLY, verb: 'remove' } },
    ['routing stayed on'],
  ],
  [
    'gives up a DaemonSet on trial',
    { command: { verb: 'remove', orphan: true }, before: ON_TRIAL, after: without([A], [orphaned(TRIED_A)]) },
    ['an unfinished canary was given up'],
  ],
  [
    'ends a trial without passing it',
    { before: ON_TRIAL, after: without([A], [FAILING_A]) },
    ["an unfinished canary's failing image went to all nodes"],
  ],
  ['undoes a trial', { before: ON_TRIAL, after: INSTALLED }, []],
])('the oracle judges a rollout that %s', (_name, run, kinds) => {
  expect(kindsOf(checkRun, run)).toEqual(kinds);
});

const AGAIN = 'the same run again changed something';
const REUSE = '--reuse-config alone deleted something';
const STORED = 'the stored config changed something as a file';

test.each<[string, Partial<Run>, string[]]>([
  ['changes nothing', {}, []],
  ['changes an object', { after: without([ROLE], [{ ...ROLE, data: {} }]) }, [AGAIN, STORED]],
  ['deletes an object', { after: without([ROLE]) }, [AGAIN, REUSE, STORED]],
  ['deletes an NRT', { after: without([NRT_A]) }, [AGAIN, STORED]],
  ['would keep an object', { command: PREVIEW, result: reporting('kept') }, []],
  ['would delete an object', { command: PREVIEW, result: reporting('deleted') }, [AGAIN, REUSE, STORED]],
  ['is refused', { result: failing('MaskedSecret') }, ['the stored config was refused as a file']],
])('the oracle judges a further run that %s', (_name, run, kinds) => {
  expect([checkRerun, checkReuse, checkStoredConfig].flatMap((check) => kindsOf(check, run))).toEqual(kinds);
});

test('a seed always gives the same history, and another seed gives another', () => {
  expect(generate(7)).toEqual(generate(7));
  expect(generate(7)).not.toEqual(generate(8));
});
