import { expect, test } from 'vitest';
import { addedFields } from '../../../src/engine/state/added-fields.js';
import { type Revision, rollbackTarget } from '../../../src/install/revisions/format.js';
import { trimmed } from '../../../src/install/revisions/outcomes.js';
import { layersOf, mergeLayers, readLayers } from '../../../src/stack/config/load.js';
import { setOverride } from '../../../src/stack/config/overrides.js';
import { type FlatSettings, flatten } from '../../../src/stack/config/paths.js';
import { tasd } from '../../cluster/run.js';
import { complaint, scratch } from '../files.js';
import { owned, updater } from '../updaters.js';

const { file } = scratch();
const BASE = file({
  apiVersion: 'tasd/v1',
  kind: 'Config',
  extra: ['/a'],
  rte: {
    nodeSelector: { a: '1', b: '2' },
    tolerations: [{ key: 'a' }],
    patches: [{ target: { kind: 'A' }, merge: { a: null } }],
  },
  scheduler: { replicas: 3, verbose: 1 },
});

async function settingsAfter(overlay: string, ...sets: string[]): Promise<FlatSettings> {
  return flatten(mergeLayers(await readLayers([BASE, file(overlay)], sets.map(setOverride))));
}

test.each([
  ['A', 'B', 'AB'],
  ['AB', 'A', 'BA'],
  ['BA', 'A', 'BA'],
  ['AB', 'AB', 'AB'],
  ['ABC', 'BA', 'CBA'],
])(
  'the installed patches %s and the given ones %s are applied in the order %s',
  (installed, given, order) => {
    const patches = (names: string) =>
      names
        .split('')
        .map((name) => ({ target: { kind: 'DaemonSet' }, merge: { metadata: { labels: { name } } } }));
    const merged = mergeLayers(layersOf({ rte: { patches: patches(given) } }), {
      'rte.patches': patches(installed),
    });
    expect(merged.rte.patches).toEqual(patches(order));
  },
);

test('thousands of extras that are given again keep their places, and merge in seconds', () => {
  const extra = Array.from({ length: 10_000 }, (_item, index) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: `n${index}` },
  }));
  expect(mergeLayers(layersOf({ extra: extra.toReversed() }), { extra }).extra).toEqual(extra);
}, 15_000);

test.each<[string, string[], FlatSettings]>([
  ['scheduler: { replicas: "2" }', [], { 'scheduler.replicas': 2, 'scheduler.verbose': 1 }],
  ['rte: { nodeSelector: { a: null, c: 1.10 } }', [], { 'rte.nodeSelector': { b: '2', c: '1.10' } }],
  ['scheduler: { replicas: null }', [], { 'scheduler.replicas': 1 }],
  ['rte: { tolerations: [{ key: b }] }', [], { 'rte.tolerations': [{ key: 'b' }] }],
  ['extra: [/b]', ['extra=/c'], { extra: ['/a', '/b', '/c'] }],
  [
    'rte: { patches: [{ target: { kind: B }, json: [] }] }',
    [],
    {
      'rte.patches': [
        { target: { kind: 'A' }, merge: { a: null } },
        { target: { kind: 'B' }, json: [] },
      ],
    },
  ],
  [
    'scheduler: { replicas: 2 }',
    ['scheduler.replicas=5', 'metrics.enabled=true'],
    { 'scheduler.replicas': 5, 'metrics.enabled': true },
  ],
  [
    '{}',
    ['rte.nodeSelector.kubernetes.io/os=linux', 'rte.nodeSelector.a=null', 'rte.nodeSelector.b=007'],
    { 'rte.nodeSelector': { b: '007', 'kubernetes.io/os': 'linux' } },
  ],
  [
    '{}',
    ['rte.tolerations=[{operator: Exists}]', 'rte.config={a: b}'],
    { 'rte.tolerations': [{ operator: 'Exists' }], 'rte.config': '{a: b}' },
  ],
  ['{}', ['rte.resources.limits.cpu=2'], { 'rte.resources': { limits: { cpu: '2' } } }],
])('the overlay %s with --set %j', async (overlay, sets, expected) => {
  const settings = await settingsAfter(overlay, ...sets);
  expect(Object.fromEntries(Object.keys(expected).map((path) => [path, settings[path]]))).toEqual(expected);
});

