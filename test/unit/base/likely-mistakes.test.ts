import { range } from 'es-toolkit';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { valueAt } from '../../../src/base/data.js';
import { readManifests } from '../../../src/base/input/manifests.js';
import { mergeLayers, readConfig, readLayers } from '../../../src/stack/config/load.js';
import { setOverride } from '../../../src/stack/config/overrides.js';
import { applyPatches } from '../../../src/stack/customise/patches.js';
import { CLI, ROOT, run, tasd } from '../../cluster/run.js';
import { configMap } from '../../e2e/objects.js';
import { complaint, scratch } from '../files.js';

const { file, folder } = scratch();
const INPUTS = `${ROOT}test/data/inputs`;
const config = (text: string) => file(`apiVersion: tasd/v1\nkind: Config\n${text}\n`);
const withSet = async (text: string) => mergeLayers(await readLayers([], [setOverride(text)]));

describe('a likely mistake is never read as something else', () => {
  test.each([
    ['rte: {nodeSelector: {pool:numa}}', 'a space is missing after "pool:"'],
    ['rte: {nodeSelector: {a: b, pool:"numa"}}', 'a space is missing'],
    ['rte: {nodeSelector: {pool=numa}}', 'no colon and no value'],
    ['rte: {nodeSelector: {numa}}', 'no colon and no value'],
    ['rte:\n  nodeSelector:\n    example.com/worker:', 'For an empty value'],
    ['rte: {verbose: 1, verbose: 2}', 'duplicate key "verbose"'],
    ['pools: {extra: {verbose: 1, verbose: 2}}', 'duplicate key "verbose"'],
    ['rte: {labels: {__proto__: a}}', 'not a valid key'],
    ['rte: {patches: [{target: {kind: DaemonSet}, merge: {spec: {pool:numa}}}]}', 'a space is missing'],
    ['extra: [{apiVersion: v1, kind: A, metadata: {name: a}, size: .inf}]', 'JSON cannot hold'],
  ])('in a file: %s', async (text, words) => {
    expect(await complaint(readConfig(config(text)))).toContain(words);
  });

  test.each([
    ['rte.nodeSelector={pool:numa}', 'a space is missing'],
    ['rte.nodeSelector={pool: }', 'For an empty value'],
    ['constructor=1', 'not a known key'],
    ['__proto__.x=1', 'not a known key'],
    ['rte.toString=1', 'not a known key'],
  ])('in --set %s', async (text, words) => {
    expect(await complaint(withSet(text))).toContain(words);
  });

  test('labels stay as they were typed, keys too', async () => {
    const text = '{firmware: 2.30, rack: 007, spare: no, 010: a, on: 1_0}';
    const wanted = { firmware: '2.30', rack: '007', spare: 'no', '010': 'a', on: '1_0' };
    expect((await withSet(`rte.nodeSelector=${text}`)).rte.nodeSelector).toEqual(wanted);
    expect((await readConfig(config(`rte: {nodeSelector: ${text}}`))).rte.nodeSelector).toEqual(wanted);
    expect(await complaint(readConfig(`${INPUTS}/config-colon-without-space.yaml`))).toContain(
      'a space is missing',
    );
  });

  test('a patch is read as kubectl reads it, with a warning for a repeated key', async () => {
    const path = config(
      'rte: {patches: [{target: {kind: A, name: no}, merge: {a: 1, a: yes}}, {target: {kind: A}, json: [{op: add, path: /a, value: [off, 0x10]}]}]}',
    );
    const layers = await readLayers([path], []);
    expect(mergeLayers(layers).rte.patches).toMatchObject([
      { target: { name: 'no' }, merge: { a: true } },
      { json: [{ value: [false, 16] }] },
    ]);
    expect(layers.warnings).toEqual([expect.stringContaining('duplicate key "a"')]);
  });
});

describe('limits', () => {
  const target = { kind: 'ConfigMap' };

  test('copies in a JSON patch meet the limit of aliases', () => {
    const json = range(30).map((index) => ({ op: 'copy' as const, from: '/data', path: `/data/k${index}` }));
    expect(() => applyPatches([configMap('a/b')], [{ target, json }], 'rte')).toThrow(
      'expand past the limit',
    );
  });

  test('merged keys below that limit are read', async () => {
    const base = range(1001)
      .map((index) => `k${index}: v`)
      .join(', ');
    const [document] = await readManifests(
      file(`base: &base {${base}}\nall: [${'{<<: *base}, '.repeat(10)}]`),
    );
    expect(valueAt(document?.value, ['all', 9, 'k1000'])).toBe('v');
  });

  test('40,000 patches on one list take no longer than the test may', () => {
    const patches = range(40_000).map((index) =>
      index % 2
        ? { target, merge: { env: [{ name: `n${index}`, value: 'v' }] } }
        : { target, json: [{ op: 'add' as const, path: '/args/-', value: 'a' }] },
    );
    const original = { ...configMap('a/b'), args: [] };
    const [patched] = applyPatches([original], patches, 'rte');
    expect([
      valueAt(patched, ['env', 'length']),
      valueAt(patched, ['args', 'length']),
      original.args,
    ]).toEqual([20_000, 20_000, []]);
  }, 10_000);

  test('a merge finds an item that a JSON patch added or renamed', () => {
    const patches = [
      { target, merge: { env: [{ name: 'a' }] } },
      {
        target,
        json: [
          { op: 'copy' as const, from: '/env/0', path: '/env/-' },
          { op: 'replace' as const, path: '/env/1/name', value: 'b' },
        ],
      },
      { target, merge: { env: [{ name: 'b', value: 2n ** 60n }] } },
    ];
    expect(applyPatches([configMap('a/b')], patches, 'rte')[0]?.env).toEqual([
      { name: 'a' },
      { name: 'b', value: 2n ** 60n },
    ]);
  });
});

describe('output that does not fit', () => {
  const limited = (args: string) =>
    run('sh', ['-c', `trap '' XFSZ; ulimit -f 2; exec ${process.execPath} ${CLI} ${args}`]);

  test('fails the run', async () => {
    const { code, stderr } = await limited(`render > ${join(folder, 'cut.yaml')}`);
    expect([code, stderr]).toEqual([1, expect.stringContaining('Cannot write the output')]);
  });

  test('leaves no cut file in a folder, so the render can be run again', async () => {
    const [cut, clean] = [join(folder, 'cut'), join(folder, 'clean')];
    expect((await limited(`render --output-dir ${cut}`)).code).toBe(1);
    for (const each of [cut, clean]) expect((await tasd(`render --output-dir ${each}`)).code).toBe(0);
    const contents = (path: string) =>
      readdirSync(path).map((name) => readFileSync(join(path, name), 'utf8'));
    expect(contents(cut)).toEqual(contents(clean));
  });
});
