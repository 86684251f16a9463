// Generated values, read and written by tasd and by the real kubectl, kustomize and Helm.
import fc from 'fast-check';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { canonical, valueAt } from '../../../src/base/data.js';
import { readManifests } from '../../../src/base/input/manifests.js';
import { parseJson, toJson } from '../../../src/base/json.js';
import { readConfig } from '../../../src/stack/config/load.js';
import { findHelm, findPrograms } from '../../cluster/programs.js';
import { CLI, run } from '../../cluster/run.js';
import { scratch } from '../files.js';

const { file, folder } = scratch();
const SEED = Number(process.env.TASD_TEST_SEED ?? 1);
const kubectl = join(await findPrograms(), 'kubectl');

const PIECES =
  '0 0 1 1 7 8 9 00 12 _ _ . . - + e E x X o O b B f F : 0x 0o 0b 1e 2026-1-5 -05 T10:0:0Z'.split(' ');
const WORDS =
  'y Y n N yes Yes YES yEs no No NO on On ON oN off Off OFF true True TRUE tRUE false null Null NULL nULL ~ ='.split(
    ' ',
  );
const scalar = fc
  .oneof(
    {
      weight: 12,
      arbitrary: fc
        .array(fc.constantFrom(...PIECES), { minLength: 1, maxLength: 5 })
        .map((parts) => parts.join('')),
    },
    fc.constantFrom(...WORDS),
    fc
      .tuple(fc.bigInt(-(2n ** 65n), 2n ** 65n), fc.constantFrom(2, 8, 10, 16))
      .map(([value, base]) =>
        value.toString(base).replace(/^-?/, `$&${{ 2: '0b', 8: '0', 10: '', 16: '0x' }[base]}`),
      ),
  )
  .filter((text) => !/:$|^-$|^---|^\.\.\./.test(text));

/** YAML in flow style, with tags, quotes and keys that repeat or are no text. */
const { node } = fc.letrec<{ node: string }>((tie) => ({
  node: fc.oneof(
    { maxDepth: 3 },
    scalar.filter((text) => !text.includes(':')),
    scalar.map((text) => `"${text}"`),
    scalar.map((text) => `!!str '${text}'`),
    fc.string().map((text) => `!!binary "${Buffer.from(text).toString('base64')}"`),
    fc.constantFrom(
      '{a: 1, <<: {a: 2}}',
      '{<<: {a: 2}, a: 1}',
      '{a: 1, <<: [{a: 2}, {a: 3}]}',
      '!!float 1',
      '!!int "12"',
      '!!bool yes',
      '!!null ""',
    ),
    fc.array(tie('node'), { maxLength: 3 }).map((items) => `[${items.join(', ')}]`),
    fc
      .array(fc.tuple(fc.constantFrom('a', 'b', 'on', 'no', '010', '1_0', '"y"'), tie('node')), {
        maxLength: 4,
      })
      .map((entries) => `{${entries.map((entry) => entry.join(': ')).join(', ')}}`),
  ),
}));

const HEAD = 'apiVersion: tasd.test/v1\nkind: Sample\nmetadata: {name: sample}\nvalues:\n';

async function output(program: string, args: string[], input?: string): Promise<string> {
  const { code, stdout, stderr } = await run(program, args, { input, env: { HOME: folder } });
  expect(code, stderr).toBe(0);
  return stdout;
}

/** The `values` of the only object in a text, as kubectl would send them. */
async function readByKubectl(text: string): Promise<unknown[]> {
  const json = await output(kubectl, ['label', '--local', '-f', '-', 'a=b', '-o', 'json'], text);
  return valueAt(parseJson(json), ['values']) as unknown[];
}

test.each([
  ['scalars', fc.sample(scalar, { seed: SEED, numRuns: 6000 })],
  ['nested values', fc.sample(node, { seed: SEED, numRuns: 1500 })],
])('tasd reads %s as kubectl does, in a file and inline in a config', async (_name, texts) => {
  const text = HEAD + texts.map((each) => `- ${each}\n`).join('');
  const wanted = await readByKubectl(text);
  const [document] = await readManifests(file(text));
  const config = await readConfig(
    file(`apiVersion: tasd/v1\nkind: Config\nextra:\n-\n${text.replace(/^/gm, '  ')}`),
  );
  for (const read of [document?.value, config.extra[0]]) {
    const wrong = texts.filter(
      (_text, index) => canonical(valueAt(read, ['values', index])) !== canonical(wanted[index]),
    );
    expect(wrong).toEqual([]);
  }
});

test('kubectl, kustomize and Helm read what tasd renders as what it was', async () => {
  const text = fc.oneof(
    scalar,
    fc.string(),
    fc.string({ unit: fc.constantFrom(' ', '\n', '\t', '#', ':', '-', 'a', '"', 'é', '\u2028') }),
  );
  const values = [
    ...fc.sample(text, { seed: SEED, numRuns: 6000 }),
    '1e1_0',
    '2026-1-5',
    '<<',
    2n ** 63n - 1n,
    0.5,
    1e-7,
  ];
  const sample = file(
    toJson({ apiVersion: 'tasd.test/v1', kind: 'Sample', metadata: { name: 'sample' }, values }),
  );
  const render = (...flags: string[]) =>
    output(process.execPath, [CLI, 'render', 'api', '--extra', sample, ...flags]);
  const [directory, chart] = [join(folder, 'kustomization'), join(folder, 'chart')];
  await Promise.all([render('--output-dir', directory), render('--helm-chart', chart)]);
  const results = {
    kubectl: await render(),
    kustomize: await output(kubectl, ['kustomize', directory]),
    helm3: await output(findHelm(3), ['template', chart]),
    helm4: await output(findHelm(4), ['template', chart]),
  };
  for (const [reader, result] of Object.entries(results)) {
    const read = await readByKubectl(
      result.split(/^---\n/m).find((each) => /kind"?: "?Sample/.test(each)) ?? '',
    );
    expect(
      values.filter((value, index) => read[index] !== value),
      reader,
    ).toEqual([]);
  }
});
