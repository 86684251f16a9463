import { Ajv } from 'ajv';
import yaml from 'js-yaml';
import { readdirSync, truncateSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { asJson } from '../../../src/base/data.js';
import { readDocument } from '../../../src/base/input/documents.js';
import { readManifests } from '../../../src/base/input/manifests.js';
import { toYaml } from '../../../src/base/yaml.js';
import { COMMANDS } from '../../../src/cli/catalogue.js';
import { flagsOf } from '../../../src/cli/spec.js';
import { DEFAULT_CONFIG } from '../../../src/stack/config/config.js';
import { configFrom, readConfig } from '../../../src/stack/config/load.js';
import { tasd } from '../../cluster/run.js';
import { complaint, scratch } from '../files.js';

const { file, folder } = scratch();
const HEAD = 'apiVersion: tasd/v1\nkind: Config\n';
const CLEAN = `${HEAD}updater:\n  type: NFD\n  fingerprints: false\nscheduler:\n  replicas: 2\n  annotations:\n    note: café\n`;
const utf16 = (text: string) => Buffer.from(text, 'utf16le');

describe('files as people save them', () => {
  test.each<[string, string | Buffer]>([
    ['a BOM', `\ufeff${CLEAN}`],
    ['UTF-16 LE', utf16(`\ufeff${CLEAN}`)],
    ['UTF-16 BE', utf16(`\ufeff${CLEAN}`).swap16()],
    ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
    ['comments and empty documents', `# mine\n---\n---\n${CLEAN.replace('NFD', 'NFD # why')}---\n# end\n`],
    ['anchors and merges', CLEAN.replace('  replicas: 2', '  <<: &base { replicas: 2 }')],
    ['JSON indented with tabs', JSON.stringify(yaml.load(CLEAN), undefined, '\t')],
    ['quoted numbers and booleans', CLEAN.replace('2', '"2"').replace('false', "'False'")],
    ['other letter cases', CLEAN.replace('NFD', 'nfd').replace('Config', 'config')],
    ['a closing brace under its key', CLEAN.replace('\n    note: café', ' {\n    note: café\n  }')],
    ['an empty section', `${CLEAN}rte:\n`],
  ])('%s gives the result of the clean file', async (_name, content) => {
    expect(await readConfig(file(content))).toEqual(
      configFrom({
        updater: { type: 'NFD', fingerprints: false },
        scheduler: { replicas: 2, annotations: { note: 'café' } },
      }),
    );
  });

  test.each([
    [
      'scheduler:\n  verbose: 1\n  replcas: 2',
      /:5: scheduler.replcas is not a known key. Did you mean "replicas"\?/,
    ],
    [
      'rte:\n  tolerations:\n    - key: a\n    - key: b\n      efect: x',
      /:7: rte.tolerations\[1\].efect is not a known key. Did you mean "effect"/,
    ],
    ['updater:\n  type: NDF', /:4: updater.type cannot be "NDF". Did you mean "NFD"\?/],
    ['scheduler:\n  replicas: many', /:4: scheduler.replicas must be a number, not "many"/],
    ['wait:\n  timeout: 90', /:4: wait.timeout cannot be "90". Write a duration with its unit/],
    ['rte: [a]', /:3: rte must be a map, not a list/],
    ['rte: {}\nrte: {}', /:4:1: duplicate key "rte"/],
    ['rte:\n\timage: a', /:4:\d: a tab is used for indentation/],
    ['```', /:3: a Markdown code fence/],
    ['// mine\nrte:\n  image: a', /:3: a comment in the style of JavaScript/],
    ['rte:\n  namespace:\u00a0a\n  image: b', /:4: a non-breaking space/],
    ['rte: {resources: {limits: {CPU: 1}}}', /:3: rte.resources.limits.CPU is not a valid key. Write cpu,/],
    ['scheduler: {scoring: {resources: [{name: mem}]}}', /:3: .*name cannot be "mem". Write cpu,/],
    ['rte:\n  labels: {"no spaces": a}', /:4: rte.labels.no spaces is not a valid key/],
    ['extra:\n  - kind: ConfigMap', /:4: extra\[0\].apiVersion is missing|:4: apiVersion is missing/],
    ['---\nrte: {}', /:4: a second document begins here/],
    ['kubelet: {topologyManagerScope: pod}', /Give both/],
    ['scheduler: {profileName: default-scheduler}', /would compete/],
    ['scheduler: {lease: kube-system/kube-scheduler}', /another program's/],
  ])('%j is refused with the place and the fix', async (text, expected) => {
    expect(await complaint(readConfig(file(`${HEAD}${text}\n`)))).toMatch(expected);
  });

  test('a comment before compact JSON is named, although YAML reads the two as one string', async () => {
    const path = file('// exported\n{"apiVersion":"tasd/v1","kind":"Config"}\n');
    expect(await complaint(readConfig(path))).toMatch(/:1: a comment in the style of JavaScript/);
  });

  const bomb = Array.from(
    { length: 30 },
    (_item, level) => `l${level + 1}: &l${level + 1} [*l${level}, *l${level}]`,
  ).join('\n');
  test.each<[string, string | Buffer, RegExp]>([
    ['nesting', '['.repeat(50_000), /limit of 100 levels/],
    ['aliases', `l0: &l0 [a]\n${bomb}`, /expands past the limit/],
    ['a cycle', 'a: &a [*a]', /expands past the limit/],
    ['encoding', Buffer.from('a: caf\xe9', 'latin1'), /neither UTF-8 nor UTF-16/],
    ['UTF-16 LE with no BOM', utf16(HEAD), /UTF-16 without a byte order mark. Save it as UTF-8/],
    ['UTF-16 BE with no BOM', utf16(HEAD).swap16(), /UTF-16 without a byte order mark. Save it as UTF-8/],
    ['accents in UTF-16 with no BOM', utf16(CLEAN), /nor UTF-16 with a byte order mark. Save it as UTF-8/],
    ['version', 'apiVersion: tasd/v2', /Upgrade tasd/],
    ['emptiness', '# nothing', /is empty/],
  ])('it refuses at once for %s', async (_name, content, expected) => {
    expect(await complaint(readConfig(file(content)))).toMatch(expected);
  });

  test('a file of manifests is refused above 4 MiB', async () => {
    expect(await complaint(readManifests(file(`# ${'x'.repeat(5 * 2 ** 20)}`)))).toMatch(/limit of 4 MiB/);
  });

  test('a config is refused above 512 MiB', async () => {
    const path = file('');
    truncateSync(path, 513 * 2 ** 20);
    expect(await complaint(readConfig(path))).toMatch(/limit of 512 MiB/);
  }, 60_000);

  test('a printed config reads back when its extras exceed 4 MiB', async () => {
    const extra = Array.from({ length: 6 }, (_item, index) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: `large-${index}` },
      // A long run of digits is the slowest text to tell from a number.
      data: { key: `${'1'.repeat(900_000)}x` },
    }));
    const config = configFrom({ extra });
    expect(await readConfig(file(toYaml(asJson(config))))).toEqual(config);
  }, 15_000);

  test('text stays as it was typed, and a manifest keeps octal modes and dates', async () => {
    expect(
      (await readConfig(file(`${HEAD}rte:\n  labels: {a: 1.10, b: 007, c: True, d: 1e3}\n`))).rte.labels,
    ).toEqual({ a: '1.10', b: '007', c: 'True', d: '1e3' });
    expect((await readManifests(file('mode: 0644\nday: 2020-01-02')))[0]?.value).toEqual({
      mode: 420,
      day: '2020-01-02',
    });
  });
});