test.each<[string, string[], RegExp]>([
  ['rte: {}\nscheduler:\n  replcas: 2', [], /file-\d+.yaml:3: scheduler.replcas is not a known key/],
  ['rte: {}\nscheduler:\n  replcas: null', [], /file-\d+.yaml:3: scheduler.replcas is not a known key/],
  ['{}', ['scheduler.replicas=many'], /^--set scheduler.replicas: .* must be a number/],
  ['{}', ['schedular.replicas=2'], /^--set schedular.replicas: .*Did you mean "scheduler"/],
  ['{}', ['scheduler.replcas=null'], /^--set scheduler.replcas: .*Did you mean "replicas"/],
  ['{}', ['replicas'], /--set needs a path/],
])('a mistake in %j or --set %j is named where it is', async (overlay, sets, expected) => {
  expect(await complaint(settingsAfter(overlay, ...sets))).toMatch(expected);
});

test('`components` says what all means, and a section that the run leaves out is a warning', async () => {
  const config = (more: object) =>
    file({ apiVersion: 'tasd/v1', kind: 'Config', nfd: { namespace: 'own' }, ...more });
  const { stdout, stderr } = await tasd(`render -P kubernetes:v1.34 -f ${config({ components: ['nfd'] })}`);
  expect([
    stdout.match(/^kind: (DaemonSet|Deployment)$/gm),
    stdout.includes('namespace: own'),
    stderr,
  ]).toEqual([['kind: DaemonSet'], true, '']);
  for (const command of ['render', 'images'])
    expect((await tasd(`${command} -f ${config({})}`)).stderr).toContain(
      'has settings for nfd, which this run leaves out',
    );
});

const revisionsOf = (outcomes: string) =>
  outcomes.split(', ').map((text, index) => {
    const [outcome, to] = text.split(' to ');
    return { revision: index + 1, parts: {}, outcome, rollbackTo: to ? Number(to) : undefined } as Revision;
  });

test.each([
  ['deployed, deployed, deployed', 2],
  ['deployed, deployed, failed', 2],
  ['deployed, deployed, rolled back', 1],
  ['deployed, failed, deployed', 1],
  ['deployed, deployed, pending to 1', 1],
  ['deployed, deployed, deployed to 1', 1],
])('after %s a rollback goes to %i', (outcomes, expected) => {
  expect(rollbackTarget(revisionsOf(outcomes)).revision).toBe(expected);
});

test.each([
  ['deployed, deployed, deployed', [2, 3]],
  ['deployed, failed, failed, failed', [1, 3, 4]],
  ['deployed, deployed, deployed, pending to 1', [1, 3, 4]],
  ['deployed, deployed, deployed, deployed to 1', [3, 4]],
  ['deployed, failed, rolled back, pending', [1, 2, 3, 4]],
  ['deployed, failed, rolled back, rolled back', [1, 2, 3, 4]],
])('of %s, keeping two keeps %j', (outcomes, expected) => {
  expect(trimmed(revisionsOf(outcomes), 2).map(({ revision }) => revision)).toEqual(expected);
});

test.each<[object, string | undefined]>([
  [{ 'f:nodeSelector': { 'f:pool': {} } }, 'nodeSelector.pool'],
  [
    { 'f:containers': { 'k:{"name":"a"}': { 'f:env': { 'k:{"name":"X"}': { 'f:value': {} } } } } },
    'containers[a].env[X].value',
  ],
  [{ 'f:containers': { 'k:{"name":"a"}': { 'f:image': {} } } }, undefined],
  [{ 'f:terminationGracePeriodSeconds': {} }, undefined],
])("someone else's %j is reported as %s", (fields, expected) => {
  const entry = (manager: string, spec: object) => ({
    manager,
    fieldsV1: { 'f:spec': { 'f:template': { 'f:spec': spec } } },
  });
  const live = owned(updater('x', 'a'));
  live.metadata.managedFields = [
    entry('tasd', { 'f:containers': { 'k:{"name":"a"}': { 'f:image': {} } } }),
    entry('other', fields),
  ];
  expect(addedFields([live]).map(({ message }) => / set (\S+) /.exec(message)?.[1])[0]).toBe(expected);
});
