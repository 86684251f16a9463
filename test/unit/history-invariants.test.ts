import { expect, test } from 'vitest';
import { generate } from '../histories/generate.js';
import {
  checkRerun,
  checkReuse,
  checkRun,
  checkStoredConfig,
  type Run,
  type Violation,
} from '../histories/invariants.js';
import type { Item, State } from '../histories/state.js';
import type { Command, Result } from '../histories/steps.js';

function item(kind: string, name: string, component?: string, more: Partial<Item> = {}, labels = {}): Item {
  const annotations = component ? { 'tasd/owner': `${component}:${kind}//${name}` } : undefined;
  return { apiVersion: 'v1', kind, metadata: { name, uid: `${kind} ${name}`, annotations, labels }, ...more };
}

function pool(name: string, component = 'rte', nodes = name): Item {
  const spec = { template: { spec: { nodeSelector: { pool: nodes } } } };
  return item('DaemonSet', name, component, { spec }, { 'tasd/pool': name });
}

const replaced = (each: Item): Item => ({ ...each, metadata: { ...each.metadata, uid: 'new' } });
const [A, B, B_ON_NFD] = [pool('a'), pool('b'), pool('c', 'nfd', 'b')];
const ROLE = item('ClusterRole', 'rte', 'rte');
const VOLUME = item('PersistentVolumeClaim', 'data', 'rte');
const SECRET = item('Secret', 'token', 'scheduler', { data: { theirs: 'x' } });
const FOREIGN = item('ConfigMap', 'neighbour');
const NRT_A = item('NodeResourceTopology', 'a');
const NRT_B = item('NodeResourceTopology', 'b', undefined, {
  attributes: [{ name: 'nodeTopologyPodsFingerprintMethod', value: 'all' }],
});
const INSTALLED: State = {
  nodes: ['a', 'b'].map((name) => item('Node', name, undefined, {}, { pool: name })),
  topologies: [NRT_A, NRT_B],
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
const kindsOf = (check: (run: Run) => Violation[], run: Partial<Run>) =>
  check({ command: DEPLOY, result: DONE, before: INSTALLED, after: INSTALLED, doubled: [], ...run }).map(
    ({ kind }) => kind,
  );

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