describe('the effective config', () => {
  test('takes a flag over the environment over the file, and reads back to the same render', async () => {
    file('apiVersion: v1\nkind: ConfigMap\nmetadata: {name: near}', 'near.yaml');
    const config = file(
      `${HEAD}extra: [near.yaml]\nrte: {image: "file:1", nodeSelector: {a: b}}\nscheduler: {image: "file:2"}\nimages: {digests: false}\n`,
    );
    const env = { TAS_RESOURCE_EXPORTER_IMAGE: 'env:1', TAS_IMAGES_USE_SHA: '' };
    const flags = `-f ${config} --node-selector c=d --toleration * --sched-scoring-strat-config-file ${file('type: mostallocated')}`;
    const printed = (await tasd(`config print ${flags}`, { env })).stdout;
    expect(yaml.load(printed)).toMatchObject({
      extra: [`${folder}/near.yaml`],
      images: { digests: true },
      scheduler: { image: 'file:2', scoring: { type: 'MostAllocated' } },
    });
    expect((await readConfig(file(printed))).rte).toEqual({
      ...DEFAULT_CONFIG.rte,
      image: 'env:1',
      nodeSelector: { c: 'd' },
      tolerations: [{ operator: 'Exists' }],
    });
    expect((await tasd('config print -f -', { input: printed })).stdout).toBe(printed);
    expect((await tasd('render -f -', { input: printed })).stdout).toBe(
      (await tasd(`render ${flags}`, { env })).stdout,
    );
    expect((await tasd('images --sha=false -r -P kubernetes:1.33', { env })).stdout).toMatch(/:v0.33.5\n/);
  });

  test('has a JSON Schema that accepts the examples and every setting that a flag names', async () => {
    const schema = JSON.parse((await tasd('config schema')).stdout) as { properties: object };
    const accepts = new Ajv({ strict: false }).compile(schema);
    const configs = readdirSync('docs/examples').filter((each) => /^(?!pricer).*\.yaml$/.test(each));
    for (const name of configs)
      expect(accepts((await readDocument(`docs/examples/${name}`)).value), name).toBe(true);
    expect([accepts(DEFAULT_CONFIG), accepts({ ...DEFAULT_CONFIG, typo: 1 })]).toEqual([true, false]);
    for (const path of flagsOf(...COMMANDS).flatMap(({ sets = [] }) => sets))
      expect(schema).toHaveProperty(
        path
          .replace('*', 'deploy')
          .split('.')
          .flatMap((key) => ['properties', key]),
      );
  });
});
